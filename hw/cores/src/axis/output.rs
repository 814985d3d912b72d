//! A core's output stream.

use dpu_abi::raap::Status;
use hdl_gen::axi_stream::Word;
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

use super::widths::into_parts;
use super::{Pins, ResultLength};
use crate::parts::breaks_handshake;
use crate::plain::{OutcomeSig, Part};

/// Takes the core's output, and tells if it breaks the handshake. A part is `last` where the core
/// says so, or at the end of every word if the result's length is known otherwise.
#[named]
pub(super) fn collect(pins: &Pins) -> (Stream<Part>, Bool) {
    let (core, keep) = (pins.0, pins.get("m_axis_tkeep"));
    let code = pins.get("m_axis_tuser").map_or(u8::zeros(), |code| code.widen(8));
    let word = Word {
        data: pins.get("m_axis_tdata").expect("the configuration requires the port"),
        keep: keep.unwrap_or_else(|| uint(0, 0)),
        last: match core.framing.result {
            ResultLength::Marked => pins.is_high("m_axis_tlast"),
            _ => true.constant(),
        },
        user: OutcomeSig { status: code.any().select(Status::CoreError, Status::Ok), code },
    };
    let words = Stream::new(pins.is_high("m_axis_tvalid"), word);
    pins.set("m_axis_tready", words.ready);
    let watched = (Flow::new(words.valid, word), words.ready);
    let is_broken = match core.output_bytes > BEAT_BYTES {
        true => breaks_wide_handshake(watched.0, watched.1),
        false => breaks_handshake(watched.0, watched.1, true.constant()),
    };
    (into_parts(words.cut()), is_broken)
}

/// As [`breaks_handshake`], whose enable would have too many loads.
#[named]
fn breaks_wide_handshake<T: Signal>(offer: Flow<T>, ready: Bool) -> Bool {
    let (was_refused, earlier) = ((offer.valid & !ready).delayed(), reg_like(offer.payload));
    earlier.set(offer.payload);
    (was_refused & (!offer.valid | offer.payload.ne(earlier))).delayed()
}
