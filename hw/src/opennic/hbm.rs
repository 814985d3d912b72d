//! Joins a node's memory port to two ports of the card's HBM, each of which takes one half of every word.
//!
//! ```text
//!              the node's die  ╎  the HBM's
//!                              ╎         ┌─⇄ low halves
//! m_axi_memory ⇄ short_bursts ═╪═⇄ halves┤
//!                              ╎         └─⇄ high halves
//! ```
//!
//! The HBM is never reset with its node. So when that is, the bursts under way are finished for it.

use dpu_abi::memory::{
    HALF_BYTES, HBM_BYTES, HBM_PORT_NAME, HBM_READY, HBM_RUNS, HbmMasterSig, HbmSlave, HbmSlaveSig,
    MAX_ACCESS_WORDS, MasterSig, SLAVE_ERROR, SlaveSig, WORD_BYTES,
};
use hdl_gen::prelude::*;
use hdl_gen::{Border, Region};

use super::floorplan::HBM;
use super::resets::remote_reset;

/// The longest burst of AXI3.
const PIECE_WORDS: usize = 16;
/// The pieces that may be under way in each direction.
const PIECES: usize = 128;
/// How far one port may be ahead of the other, in beats.
const SKEW: usize = 32;

/// A burst of AXI3, in words.
#[derive(Bundle, Clone, Copy)]
struct Piece {
    word: U<{ index_width(HBM_BYTES as usize / WORD_BYTES) }>,
    length: U<{ index_width(PIECE_WORDS) }>,
}

#[derive(Bundle, Clone, Copy)]
struct WriteBeat {
    data: [u8; WORD_BYTES],
    strobes: u64,
    last: bool,
}

#[derive(Bundle, Clone, Copy)]
struct ReadBeat {
    data: [u8; WORD_BYTES],
    failed: bool,
    last: bool,
}

#[derive(Interface)]
struct Requests {
    reads: Stream<PieceSig>,
    writes: Stream<PieceSig>,
    words: Stream<WriteBeatSig>,
}

#[derive(Interface)]
struct Replies {
    words: Stream<ReadBeatSig>,
    /// For each piece, whether it failed.
    written: Stream<Bool>,
}

/// The bytes of memory that each of so many `nodes` gets.
pub fn share(nodes: usize) -> u64 {
    HBM_BYTES / nodes as u64
}

/// Whether `plugin` has ports to the HBM.
pub fn is_used(plugin: &Design) -> bool {
    plugin.ports().iter().any(|port| port.name == HBM_READY)
}

/// The plugin's end of the HBM, which so many `nodes` share.
#[derive(Clone, Copy)]
pub struct Hbm {
    region: Region,
    is_ready: Bool,
    nodes: usize,
}

impl Hbm {
    /// Only `power_up` resets it.
    #[named]
    pub fn new(nodes: usize, power_up: Bool) -> Self {
        let is_reset = remote_reset(HBM, power_up);
        let region = HBM.with_domain(ClockDomain::current().with_reset("hbm", is_reset));
        let (runs, is_ready) = region.run(|| status(input::<bool>(HBM_READY)));
        output(HBM_RUNS, runs);
        Self { region, is_ready, nodes }
    }

    /// Serves the `master` of node `index`, and declares its two ports. The node is in the region `home`,
    /// whose reset is the HBM's.
    #[named]
    pub fn connect(
        self,
        index: usize,
        home: Region,
        master: MasterSig,
        is_resetting: Bool,
    ) -> SlaveSig {
        let border = Border { from: home, to: self.region };
        let (words, written) = (back_edge::<Stream<ReadBeat>>(), back_edge::<Stream<bool>>());
        let replies = Replies { words: words.stream(), written: written.stream() };
        let (slave, near) = home.run(|| short_bursts(master, replies, is_resetting));
        let far = Requests {
            reads: border.stream(near.reads),
            writes: border.stream(near.writes),
            words: border.stream(near.words),
        };
        let ports = [2 * index, 2 * index + 1];
        let names = ports.map(|port| format!("{HBM_PORT_NAME}{port}"));
        let starts = ports.map(|port| port as u64 * share(self.nodes) / 2);
        let replies = self.region.run(|| {
            let slaves = names.each_ref().map(|name| input::<HbmSlave>(name));
            let (masters, replies) = halves(&starts, far, slaves, self.is_ready);
            names.iter().zip(masters).for_each(|(name, master)| output(name, master));
            replies
        });
        words.set(border.back().stream(replies.words));
        written.set(border.back().stream(replies.written));
        slave
    }
}

/// Whether the HBM may run, and whether it has been initialised since.
#[module]
fn status(is_initialised: Bool) -> (Bool, Bool) {
    let (runs, is_ready) = (reg(false), reg(false));
    (runs, is_ready).set((true.constant(), is_initialised));
    (runs, is_ready)
}

