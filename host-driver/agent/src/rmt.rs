//! The program of the match-action pipeline.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use dpu_abi::rmt::{Direction, RMT_HITS, RMT_READ_HITS, RMT_RUNNING, RMT_SIZES, Source};
use dpu_abi::wire::{ETHERTYPE_IPV4, Ipv4, PROTOCOL_UDP, ROCE_PORT};
use dpu_driver::{RegisterBus, Registers, give};
use dpu_rmt_program::{Compiled, Fate, Order, Program, RowId};

use super::{Agent, Result};

/// A program in the node. Nothing but hits can be read back from there, so this is the only copy.
pub(super) struct Running {
    program: Program,
    compiled: Compiled,
    /// What each entry had counted when a change last made the node's counters start afresh.
    earlier_hits: BTreeMap<RowId, u64>,
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Makes `program` the running one, from one frame to the next. After an error the former runs on.
    pub fn load_program(&mut self, program: Program) -> Result<()> {
        self.replace_program(program, false)
    }

    /// The same, for a program that is the running one with entries added or removed. Hits go on
    /// counting, and where it can, it writes only those entries.
    pub fn change_program(&mut self, program: Program) -> Result<()> {
        if let Some(running) = &mut self.running
            && let Ok(compiled) = program.compile(running.compiled.image.sizes)
            && let Some(orders) = running.compiled.live_orders(&compiled)
        {
            give_all(&mut self.bus, &orders)?;
            (running.program, running.compiled) = (program, compiled);
            return Ok(());
        }
        self.replace_program(program, true)
    }

    /// The latest that was loaded, with its changes.
    pub fn program(&self) -> Option<&Program> {
        self.running.as_ref().map(|running| &running.program)
    }

    /// How many frames have taken each of its entries since it was loaded, or the node was reset.
    pub fn hits(&mut self) -> Result<BTreeMap<RowId, u64>> {
        let Some(Running { compiled, earlier_hits, .. }) = &self.running else {
            return Ok(BTreeMap::new());
        };
        let hits = compiled.places.iter().map(|(id, &place)| {
            self.bus.command(RMT_READ_HITS, place)?;
            Ok((*id, self.bus.get(RMT_HITS)? + earlier_hits.get(id).unwrap_or(&0)))
        });
        hits.collect()
    }

    /// What the program makes of a frame of the engine's, unless it drops it.
    pub fn on_the_wire(&self, frame: &[u8]) -> Option<Vec<u8>> {
        let Some(running) = &self.running else { return Some(frame.to_vec()) };
        match running.compiled.image.run(Direction::Egress, Source::Engine, frame).fate {
            Fate::Forward(_, frame) => Some(frame),
            Fate::Drop | Fate::Unmendable => None,
        }
    }

    /// The node's address as `peer` sees it, which a program may have translated.
    pub fn ip_seen_by(&self, peer: Ipv4Addr) -> Ipv4Addr {
        let sample = roce_frame(self.gate.ip, peer);
        // Headers are pushed in front, so the sample is the end of what leaves.
        let source = self.on_the_wire(&sample).and_then(|frame| {
            let packet = frame.last_chunk::<SAMPLE_PACKET_BYTES>()?;
            packet[12..].first_chunk::<4>().copied().filter(|_| packet[0] == Ipv4::FORMAT)
        });
        source.map_or(self.gate.ip, Ipv4Addr::from)
    }

    /// Loads the program again, into a node that has been reset.
    pub(super) fn restore_program(&mut self) -> Result<()> {
        self.program().cloned().map_or(Ok(()), |program| self.load_program(program))
    }

    fn replace_program(&mut self, mut program: Program, keeps_hits: bool) -> Result<()> {
        program.compact();
        let compiled = program.compile(self.bus.get(RMT_SIZES)?)?;
        let orders = compiled.image.orders(self.bus.get(RMT_RUNNING)?.tag.wrapping_add(1));
        let (writes, commit) = orders.split_at(orders.len() - 1);
        give_all(&mut self.bus, writes)?;
        let earlier_hits = if keeps_hits { self.hits()? } else { BTreeMap::new() };
        give_all(&mut self.bus, commit)?;
        self.running = Some(Running { program, compiled, earlier_hits });
        Ok(())
    }
}

fn give_all(bus: &mut (impl RegisterBus + ?Sized), orders: &[Order]) -> Result<()> {
    Ok(orders.iter().try_for_each(|order| give(bus, order.offset, &order.arguments).map(drop))?)
}

/// IPv4, UDP, a BTH, a word of payload and the ICRC.
const SAMPLE_PACKET_BYTES: usize = 48;

/// A RoCEv2 frame that is right in all that the pipeline looks at.
fn roce_frame(source: Ipv4Addr, destination: Ipv4Addr) -> Vec<u8> {
    let length = SAMPLE_PACKET_BYTES as u8;
    let mut frame = vec![0; 12];
    frame.extend(ETHERTYPE_IPV4.to_be_bytes());
    frame.extend([
        Ipv4::FORMAT,
        0,
        0,
        length,
        0,
        0,
        0x40,
        0,
        Ipv4::TIME_TO_LIVE,
        PROTOCOL_UDP,
        0,
        0,
    ]);
    frame.extend([source.octets(), destination.octets()].as_flattened());
    frame.extend([0xc000, ROCE_PORT, u16::from(length) - 20].map(u16::to_be_bytes).as_flattened());
    frame.resize(14 + SAMPLE_PACKET_BYTES, 0);
    frame
}
