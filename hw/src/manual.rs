//! The register map, as a manual and as a C header.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{self, ACCELERATOR_WINDOW_BYTES, MAGIC, MAP_VERSION};
use dpu_abi::{congestion, debug, mailbox, opennic, rmt};
use hdl_gen::prelude::*;
use hdl_gen::regmap::manual::{self, CONVENTIONS, define};
use hdl_gen::regmap::{Description, PENDING};

/// Registers that belong together.
#[derive(Clone, Debug)]
pub struct Section {
    title: String,
    /// What its registers' names start with in C.
    prefix: String,
    /// The index of the accelerator whose window it is.
    accelerator: Option<u32>,
    pub registers: Vec<Description>,
}

impl Section {
    /// The sections of a node itself, whose accelerators each want so many bytes of SRAM.
    pub fn of_node(wanted: &[u32], single_tenant: &[u32]) -> Vec<Self> {
        let mut own = registers::descriptions();
        own.extend((0..).zip(wanted).flat_map(|(index, &bytes)| about_accelerator(index, bytes)));
        own.extend(single_tenant.iter().map(|&index| {
            let doc = format!(
                "Whose data accelerator {index} may hold. It takes a write only while it is zero, \
                 and only programming the FPGA clears it."
            );
            registers::tenant_mark(index).describe(&format!("TENANT_MARK_{index}"), &doc)
        }));
        own.sort_by_key(|register| register.offset);
        let counters = Counter::ALL.iter().map(|counter| {
            counter.register().describe(&counter.snake_name().to_uppercase(), counter.doc())
        });
        let activities = (0..wanted.len() as u32).map(|index| {
            let doc = format!(
                "What accelerator {index} is doing. Its stalled links, from bit 0: requests, \
                 verdicts, segments, written, messages, claims and writes."
            );
            debug::accelerator_activity(index).describe(&format!("ACTIVITY_{index}"), &doc)
        });
        let debugging = debug::descriptions().into_iter().chain(activities);
        let section = |title: &str, prefix: &str, registers: Vec<Description>| Self {
            title: title.to_owned(),
            prefix: prefix.to_owned(),
            accelerator: None,
            registers,
        };
        vec![
            section("Node", "DPU", own),
            section("Congestion control", "DPU", congestion::descriptions()),
            section("Mailbox", "DPU", mailbox::descriptions()),
            section("Match-action pipeline", "DPU", rmt::descriptions()),
            section("Debug", "DPU_DEBUG", debugging.collect()),
            section("Counters", "DPU_COUNTER", counters.collect()),
            section("OpenNIC plugin", "DPU_OPENNIC", opennic::descriptions()),
        ]
    }

    /// The window of accelerator `index`.
    pub fn of_accelerator(index: usize, name: &str, registers: Vec<Description>) -> Self {
        Self {
            title: format!("Accelerator {index}: {name}"),
            prefix: format!("DPU_ACCEL_{}", name.to_uppercase()),
            accelerator: Some(index as u32),
            registers,
        }
    }

    fn base(&self) -> u32 {
        self.accelerator.map_or(0, registers::accelerator_window)
    }
}

/// The node's own registers for accelerator `index`.
fn about_accelerator(index: u32, sram_bytes: u32) -> Vec<Description> {
    let name = registers::accelerator_name(index).describe(
        &format!("ACCELERATOR_NAME_{index}"),
        &format!("The name of accelerator {index}, padded with zeros."),
    );
    let wanted = registers::sram_wanted(index).describe(
        &format!("SRAM_WANTED_{index}"),
        &format!("How many bytes of the shared SRAM accelerator {index} wants."),
    );
    let window = registers::sram_window(index).describe(
        &format!("SRAM_WINDOW_{index}"),
        &format!(
            "The bytes of the shared SRAM that accelerator {index} reaches: none, unless they all \
             lie inside it. Set it while it is not in use."
        ),
    );
    let inbox = registers::free_inbox_pages(index).describe(
        &format!("FREE_INBOX_PAGES_{index}"),
        &format!("How many pages of the inbox of accelerator {index} no connection holds."),
    );
    let pages = registers::inbox_pages(index).describe(
        &format!("INBOX_PAGES_{index}"),
        &format!("How many pages the inbox of accelerator {index} has."),
    );
    [name, wanted, inbox, pages].into_iter().chain((sram_bytes > 0).then_some(window)).collect()
}

/// `registers.md`.
pub fn markdown(sections: &[Section]) -> String {
    let mut lines = vec!["# Registers".to_owned(), String::new(), CONVENTIONS.to_owned()];
    for section in sections {
        lines.push(format!("\n## {}\n", section.title));
        if section.accelerator.is_some() {
            let (start, end) = (section.base(), section.base() + ACCELERATOR_WINDOW_BYTES - 1);
            lines.push(format!("Its window is {start:#07x} to {end:#07x}.\n"));
        }
        lines.push(manual::table(section.base(), &section.registers));
    }
    lines.join("\n") + "\n"
}

/// `registers.h`.
pub fn header(sections: &[Section]) -> String {
    let intro = "The registers of a DPU-Direct node, which registers.md describes. Generated: do not \
                 edit.\n * A field's _LSB counts bits across the words of its register, lowest first.";
    let mut lines = vec![
        format!("/* {intro} */\n#ifndef DPU_REGISTERS_H\n#define DPU_REGISTERS_H\n"),
        define("DPU_MAGIC", MAGIC),
        format!("#define DPU_MAP_VERSION {MAP_VERSION}"),
        define("DPU_COMMAND_PENDING", PENDING),
        define("DPU_WINDOW_BYTES", ACCELERATOR_WINDOW_BYTES),
    ];
    for section in sections {
        lines.push(format!("\n/* ---- {} ---- */", section.title));
        if let Some(index) = section.accelerator {
            lines.push(format!("#define {}_INDEX {index}", section.prefix));
            lines.push(define(&format!("{}_WINDOW", section.prefix), section.base()));
        }
        lines.push(manual::defines(&section.prefix, section.base(), &section.registers));
    }
    lines.join("\n") + "\n\n#endif\n"
}
