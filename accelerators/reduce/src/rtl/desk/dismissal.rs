//! Ends all the requests of a round.

use dpu_abi::hverb::WriteSig;
use dpu_abi::raap::Status;
use hdl_gen::prelude::*;

use super::rules::{EventSig, GatheringSig, receives, result_length};
use super::{LineSig, ending};
use crate::rtl::messages::{Rank, seat_of};

/// Goes through the group's lines in the `roster`, and takes the order after the last. Gives the
/// final WRITEs, and the ranks whose lines are to be cleared.
#[named]
pub fn dismiss(
    orders: Stream<()>,
    event: EventSig,
    gathering: GatheringSig,
    status: Enum<Status>,
    roster: Table<LineSig>,
) -> (Stream<WriteSig>, Flow<UInt>) {
    let (next_rank, has_called_all) = (reg(Rank::ZERO), reg(false));
    let calls = Stream::new(orders.valid & !has_called_all, next_rank);
    when(calls.fire(), || {
        next_rank.set(next_rank + 1);
        has_called_all.set(next_rank.eq(gathering.last_rank));
    });
    let lines = calls.look_up(|go, rank| roster.read(go, seat_of(event.group, rank)));
    let ((rank, line), cleared) = (lines.payload, lines.tap());
    let is_over = (cleared.valid & rank.eq(gathering.last_rank)).delayed();
    orders.ready.set(is_over);
    when(is_over, || {
        next_rank.set(0);
        has_called_all.set(false);
    });

    let has_result = gathering.is_running & receives(gathering.terms, rank);
    let length = has_result.select(result_length(event, gathering.terms), 0);
    let endings = lines.filter(line.is_present).with(ending(line.handle, status, length));
    (endings, cleared.map(|(rank, _)| rank))
}
