//! From the port to checked, sorted packets. A frame goes no further than the buffer until its
//! length and its ICRC have passed. Only datagrams pass it by, and their verdicts follow them.

mod classify;
mod headers;
mod unpack;

use dpu_abi::counters::Counter;
use dpu_abi::engine::Datagrams;
use dpu_abi::registers::{DatagramQpSig, NetworkSig};
use dpu_abi::sizes::Sizes;
use dpu_abi::wire::MAX_FRAME_BYTES;
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

pub use self::classify::Addressing;
pub use self::headers::{Headers, Operation, RequestSig, Response, ResponseKind, ResponseSig};
use self::unpack::Payloads;
use crate::Tally;
use crate::icrc::check_icrc;

/// The beats of the longest frame, and one more by which a longer one is known.
const MAX_FRAME_BEATS: usize = MAX_FRAME_BYTES.div_ceil(BEAT_BYTES) + 1;
/// The room that a buffer must have for a frame to be let in: its own, and that of the beats that
/// are still on their way to the buffer.
pub const FRAME_SLACK: usize = MAX_FRAME_BEATS + 16;

#[derive(Interface)]
pub struct Sorted {
    pub headers: Headers,
    pub payloads: Payloads,
    pub datagrams: Datagrams,
    pub tallies: [Tally; 2],
}

/// Takes a beat every cycle. A frame's headers leave 8 cycles after its last beat, and its payload
/// starts 8 cycles later. A datagram has latency 1.
#[module]
pub fn receiver(
    sizes: &Sizes,
    makes_atomics: bool,
    rx: Packets<()>,
    network: NetworkSig,
    datagram_qp: DatagramQpSig,
    lends_queue_pairs: Bool,
) -> Sorted {
    let depth = sizes.receive_beats as usize;
    let has_room = back_edge::<bool>();
    let (admitted, overflowed) = admit(rx, has_room, Counter::RxOverflows);
    let clipped = clip(admitted).stage();
    let unchecked = clipped.tap();
    let checked = check_icrc(clipped).into_flow();
    let icrcs = checked.filter(checked.payload.last).map(|beat| beat.head);
    let (frames, datagrams, classified) = classify::classifier(
        makes_atomics,
        unchecked,
        icrcs,
        network,
        datagram_qp,
        lends_queue_pairs,
    );
    let (beats, beat_room) =
        checked.map(|beat| beat.with_head(())).queue_with_slack(depth, FRAME_SLACK);
    let (headers, header_room) = headers::header_sorter(
        makes_atomics,
        frames.map(|(verdict, packet)| (verdict.kind, packet)),
    );
    has_room.set(beat_room & header_room);

    // A frame has at least one beat, so there are never more verdicts than the buffer has beats.
    let verdicts = frames.map(|(verdict, _)| verdict).queue(depth);
    let payloads = unpack::unpacker(beats.with_heads(verdicts));
    Sorted { headers, payloads, datagrams, tallies: [overflowed, classified] }
}

/// Drops, and counts as `dropped`, each frame that starts while there is no room.
#[named]
pub fn admit<H: Signal>(
    frames: Packets<H>,
    has_room: Bool,
    dropped: Counter,
) -> (Packets<H>, Tally) {
    let is_admitted = frames.at_first_beat(has_room);
    let tally = Flow::new(frames.ends() & !is_admitted, dropped.constant());
    (frames.filter(is_admitted), tally)
}

/// Takes the middle out of an overlong frame, so that it fits the buffer and is still too long.
#[named]
fn clip(frames: Packets<()>) -> Packets<()> {
    let (passed, last) = (counter(MAX_FRAME_BEATS), frames.payload.last);
    let clipped = frames.filter(last | passed.ne(MAX_FRAME_BEATS - 1));
    passed.set_when(clipped.fire(), last.select(0, passed + 1));
    clipped
}
