//! From one step's result to the next one's input.

use dpu_abi::chain::{Ending, EndingSig};
use dpu_abi::raap::{Cause, Status};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::runner::of_step;
use crate::plain::Limits;

#[derive(Interface)]
pub struct Link {
    pub input: Packets<Bool>,
    /// How each result ended, or why the next step cannot have it.
    pub endings: Flow<EndingSig>,
    /// The result is too long for the next step.
    pub is_discarding: Bool,
}

/// The next step has these `limits`, and this `number`. Latency 4, full rate.
#[module]
pub fn chain_link(limits: &Limits, number: usize, result: Packets<EndingSig>) -> Link {
    let (most, result) = (uint(33, limits.max_input.into()), result.skid());
    let (room, beat) = (reg(most), result.payload);
    let left = room.top_bit().select(room, room - beat.bytes.widen(33));
    room.set_when(result.fire(), beat.last.select(most, left));
    let is_unfit = result.is_first() & !beat.bytes.any() & !limits.takes_empty_input;
    let measured = result.with((beat, left.top_bit(), is_unfit)).stage();

    let (beat, is_too_long, is_unfit) = measured.payload;
    let status = is_too_long.select(Status::TooLong, Status::BadArguments);
    let refusal = of_step(EndingSig { status, ..Ending::zeros() }, number);
    // The step's own failure counts first, unless the refusal is what made its result be in vain.
    let is_sound = beat.head.status.eq(Status::Ok);
    let is_in_vain = is_too_long & beat.head.detail.cause.eq(Cause::ResultEndless);
    let ending = ((is_sound & (is_too_long | is_unfit)) | is_in_vain).select(refusal, beat.head);
    let endings = measured.tap().filter(beat.last).map(|_| ending).stage();
    let is_cut_short = beat.last & (!is_sound | is_too_long | is_unfit);
    let screened = BeatSig { bytes: is_too_long.select(0, beat.bytes), ..beat };
    let screened = screened.with_head(is_cut_short);
    let input = trim(measured.filter(!is_too_long | beat.last).with(screened));
    Link { input, endings, is_discarding: room.top_bit() }
}

/// Drops an empty last beat that is not its packet's only one, and gives the one before it its head.
/// Latency 2.
#[named]
fn trim(beats: Packets<Bool>) -> Packets<Bool> {
    let (next, is_held) = (beats.payload, reg(false));
    let held = next.sample(beats.fire());
    let swallows_next = !held.last & next.last & !next.bytes.any();
    let head = held.head | (swallows_next & next.head);
    let beat = BeatSig { head, last: held.last | swallows_next, ..held };
    let trimmed = Stream::new(is_held & (held.last | beats.valid), beat);
    let (is_taken, _) = beats.accept_when(trimmed.ready | !is_held);
    is_held.set_when(trimmed.fire(), false);
    is_held.set_when(is_taken, !(is_held & swallows_next));
    trimmed.cut()
}
