//! From a handle and an offset to a connection and an address.

use dpu_abi::hverb::{MAX_READ_BYTES, RequestKind};
use dpu_abi::raap::{Completion, Status};
use dpu_abi::sizes::{Sizes, pages_for};
use hdl_gen::prelude::*;

use super::entry::{Entry, EntrySig, Kind};
use crate::gate_messages::{Admitted, AdmittedSig};
use crate::outbox::{end_of, saturate};

/// An entry, and all that can be said of it without the accounts.
#[derive(Bundle, Clone, Copy)]
pub struct Checked {
    /// A piece beyond the output's capacity has the status `Overflow`, unless it had failed before.
    /// A standing handle's claim is never for a finish page, and never hands it back.
    pub entry: Entry,
    /// The slot's latest request is this port's, or the lobby asks, and a claim is within bounds.
    /// For a command: there is such a connection.
    pub is_allowed: bool,
    pub is_standing: bool,
    pub is_from_lobby: bool,
    /// The port that the slot's latest request is for.
    pub owner: U<5>,
    /// A piece asks for what its kind of handle cannot do, and so has the status `AcceleratorFault`.
    pub is_misused: bool,
    /// The turn of the slot's latest request.
    pub turn: bool,
    pub credit: U<12>,
    /// `length` in pages; none for a piece that sends nothing.
    pub pages: u16,
    /// Where its bytes end.
    pub end: u32,
    /// It finishes a result too long for a completion, or a failure that has a detail.
    pub is_long: bool,
    /// The receipt's, if it is long or a call's empty READ.
    pub address: u64,
    pub rkey: u32,
}

/// Keeps each slot's descriptor, and checks entries against it. Latency 3, never stalls.
///
/// Also gives each entry's connection and slot a cycle earlier. `lobby` is that port's number.
#[module]
pub fn lookup(
    sizes: &Sizes,
    lobby: usize,
    admitted: Flow<AdmittedSig>,
    entries: Flow<EntrySig>,
) -> (Flow<CheckedSig>, Flow<(UInt, UInt)>, Bool) {
    let descriptors = Table::new(Admitted::zeros(), sizes.slots as usize);
    descriptors.write(admitted.valid, admitted.payload.handle.slot, admitted.payload);
    let is_verb = |entry: EntrySig| entry.kind.is_any(&[Kind::Claim, Kind::Piece]);

    let (mut pipe, entry) = Pipeline::from_flow(entries);
    let descriptor = pipe.ask(|| descriptors.read(pipe.fire() & is_verb(entry), entry.handle.slot));
    step!(pipe, entry, end = end_of(entry.offset, entry.length), pages = pages_for(entry.length));

    let is_piece = entry.kind.eq(Kind::Piece);
    let has_detail = entry.finish & entry.framing.has_immediate & entry.status.ne(Status::Ok);
    let is_long = is_piece & (has_detail | (entry.finish & end.ge(Completion::SEE_RECEIPT)));
    let needs_standing = entry.framing.is_send | (entry.framing.has_immediate & !has_detail);
    let pages = (is_piece & !entry.finish & !needs_standing & !entry.length.any()).select(0, pages);
    let fits_datagram = entry.framing.is_send & entry.framing.starts & entry.framing.ends;
    let needs_rc = is_piece & !entry.finish & !fits_datagram;
    let reads_nothing = entry.read & !entry.length.any();
    let is_possible = is_possible(sizes, entry, pages);
    let status = entry.status.is_any(Status::ALL).select(entry.status, Status::AcceleratorFault);
    let entry = EntrySig { status, ..entry };
    meet!(pipe, descriptor, entry, end, pages, is_long, is_possible, needs_standing, needs_rc);

    let is_from_lobby = entry.port.eq(lobby);
    let is_owner =
        (descriptor.port.eq(entry.port) | is_from_lobby) & descriptor.handle.eq(entry.handle);
    let overreads = entry.read & end.gt(descriptor.input.length.widen(33));
    let is_standing = descriptor.kind.ne(RequestKind::Call);
    let is_datagram = descriptor.kind.eq(RequestKind::BoundUd);
    let suits_handle = !(entry.read & is_datagram) & (is_standing | !entry.is_query);
    let is_misused = (needs_standing & !is_standing) | (needs_rc & is_datagram);
    let is_write = entry.kind.eq(Kind::Piece) & !entry.framing.is_send;
    let overflows = is_write & end.gt(descriptor.output.length.widen(33));
    let status = (overflows & entry.status.eq(Status::Ok)).select(Status::Overflow, entry.status);
    let status = is_misused.select(Status::AcceleratorFault, status);
    let finish = entry.finish & !(is_standing & entry.kind.eq(Kind::Claim));
    let connection = is_verb(entry).select(descriptor.connection, entry.connection);
    let buffer = entry.read.select(descriptor.input, descriptor.output);
    let address = buffer.address + entry.offset.widen(64);
    // Linux 6.1 wants a valid rkey even for an empty READ once that is repeated. An empty input has
    // none, but the receipts' lasts as long as the connection.
    let names_receipt = is_long | (pipe.get(reads_nothing) & !is_standing);
    let hands_back = entry.hands_back & !is_standing;
    let next = pipe.flow((connection, entry.handle.slot));
    let checked = pipe.step(CheckedSig {
        entry: EntrySig { connection, status, finish, hands_back, ..entry },
        is_allowed: is_possible & (!is_verb(entry) | (is_owner & suits_handle & !overreads)),
        is_standing,
        is_from_lobby,
        owner: descriptor.port,
        is_misused,
        turn: descriptor.turn,
        credit: descriptor.credit,
        pages,
        end: saturate(end),
        is_long,
        address: names_receipt.select(descriptor.receipt_address, address),
        rkey: names_receipt.select(descriptor.receipt_rkey, buffer.rkey),
    });
    let (checked, ready) = (pipe.flow(checked), descriptors.ready());
    (checked, next, ready)
}

/// Whether a node of these sizes could ever do it. Were such a claim told `Busy`, it would be
/// tried for ever.
#[named]
fn is_possible(sizes: &Sizes, entry: EntrySig, pages: UInt) -> Bool {
    // Beside its room a claim may need a page to READ and one to finish, and leaves one free.
    let room_fits = entry.amount.le(sizes.replay_pages.saturating_sub(3));
    let read_fits = entry.length.le(MAX_READ_BYTES) & pages.le(sizes.inbox_pages);
    let exists = !entry.connection.bits(index_width(sizes.queue_pairs as usize)..).any();
    entry.kind.eq(Kind::Claim).select(room_fits & (read_fits | !entry.read), exists)
}