/// Cuts bursts into pieces, and joins their answers. After the node `is_resetting`, it writes nothing
/// for the words that it lacks, and discards what is still owed, before it takes another burst.
#[module]
fn short_bursts(master: MasterSig, replies: Replies, is_resetting: Bool) -> (SlaveSig, Requests) {
    let was_reset = reg(false);
    let is_draining = is_resetting | was_reset;
    let ar = Stream::new(master.arvalid & !is_draining, (master.araddr, master.arlen));
    let aw = Stream::new(master.awvalid & !is_draining, (master.awaddr, master.awlen));
    let [(takes_read, arready), (takes_write, awready)] =
        [&ar, &aw].map(|bursts| (bursts.fire(), bursts.ready & !is_draining));

    let (reads, read_ends) = pieces(ar).fork();
    let read_ends = read_ends.map(|(_, ends_burst)| ends_burst).queue(PIECES);
    let word = replies.words.payload;
    let rlast = word.last & read_ends.payload;
    let r = replies.words.pass_when(read_ends.valid);
    read_ends.ready.set(r.fire() & word.last);
    r.ready.set(master.rready | is_draining);

    let (writes, rest) = pieces(aw).fork();
    let (to_fill, write_ends) = rest.fork();
    let to_fill = to_fill.map(|(piece, _)| piece.length).queue(4);
    let length = to_fill.payload;
    let (places, _, last) = to_fill.repeat(PIECE_WORDS, |index| index.eq(length));
    let strobes = is_draining.select(0, master.wstrb);
    let words = places.pass_when(master.wvalid | is_draining);
    let wready = words.fire() & !is_draining;
    let words = words.with(WriteBeatSig { data: master.wdata, strobes, last });

    let answers = replies.written.join(write_ends.map(|(_, ends_burst)| ends_burst).queue(PIECES));
    let ((failed, ends_burst), failed_before) = (answers.payload, reg(false));
    failed_before.set_when(answers.fire(), (failed_before | failed) & !ends_burst);
    let b = answers.filter(ends_burst);
    b.ready.set(master.bready | is_draining);

    let reading = Occupancy::new(2 * PIECES).track(takes_read, r.fire() & rlast);
    let writing = Occupancy::new(2 * PIECES).track(takes_write, b.fire());
    was_reset.set(is_resetting | (was_reset & (reading.any | writing.any)));
    let response = |failed: Bool| failed.select(SLAVE_ERROR, U::<2>::ZERO.constant());
    let slave = SlaveSig {
        awready,
        wready,
        bvalid: b.valid & !is_draining,
        bresp: response(failed_before | failed),
        arready,
        rvalid: r.valid & !is_draining,
        rdata: word.data,
        rresp: response(word.failed),
        rlast,
    };
    let [reads, writes] = [reads, writes].map(|it| it.map(|(piece, _)| piece).cut());
    (slave, Requests { reads, writes, words: words.cut() })
}

/// Each piece of `bursts`, which are a byte address and a length, and whether it is the last.
#[named]
fn pieces(bursts: Stream<(UInt, UInt)>) -> Stream<(PieceSig, Bool)> {
    const BITS: usize = index_width(PIECE_WORDS);
    let width = Piece::zeros().word.width();
    let bursts = bursts.map(|(address, length)| {
        let word = address.bits(index_width(WORD_BYTES)..).resize(width);
        (word, length.resize(index_width(MAX_ACCESS_WORDS)))
    });
    let bursts = bursts.cut();
    let (word, length) = bursts.payload;
    let most = MAX_ACCESS_WORDS / PIECE_WORDS;
    let (pieces, index, last) = bursts.repeat(most, |index| index.eq(length.bits(BITS..)));
    let word = word + concat([uint(BITS, 0), index]).widen(width);
    let length = last.select(length.bits(..BITS), PIECE_WORDS - 1);
    pieces.with((PieceSig { word, length }, last)).stage()
}

/// Does all that is asked on both `ports`, each at the addresses from its `starts` on, once the HBM `is_ready`.
#[module]
fn halves(
    starts: &[u64; 2],
    requests: Requests,
    ports: [HbmSlaveSig; 2],
    is_ready: Bool,
) -> ([HbmMasterSig; 2], Replies) {
    let both = |pieces: Stream<PieceSig>| <[_; 2]>::from(pieces.pass_when(is_ready).fork());
    let words = <[_; 2]>::from(requests.words.pass_when(is_ready).fork());
    let sides = both(requests.reads).into_iter().zip(both(requests.writes)).zip(words);
    let mut sides = sides.enumerate().map(|(half, ((reads, writes), words))| {
        let words = words.map(|WriteBeatSig { data, strobes, last }| {
            (data.chunks(8 * HALF_BYTES)[half], strobes.chunks(HALF_BYTES)[half], last)
        });
        let (ar, aw, w, hbm) = (reads.cut(), writes.cut(), words.queue(SKEW).cut(), ports[half]);
        (ar.ready, aw.ready, w.ready).set((hbm.arready, hbm.awready, hbm.wready));
        let r = Stream::new(hbm.rvalid, (hbm.rdata, hbm.rresp.top_bit(), hbm.rlast));
        let b = Stream::new(hbm.bvalid, hbm.bresp.top_bit());
        let address = |piece: PieceSig| {
            concat([uint(index_width(HALF_BYTES), 0), piece.word]).widen(32) | starts[half]
        };
        let master = HbmMasterSig {
            awvalid: aw.valid,
            awaddr: address(aw.payload),
            awlen: aw.payload.length,
            wvalid: w.valid,
            wdata: w.payload.0,
            wstrb: w.payload.1,
            wlast: w.payload.2,
            bready: b.ready,
            arvalid: ar.valid,
            araddr: address(ar.payload),
            arlen: ar.payload.length,
            rready: r.ready,
        };
        (master, r.cut().queue(SKEW), b.cut())
    });
    let [low, high] = [(); 2].map(|()| sides.next().expect("there are two"));
    let words = low.1.join(high.1).map(|((low, low_failed, last), (high, high_failed, _))| {
        ReadBeatSig { data: concat([low, high]), failed: low_failed | high_failed, last }
    });
    let written = low.2.join(high.2).map(|(low, high)| low | high);
    ([low.0, high.0], Replies { words, written })
}
