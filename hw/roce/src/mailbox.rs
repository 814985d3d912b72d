//! Carries the packets that software answers, such as the connection manager's, between the engine
//! and the registers.
//!
//! ```text
//! checked frames ─► store ─► MAIL_DATA      SEND_MAIL ─► one frame ─► to the ICRC and the port
//! ```

use dpu_abi::counters::Counter;
use dpu_abi::mailbox::*;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, FrameLimits, Packets, WhenFull, frame_fifo};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::Tally;

/// As deep as a block RAM is at its widest, which is room for 100 management datagrams.
const STORE: FrameLimits =
    FrameLimits { beats: 512, frame_beats: MAIL_BEATS, when_full: WhenFull::Drop };

#[derive(Interface)]
pub struct Mailbox {
    pub sent: Packets<()>,
    pub lends_queue_pairs: Bool,
    pub tally: Tally,
    pub read_data: UInt,
}

/// Takes a beat in every cycle, and drops the frames for which software has left no room.
#[module]
pub fn agent_mailbox(arriving: Packets<()>, csr: CsrBusSig) -> Mailbox {
    let map = RegMap::new(csr);
    let (stored, endings) = frame_fifo(arriving, false.constant(), &STORE);
    let tally = endings.map(|it| it.is_kept.select(Counter::RxMail, Counter::RxMailDrops));
    let BeatSig { data, bytes, last, .. } = stored.payload;
    map.ro(MAIL_STATUS, MailStatusSig { bytes, last, is_waiting: stored.valid });
    map.ro(MAIL_DATA, data);
    let (orders, has_moved_on) = map.command(NEXT_MAIL);
    let orders = orders.into_flow();
    stored.ready.set(orders.valid);
    has_moved_on.set(orders);

    let (beats, is_done) = map.command(SEND_MAIL);
    let beats = beats.into_flow();
    let sent = assemble(beats);
    is_done.set(Flow::new((beats.valid & !beats.payload.last) | sent.ends(), ()).stage());
    let lends_queue_pairs = map.rw(LEND_QUEUE_PAIRS);
    Mailbox { sent, lends_queue_pairs, tally, read_data: map.finish() }
}

/// Collects a frame, so that the port never waits for software. Its last beat stays in `beats`
/// until it has left.
#[named]
fn assemble(beats: Flow<MailBeatSig>) -> Packets<()> {
    let (frame, latest) = (Ram::<[u8; BEAT_BYTES]>::distributed(MAIL_BEATS), beats.payload);
    frame.write(beats.valid, latest.index, latest.data);

    let (is_sending, index) = (reg(false), counter(MAIL_BEATS));
    let last = index.eq(latest.index);
    let bytes = last.select(latest.bytes, BEAT_BYTES);
    let frames = Stream::new(is_sending, BeatSig { head: (), data: frame.at(index), bytes, last });
    is_sending.set_when(beats.valid, latest.last);
    when(frames.fire(), || (is_sending, index).set((!last, last.select(0, index + 1))));
    frames
}
