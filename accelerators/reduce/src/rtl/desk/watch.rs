//! Keeps an eye on the requests that wait.

use dpu_abi::time::WaitingSig;
use hdl_gen::prelude::*;

use super::rules::{EventSig, GatheringSig, Kind, Ruling};
use crate::rtl::messages::Group;

/// Visits the groups in turn while any request waits, and notes the earliest deadline of each pass.
/// `judged` is every event, with its group's state before it.
#[named]
pub fn watch(
    groups: usize,
    judged: Flow<(EventSig, GatheringSig, Ruling)>,
) -> (Stream<UInt>, WaitingSig) {
    let judged = judged.stage();
    let (event, gathering, ruling) = judged.payload;
    let requests = reg(0_u16);
    when(judged.valid, || {
        requests.set_when(ruling.admits, requests + 1);
        requests.set_when(ruling.starts | ruling.dismisses, requests - gathering.waiting.widen(16));
    });

    let (next_group, is_watching) = (counter(groups), reg(false));
    let visits = Stream::new(is_watching, next_group.widen(Group::WIDTH));
    next_group.set_when(visits.fire(), next_group + 1);
    is_watching.set_when(!is_watching | visits.fire(), requests.any());

    let (earliest, has_earliest, deadline) = (reg(0_u32), reg(false), reg(0_u32));
    let is_visit = judged.valid & event.kind.eq(Kind::Visit);
    let is_earlier = !has_earliest | (gathering.deadline - earliest).top_bit();
    when(is_visit & gathering.waiting.any() & is_earlier, || {
        earliest.set(gathering.deadline);
        has_earliest.set(true);
    });
    when((is_visit & event.group.eq(groups - 1)).delayed(), || {
        deadline.set(earliest);
        has_earliest.set(false);
    });
    (visits, WaitingSig { deadline, requests })
}
