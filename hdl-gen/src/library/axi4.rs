//! An AXI4 master with one ID, whose bursts are of whole beats at rising addresses.

use crate::packet::{BEAT_BYTES, OFFSET_BITS};
use crate::prelude::*;

/// `AxSIZE` for whole words.
pub const WHOLE_WORDS: U<3> = U::new(OFFSET_BITS as u128);
/// `AxBURST` for rising addresses.
pub const INCREMENTING: U<2> = U::new(1);
/// `xRESP` for an error in the slave. Any response with the high bit set is an error.
pub const SLAVE_ERROR: U<2> = U::new(2);

/// The signals that a master drives, under their standard names.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Master {
    /// A write's burst is offered.
    pub awvalid: bool,
    /// Its first byte's address.
    pub awaddr: u64,
    /// One less than its words.
    pub awlen: u8,
    /// The logarithm of a word's bytes.
    pub awsize: U<3>,
    /// How its addresses move.
    pub awburst: U<2>,
    /// A word to write is offered.
    pub wvalid: bool,
    /// That word.
    pub wdata: [u8; BEAT_BYTES],
    /// A bit for each of its bytes that is written.
    pub wstrb: u64,
    /// It ends its burst.
    pub wlast: bool,
    /// A write's response can be taken.
    pub bready: bool,
    /// A read's burst is offered.
    pub arvalid: bool,
    /// Its first byte's address.
    pub araddr: u64,
    /// One less than its words.
    pub arlen: u8,
    /// The logarithm of a word's bytes.
    pub arsize: U<3>,
    /// How its addresses move.
    pub arburst: U<2>,
    /// A word that was read can be taken.
    pub rready: bool,
}

/// The signals that a slave drives, under their standard names.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slave {
    /// A write's burst can be taken.
    pub awready: bool,
    /// A word to write can be taken.
    pub wready: bool,
    /// A write's response is offered.
    pub bvalid: bool,
    /// That response; 0 is OKAY.
    pub bresp: U<2>,
    /// A read's burst can be taken.
    pub arready: bool,
    /// A word that was read is offered.
    pub rvalid: bool,
    /// That word.
    pub rdata: [u8; BEAT_BYTES],
    /// Its status; 0 is OKAY.
    pub rresp: U<2>,
    /// It ends its burst.
    pub rlast: bool,
}

/// The channels that a master feeds. A burst is its byte address and one less than its words, each
/// no wider than its port. It must not cross a boundary of 4 KiB.
#[derive(Interface)]
pub struct Requests {
    /// The bursts to write.
    pub aw: Stream<(UInt, UInt)>,
    /// Each word to write, and whether it ends its burst.
    pub w: Stream<(UInt, Bool)>,
    /// The bursts to read.
    pub ar: Stream<(UInt, UInt)>,
}

/// The channels that a master consumes.
#[derive(Interface)]
pub struct Responses {
    /// For each burst that was written, whether it failed.
    pub b: Stream<Bool>,
    /// Each word that was read, whether it failed, and whether it ends its burst.
    pub r: Stream<(UInt, Bool, Bool)>,
}

/// Lets `describe` talk to `slave` in streams. Gives the master's signals, and whatever else
/// `describe` does. It adds no registers.
#[track_caller]
#[named]
pub fn master<R>(
    slave: SlaveSig,
    describe: impl FnOnce(Responses) -> (Requests, R),
) -> (MasterSig, R) {
    let b = Stream::new(slave.bvalid, slave.bresp.top_bit());
    let r = Stream::new(slave.rvalid, (slave.rdata, slave.rresp.top_bit(), slave.rlast));
    let (bready, rready) = (b.ready, r.ready);
    let (Requests { aw, w, ar }, result) = describe(Responses { b, r });
    aw.ready.set(slave.awready);
    w.ready.set(slave.wready);
    ar.ready.set(slave.arready);
    let master = MasterSig {
        awvalid: aw.valid,
        awaddr: aw.payload.0.widen(u64::WIDTH),
        awlen: aw.payload.1.widen(u8::WIDTH),
        awsize: WHOLE_WORDS.constant(),
        awburst: INCREMENTING.constant(),
        wvalid: w.valid,
        wdata: w.payload.0,
        wstrb: u64::MAX.constant(),
        wlast: w.payload.1,
        bready,
        arvalid: ar.valid,
        araddr: ar.payload.0.widen(u64::WIDTH),
        arlen: ar.payload.1.widen(u8::WIDTH),
        arsize: WHOLE_WORDS.constant(),
        arburst: INCREMENTING.constant(),
        rready,
    };
    (master, result)
}
