//! Ends the requests that no lane serves.

use dpu_abi::hverb::{Claim, ClaimSig, Handle, HandleSig, Verdict, Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use super::writes::ReplySig;

/// Claims each handle's finish page, and then ends it with `BadArguments`. A standing handle needs
/// no page, and is granted that at once. Up to one handle a cycle.
///
/// One that is told `Busy` goes to the back of a queue with room for every slot, so it delays no other.
#[module]
pub fn echo_decline(
    sizes: &Sizes,
    handles: Stream<HandleSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Stream<ReplySig>) {
    let again = back_edge::<Stream<Handle>>();
    let (asking, asked) =
        round_robin([handles.cut(), again.stream()]).queue(sizes.slots as usize).fork();
    let finish = true.constant();
    let claims = asking.map(|handle| ClaimSig { handle, finish, ..Claim::zeros() }).skid();

    let answered = asked.queue(8).join(verdicts).cut();
    let (handle, verdict) = answered.payload;
    let (busy, granted) = answered.with(handle).split(verdict.eq(Verdict::Busy));
    again.set(busy);
    let status = Status::BadArguments.constant();
    (claims, granted.with(ReplySig::empty(WriteSig { handle, status, finish, ..Write::zeros() })))
}
