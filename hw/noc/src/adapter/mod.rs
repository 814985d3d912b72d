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

use dpu_abi::hverb::{HverbIn, HverbOut, PieceSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use claims::adapter_claims;
use intake::adapter_intake;
use pieces::{adapter_pieces, adapter_writes};

/// Serves requests with a `core` that can switch context, so they interleave in chunks of 16 KiB.
///
/// A request's body is an `A`, and its result is as long as its input. The core answers each beat
/// with one beat, as [`Piece`](dpu_abi::hverb::Piece) says. The adapter adds two cycles of latency,
/// and keeps the full rate, from one piece to the next too, with a core that holds up to 60 beats.
#[named]
pub fn interleaved<A: Bundle>(
    sizes: &Sizes,
    hverb: HverbIn,
    core: impl FnOnce(Packets<PieceSig<A::Sig>>) -> Packets<Enum<Status>>,
) -> HverbOut {
    let HverbIn { requests, verdicts, segments, written } = hverb;
    // No WRITE asks for a notice.
    written.into_flow();
    let (jobs, contexts) = adapter_intake(requests, A::WIDTH);
    let claims = adapter_claims(sizes, jobs, verdicts);
    let (pieces, labels) = adapter_pieces(sizes, segments, contexts);
    let results = core(pieces.map_head(|piece| PieceSig {
        connection: piece.connection,
        offset: piece.offset,
        arguments: A::unpack(piece.arguments),
    }));
    let writes = adapter_writes(results, labels);
    HverbOut { claims, writes }
}
