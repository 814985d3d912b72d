//! The NoC's own port, where requests that no accelerator holds wait for their connection's room.

use dpu_abi::hverb::{Claim, ClaimSig, Handle, HandleSig, Verdict};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use crate::gate_messages::RefusalSig;
use crate::outbox::{Piece, PieceSig};
use crate::port::{OPEN_CLAIMS, claim_channel};
use crate::sharing::AddressedSig;

/// A request in the lobby.
#[derive(Bundle, Clone, Copy)]
pub struct Guest {
    pub handle: Handle,
    /// The accelerator that it comes from, unless the gate refused it.
    pub port: U<5>,
    pub is_refused: bool,
    /// It returns to its accelerator. Otherwise it ends with `status` and no bytes.
    pub is_repeated: bool,
    pub status: Status,
    /// What it waits for, as in a `Claim`.
    pub read: bool,
    pub read_length: u16,
    pub write_pages: u16,
    pub finish: bool,
}

/// What [`lobby`] drives.
#[derive(Interface)]
pub struct Lobby {
    /// One with `hands_back` is a trial: it is judged, but takes nothing.
    pub claims: Stream<ClaimSig>,
    pub pieces: Stream<PieceSig>,
    pub repeats: Stream<AddressedSig<HandleSig>>,
}

/// Asks for what each guest needs, and then posts its empty final WRITE or has it delivered again.
///
/// One that is told `Busy` goes to the back of a queue that has room for every slot, so a
/// connection without pages delays no other. One refusal a cycle. Those `taken_back` are tried one
/// in four cycles, which leaves the ledger to the connections that can go on.
#[module]
pub fn lobby(
    sizes: &Sizes,
    refused: Stream<RefusalSig>,
    taken_back: Flow<GuestSig>,
    answers: Flow<Enum<Verdict>>,
) -> Lobby {
    let yes = true.constant();
    let refused = refused.map(|RefusalSig { handle, status }| GuestSig {
        handle,
        status,
        is_refused: yes,
        finish: yes,
        ..Guest::zeros()
    });
    let again = back_edge::<Stream<Guest>>();
    let waiting = priority([taken_back.into_stream(), round_robin([refused, again.stream()])]);
    let waiting = waiting.queue(sizes.slots as usize);

    let rest = reg(uint(2, 0));
    rest.set_when(rest.any() | (waiting.fire() & !waiting.payload.is_refused), rest + 1);
    let (asking, asked) = waiting.pass_when(!rest.any()).fork();
    let (claims, verdicts) = claim_channel(asking.map(claim_of), answers);

    let answered = asked.queue(OPEN_CLAIMS).join(verdicts).cut();
    let (guest, verdict) = answered.payload;
    let (busy, granted) = answered.with(guest).split(verdict.eq(Verdict::Busy));
    again.set(busy);
    let (repeated, ended) = granted.split(guest.is_repeated);
    let GuestSig { handle, port, status, .. } = guest;
    let pieces = ended.with(PieceSig { handle, status, finish: yes, ..Piece::zeros() }).cut();
    Lobby { claims, pieces, repeats: repeated.with(AddressedSig { port, item: handle }).cut() }
}

fn claim_of(guest: GuestSig) -> ClaimSig {
    let GuestSig { handle, read, read_length, write_pages, finish, is_repeated, .. } = guest;
    let hands_back = is_repeated;
    ClaimSig { handle, read, read_length, write_pages, finish, hands_back, ..Claim::zeros() }
}
