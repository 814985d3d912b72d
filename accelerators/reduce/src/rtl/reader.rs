//! Reads deliveries out of their slots.

use dpu_abi::hverb::{Write, WriteSig};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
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
    let planned = deliveries.map(|it| (it, (it.length - 1).bits(..Word::WIDTH + 6))).stage();
    let ((delivery, last_byte), index) = (planned.payload, reg(Word::ZERO));
    let (errand, has_room) = (delivery.errand, wire_like(planned.valid));
    let last = errand.action.eq(Action::Nothing) | index.eq(last_byte.bits(6..));
    let bytes = last.select(last_byte.bits(..6).widen(7) + 1, BEAT_BYTES);
    let address = slots::address(delivery.slot, delivery.first_word + index);
    let freed = Flow::new(last & delivery.frees, delivery.slot);
    let steps = Stream::new(planned.valid, (address, (errand, bytes, last), freed));
    planned.ready.set(steps.ready & last);
    index.set_when(steps.fire(), last.select(0, index + 1));

    let steps = steps.pass_when(has_room).cut();
    let (address, (errand, ..), freed) = steps.payload;
    let (taken, has_data) = (steps.tap(), errand.action.is_any(&[Action::Write, Action::Merge]));
    let beats = slots::in_step(taken.filter(errand.action.ne(Action::Nothing)).map(|it| it.1));
    let beats = beats.map(|(head, bytes, last)| BeatSig { head, data: found, bytes, last });
    let (beats, room) = beats.queue_with_slack(32, 8);
    has_room.set(room);

    let is_write = beats.payload.head.action.eq(Action::Write);
    let (writes, to_merge) = beats.split(is_write);
    Reader {
        reads: steps.filter(has_data).with(address),
        writes: writes.map_head(write_of),
        to_merge,
        freed: freed.filter(taken.valid).stage(),
    }
}
