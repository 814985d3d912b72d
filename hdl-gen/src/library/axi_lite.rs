//! An AXI4-Lite slave in front of a [`CsrBus`](crate::regmap::CsrBus).

use crate::prelude::*;
use crate::regmap::CsrBusSig;

/// The signals that an AXI4-Lite master drives, under their standard names. There are no byte
/// strobes: every write is of a whole word.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Master {
    /// A write's address is offered.
    pub awvalid: bool,
    /// The byte address to write.
    pub awaddr: u32,
    /// A write's data is offered.
    pub wvalid: bool,
    /// The word to write.
    pub wdata: u32,
    /// A write's response can be taken.
    pub bready: bool,
    /// A read's address is offered.
    pub arvalid: bool,
    /// The byte address to read.
    pub araddr: u32,
    /// A read's response can be taken.
    pub rready: bool,
}

/// The signals that an AXI4-Lite slave drives, under their standard names.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slave {
    /// A write's address can be taken.
    pub awready: bool,
    /// A write's data can be taken.
    pub wready: bool,
    /// A write's response is offered.
    pub bvalid: bool,
    /// A write's status; 0 is OKAY.
    pub bresp: U<2>,
    /// A read's address can be taken.
    pub arready: bool,
    /// A read's response is offered.
    pub rvalid: bool,
    /// The word that was read.
    pub rdata: u32,
    /// A read's status; 0 is OKAY.
    pub rresp: U<2>,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Idle,
    TakeWrite,
    TakeRead,
    Wait,
    Respond,
}

/// Serves one access at a time, and answers each with OKAY, `latency` cycles after it was put on
/// the bus: by then `read_data` must have settled. Only the low 20 bits of an address count.
#[module]
pub fn axi_lite_slave(axi: MasterSig, read_data: UInt, latency: usize) -> (SlaveSig, CsrBusSig) {
    let (phase, is_write) = (reg(Phase::Idle), reg(false));
    let waited = reg(uint(index_width(latency + 1), 0));
    let wants_write = axi.awvalid & axi.wvalid;
    switch(phase, |state| match state {
        Phase::Idle => {
            phase.set_when(axi.arvalid, Phase::TakeRead);
            // Reads and writes take turns.
            phase.set_when(wants_write & !(axi.arvalid & is_write), Phase::TakeWrite);
        }
        Phase::TakeWrite | Phase::TakeRead => {
            is_write.set(matches!(state, Phase::TakeWrite));
            waited.set(0);
            phase.set(Phase::Wait);
        }
        Phase::Wait => {
            waited.set(waited + 1);
            phase.set_when(waited.eq(latency), Phase::Respond);
        }
        Phase::Respond => phase.set_when(is_write.select(axi.bready, axi.rready), Phase::Idle),
    });

    let (write, read) = (phase.eq(Phase::TakeWrite), phase.eq(Phase::TakeRead));
    let word_address = write.select(axi.awaddr, axi.araddr).bits(2..20);
    let (address, data) = (concat([uint(2, 0), word_address]), axi.wdata).sample(write | read);
    let bus = CsrBusSig { write: write.delayed(), read: read.delayed(), address, data };
    let reply = SlaveSig {
        awready: write,
        wready: write,
        bvalid: phase.eq(Phase::Respond) & is_write,
        arready: read,
        rvalid: phase.eq(Phase::Respond) & !is_write,
        rdata: read_data.sample(phase.eq(Phase::Wait)),
        ..Slave::zeros()
    };
    (reply, bus)
}
