//! The final WRITEs of calls and of standing handles.

use dpu_abi::hverb::{Claim, ClaimSig, Verdict, Write, WriteSig};
use dpu_abi::sizes::Sizes;
use dpu_parts::insist;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::messages::EndingSig;

/// Claims the page for each of `endings`, and posts it. A reply would need no claim, but the NoC may
/// then run the request again, which no copy can bear.
#[module]
pub fn final_writes(
    sizes: &Sizes,
    endings: Vec<Stream<EndingSig>>,
    verdicts: Stream<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Packets<WriteSig>) {
    let finish = true.constant();
    let claim_of = |it: EndingSig| ClaimSig { handle: it.handle, finish, ..Claim::zeros() };
    let (claims, granted) =
        insist(sizes.slots as usize, round_robin(endings).skid(), claim_of, verdicts);
    // The port's verdicts do not wait while a long WRITE leaves.
    let writes = granted.map(|(ending, _)| ending).queue_through(16).map(|it| {
        let write = WriteSig {
            handle: it.handle,
            offset: it.number,
            status: it.status,
            finish,
            ..Write::zeros()
        };
        BeatSig::only(write, uint(0, 0))
    });
    (claims, writes)
}
