//! Who sent a datagram, and whether it is a well-formed request.

use dpu_abi::engine::DatagramSig;
use dpu_abi::hverb::{HandleSig, RequestKind};
use dpu_abi::raap::{
    MAX_CREDITS, Receipt, RemoteBufferSig, RequestHeader, RequestHeaderSig, SLOT_BYTES, VERSION,
};
use dpu_abi::registers::{WhitelistCommandSig, WhitelistEntry};
use dpu_abi::sizes::Sizes;
use dpu_noc::{Admitted, AdmittedSig};
use hdl_gen::prelude::*;

/// The header up to the end of its token: what it takes to know the sender.
const IDENTITY_BYTES: usize = 24;

/// A known client's request, for the slot table to admit or drop.
#[derive(Bundle, Clone, Copy)]
pub struct Candidate {
    /// Its `turn` is for the slot table to fill in.
    pub request: Admitted,
    pub sequence: u32,
    pub flaw: Flaw,
}

/// The first thing that is wrong with a known client's request: none, or one of
/// `Counter::REQUEST_FLAWS` in their order.
#[derive(Bundle, Clone, Copy)]
pub enum Flaw {
    None,
    Version,
    Length,
    ReservedBit,
    WrappingBuffer,
}

/// Each datagram becomes a candidate, or raises one of the three reasons to drop it.
#[derive(Interface)]
pub struct Screened {
    pub candidates: Flow<CandidateSig>,
    pub runt: Bool,
    /// For a stranger, which of `Counter::WHITELIST_CAUSES` apply: one or more.
    pub stranger: Flow<[Bool; 6]>,
    pub bad_credit: Bool,
    pub ready: Bool,
}

/// Holds the whitelist, and checks each datagram's header against it. Latency 3, never stalls.
#[module]
pub fn whitelist(
    sizes: &Sizes,
    accelerators: usize,
    arrivals: Flow<(DatagramSig, RequestHeaderSig)>,
    entries: Stream<WhitelistCommandSig>,
) -> Screened {
    let never_written = (WhitelistEntry::zeros(), false.constant());
    let table = Table::new(never_written, sizes.queue_pairs as usize);
    let (is_given, given) = entries.accept_when(table.ready());
    let is_stored = is_given & is_below(given.connection, sizes.queue_pairs);
    table.write(is_stored, given.connection, (given.entry, true.constant()));

    let (mut pipe, (datagram, header)) = Pipeline::from_flow(arrivals);
    let (entry, was_written) = pipe.read(table, header.connection);
    let wraps = wraps(header.input) | wraps(header.output);
    step!(pipe, datagram, header, wraps, is_swept = table.ready());

    let flaw = first_flaw(datagram.length, header, wraps);
    let is_runt = datagram.length.lt(IDENTITY_BYTES);
    let callee = concat((0..accelerators).map(|index| header.accelerator.eq(index).pack()));
    meet!(pipe, entry, was_written, is_swept, datagram, header, flaw, is_runt, callee);

    let mismatches = [
        !(is_below(header.connection, sizes.queue_pairs) & was_written & is_swept),
        !entry.credits.any(),
        entry.source_ip.ne(datagram.source_ip),
        entry.source_qp.ne(datagram.source_qp),
        entry.token.ne(header.token),
        !(entry.accelerators.bits(..accelerators) & callee).any(),
    ];
    let is_known = !any(mismatches);
    let slot = entry.first_slot.widen(17) + header.credit.widen(17);
    let has_credit = header.credit.lt(entry.credits)
        & header.credit.lt(MAX_CREDITS)
        & is_below(slot, sizes.slots);

    // Beyond the end of a short datagram lie other frames' bytes, which must not be sent back.
    let is_sound = flaw.eq(Flaw::None);
    let buffer = |buffer: RemoteBufferSig| is_sound.select(buffer, buffer.zeroed());
    let receipt_offset = header.credit.widen(64) << index_width(Receipt::BYTES);
    let request = AdmittedSig {
        handle: HandleSig { slot: slot.resize(16), mtu: entry.mtu },
        port: is_sound.select(header.accelerator.resize(5), accelerators),
        connection: header.connection,
        credit: header.credit.resize(12),
        input: buffer(header.input),
        output: buffer(header.output),
        receipt_address: entry.receipts_address + receipt_offset,
        receipt_rkey: entry.receipts_rkey,
        turn: false.constant(),
        kind: RequestKind::Call.constant(),
    };
    let candidate = CandidateSig { request, sequence: header.sequence, flaw };
    step!(pipe, candidate, is_runt, is_known, mismatches, has_credit);

    let is_legible = pipe.fire() & !is_runt;
    Screened {
        candidates: Flow::new(is_legible & is_known & has_credit, candidate),
        runt: pipe.fire() & is_runt,
        stranger: Flow::new(is_legible & !is_known, mismatches),
        bad_credit: is_legible & is_known & !has_credit,
        ready: table.ready(),
    }
}

/// Whether `index` is below `count`, a power of two.
pub fn is_below(index: UInt, count: u32) -> Bool {
    !index.bits(index_width(count as usize)..).any()
}

/// Whether some of `buffer` lies beyond the last address.
fn wraps(buffer: RemoteBufferSig) -> Bool {
    let end = buffer.address.bits(..32).widen(33) + buffer.length.widen(33);
    buffer.address.bits(32..).all() & end.top_bit() & end.bits(..32).any()
}

#[named]
fn first_flaw(length: UInt, header: RequestHeaderSig, wraps: Bool) -> Enum<Flaw> {
    let flaw = wire(Flaw::None);
    flaw.set_when(wraps, Flaw::WrappingBuffer);
    flaw.set_when(header.flags.any() | header.reserved.any(), Flaw::ReservedBit);
    flaw.set_when(length.lt(RequestHeader::BYTES) | length.gt(SLOT_BYTES), Flaw::Length);
    flaw.set_when(header.version.ne(VERSION), Flaw::Version);
    flaw
}
