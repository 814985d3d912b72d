//! Reads deliveries out of their slots.

use dpu_abi::hverb::{Write, WriteSig};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, OFFSET_BITS, Packets};
use hdl_gen::prelude::*;

use crate::rtl::messages::{Action, DeliverySig, ErrandSig, Word};
use crate::rtl::slots;

/// What [`reduce_reader`] drives.
#[derive(Interface)]
pub struct Reader {
    pub reads: Stream<UInt>,
    pub writes: Packets<WriteSig>,
    /// The beats of a flush stand for places in the table, and their bytes mean nothing.
    pub to_merge: Packets<ErrandSig>,
    pub freed: Flow<UInt>,
}

/// The WRITE that carries out `errand`. Its notice tells whether the member is alive.
pub fn write_of(ErrandSig { handle, offset, .. }: ErrandSig) -> WriteSig {
    WriteSig { handle, offset, notify: true.constant(), ..Write::zeros() }
}

/// `found` is what `reads` find. Latency 7, a beat a cycle.
#[module]
pub fn reduce_reader(deliveries: Stream<DeliverySig>, found: UInt) -> Reader {
    let planned =
        deliveries.map(|it| (it, (it.length - 1).bits(..Word::WIDTH + OFFSET_BITS))).stage();
    let (delivery, end) = (planned.payload.0, LastBeat::of_last_byte(planned.payload.1));
    let (errand, has_room) = (delivery.errand, back_edge::<bool>());
    let is_last = |index: UInt| errand.action.eq(Action::Nothing) | index.eq(end.index);
    let (steps, index, last) = planned.repeat(1 << Word::WIDTH, is_last);
    let bytes = last.select(end.bytes, BEAT_BYTES);
    let address = slots::address(delivery.slot, delivery.first_word + index);
    let freed = Flow::new(last & delivery.frees, delivery.slot);

    let steps = steps.with((address, (errand, bytes, last), freed)).pass_when(has_room).cut();
    let (address, (errand, ..), freed) = steps.payload;
    let (taken, has_data) = (steps.tap(), errand.action.is_any(&[Action::Write, Action::Merge]));
    let beats = slots::in_step(taken.filter(errand.action.ne(Action::Nothing)).map(|it| it.1));
    let beats = beats.map(|(head, bytes, last)| BeatSig { head, data: found, bytes, last });
    let beats = beats.queue_granting(has_room, 32, 8);

    let is_write = beats.payload.head.action.eq(Action::Write);
    let (writes, to_merge) = beats.split(is_write);
    Reader {
        reads: steps.filter(has_data).with(address),
        writes: writes.map_head(write_of),
        to_merge,
        freed: freed.filter(taken.valid).stage(),
    }
}
