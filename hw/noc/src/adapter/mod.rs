//! The stream adapter: "arguments and bytes in, bytes and a status out", made of HVerbs.
//!
//! ```text
//! requests ─► intake ─► claims ⇄ NoC: READs, and room for their results
//!               │
//!               ▼ context, by slot
//! segments ─► pieces ─► the core ─► writes
//!               └───── labels ────────┘
//! ```
//!
//! Each READ is claimed together with the room for what comes of it. So whatever enters the core
//! can leave it, and a dead client never holds it up.

mod claims;
mod intake;
mod pieces;
mod turns;

use dpu_abi::hverb::{HverbIn, HverbOut, PieceSig, RequestKind, Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{self, BeatSig, Packets};
use hdl_gen::prelude::*;

use claims::adapter_claims;
use intake::adapter_intake;
use pieces::{adapter_pieces, adapter_writes};

/// Serves requests with a `core` that can switch context, so they interleave in chunks of 16 KiB.
///
/// A request's body is an `A`, and its result is as long as its input. The core answers each beat
/// with one beat, as [`Piece`](dpu_abi::hverb::Piece) says. The adapter adds three cycles of latency,
/// and keeps the full rate, from one piece to the next too, with a core that holds up to 60 beats.
/// It has no use for a standing handle, and ends one at once.
#[named]
pub fn interleaved<A: Bundle>(
    sizes: &Sizes,
    hverb: HverbIn,
    core: impl FnOnce(Packets<PieceSig<A::Sig>>) -> Packets<Enum<Status>>,
) -> HverbOut {
    let HverbIn { requests, verdicts, segments, .. } = hverb.ignorable();
    let is_call = requests.payload.head.kind.eq(RequestKind::Call);
    let (calls, standing) = requests.split(is_call);
    let (jobs, contexts) = adapter_intake(calls, A::WIDTH);
    let claims = adapter_claims(sizes, jobs, verdicts);
    let (pieces, labels) = adapter_pieces(sizes, segments, contexts);
    let results = core(pieces.map_head(|piece| PieceSig {
        connection: piece.connection,
        offset: piece.offset,
        arguments: A::unpack(piece.arguments),
    }));
    let endings = standing.map(|beat| beat.head.handle).cut().map(|handle| {
        BeatSig::only(WriteSig { handle, finish: true.constant(), ..Write::zeros() }, uint(0, 0))
    });
    let writes = packet::merge([adapter_writes(results, labels), endings]);
    HverbOut::new(claims, writes)
}
