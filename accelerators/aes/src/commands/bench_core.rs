//! `dpu bench aes-core`: the AES core's RTL, fed at its own ports with no network in between.

use std::collections::VecDeque;
use std::mem;

use anyhow::{Result, ensure};
use clap::value_parser;
use dpu_abi::adapter::{Outcome, Part};
use dpu_abi::sizes::{Mtu, Sizes};
use dpu_aes_host::abi::{GCM_IV_BYTES, KeyKind, LOAD_KEY, LoadKey, Mode, Omitted};
use dpu_aes_host::workload::{decrypt_in_software, plain_text};
use dpu_cli::Common;
use dpu_cli::summary::{Figures, Style};
use dpu_sim::time::Picos;
use hdl_gen::Signal;
use hdl_gen::packet::Beat;
use hdl_testbench::{Bench, Sink, Source};
use serde_json::json;

use super::values;
use crate::rtl::{Operation, Order, aes_core, aes_registers};

/// Requests pass one after another, so they can share a connection and a slot.
const SIZES: Sizes = Sizes { queue_pairs: 16, slots: 16, ..Sizes::DEFAULT };
/// As the stream adapter would cut them.
const PART_BYTES: usize = Mtu::B4096.bytes();
const KEY: [u8; 32] = [0x5a; 32];
const KEY_BYTES: usize = 16;
/// Longer than the core ever takes to answer.
const PATIENCE_CYCLES: u64 = 1000;

/// The AES core alone, driven at its own ports
#[derive(clap::Args)]
pub struct Arguments {
    /// The mode of operation: ctr or gcm
    #[arg(long, default_value = "ctr", value_parser = values::aes_mode)]
    mode: Mode,
    /// The bytes in each request, such as 4096, 4KiB or 8MiB; at most 256MiB
    #[arg(long, value_name = "BYTES", value_parser = values::size)]
    size: u64,
    /// The requests
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    requests: u32,
    /// The requests that are kept in flight
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(1..))]
    depth: u32,
}

struct Core {
    bench: Bench,
    parts: Source<Beat<Part<Order>>>,
    results: Sink<Beat<Outcome>>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { mode, size, requests, .. } = arguments;
    let (cycles, mismatches) = Core::new(mode)?.measure(arguments)?;
    let (bytes, nanos) = (size * u64::from(requests), cycles * Picos::CYCLE.as_nanos());
    let goodput = 8.0 * bytes as f64 / nanos as f64;
    let json = json!({
        "simulated": true,
        "bytes": bytes,
        "requests": requests,
        "cycles": cycles,
        "sim_ns": nanos,
        "goodput_gbps": goodput,
        "mismatches": mismatches,
    });
    let rows = vec![
        ("Cycles", format!("{cycles}, simulated")),
        ("Goodput", format!("{goodput:.2} Gb/s, simulated")),
        ("Mismatches", mismatches.to_string()),
    ];
    Figures { json, rows }.print(Style::choose(common.json, &[])?)?;
    ensure!(mismatches == 0, "{mismatches} of {requests} results differ from AES in software");
    Ok(())
}

impl Core {
    fn new(mode: Mode) -> Result<Self> {
        let (mut bench, (cpu, parts, results)) = Bench::new(|io| {
            let (cpu, csr, read_data) = io.csr_bus("cpu");
            let (key_loads, registers) = aes_registers(&SIZES, &Omitted::NOTHING, csr);
            read_data.set(registers);
            let (parts, stream) = io.source::<Beat<Part<Order>>>("parts");
            (cpu, parts, io.sink("results", aes_core(&SIZES, &Omitted::NOTHING, stream, key_loads)))
        })?;
        let kind = KeyKind::of(mode, KEY_BYTES).expect("AES has such keys");
        bench.command(cpu, LOAD_KEY, LoadKey { connection: 0, kind, key: KEY }, PATIENCE_CYCLES)?;
        Ok(Self { bench, parts, results })
    }

    /// The cycles from the first beat in to the last beat out, and how many results are wrong.
    fn measure(&mut self, arguments: &Arguments) -> Result<(u64, u64)> {
        let &Arguments { mode, size, requests, depth } = arguments;
        let text = plain_text(size);
        let offsets = || (0..text.len().max(1)).step_by(PART_BYTES);
        let mut unsent = (0..requests).flat_map(|it| offsets().map(move |at| (it, at))).peekable();
        let (mut in_core, mut result) = (VecDeque::new(), Vec::new());
        let (start, mut finished, mut mismatches) = (self.bench.cycle(), 0, 0);
        while finished < requests {
            // More parts than this would only wait at the core's door.
            while in_core.len() < 64
                && let Some((request, offset)) = unsent.next_if(|it| it.0 - finished < depth)
            {
                in_core.push_back(self.send(mode, request, &text, offset));
            }
            let packet = self.bench.receive_packet(self.results, PATIENCE_CYCLES)?;
            result.extend(packet.bytes);
            if !packet.last_head.has_sequel && in_core.pop_front() == Some(true) {
                let (iv, mut result) = (iv_of(finished), mem::take(&mut result));
                let decrypted = decrypt_in_software(mode, &KEY[..KEY_BYTES], iv, &mut result);
                mismatches += u64::from(decrypted != Some(&text[..]));
                finished += 1;
            }
        }
        Ok((self.bench.cycle() - start, mismatches))
    }

    /// Queues one part of a request, and tells whether it is the last.
    fn send(&mut self, mode: Mode, request: u32, text: &[u8], offset: usize) -> bool {
        let operation = if mode == Mode::Ctr { Operation::Ctr } else { Operation::GcmEncrypt };
        let arguments = Order { operation, start: iv_of(request), tag: [0; 16] };
        let end = text.len().min(offset + PART_BYTES);
        let ends_input = end == text.len();
        let part = Part { slot: 0, connection: 0, offset: offset as u32, ends_input, arguments };
        self.bench.send_packet(self.parts, part, &text[offset..end]);
        ends_input
    }
}

/// It ends in zeros, which GCM takes as the length of its associated data.
fn iv_of(request: u32) -> [u8; 16] {
    (u128::from(request) << (8 * (16 - GCM_IV_BYTES))).to_be_bytes()
}
