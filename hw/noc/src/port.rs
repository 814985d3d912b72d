//! A port's control channels: they stamp the sender, and keep room for its answers.

use dpu_abi::hverb::{ClaimSig, Verdict, WrittenSig};
use hdl_gen::prelude::*;

use crate::outbox::PieceSig;

/// How many claims of one port may await their verdicts.
pub const OPEN_CLAIMS: usize = 32;
/// How many WRITEs of one port may await their notices. One block RAM holds them.
const OPEN_NOTICES: usize = 512;

/// Something from a port, or for one.
#[derive(Bundle, Clone, Copy)]
pub struct Addressed<T> {
    pub port: U<5>,
    pub item: T,
}

/// Marks `item` as coming from `port`.
pub fn stamp<T: Signal>(port: usize, item: T) -> AddressedSig<T> {
    AddressedSig { port: uint(5, port as u128), item }
}

/// A flow that all ports listen to.
pub trait ForPort<T> {
    /// The items that are for `port`.
    fn for_port(self, port: usize) -> Flow<T>;
}

impl<T: Signal> ForPort<T> for Flow<AddressedSig<T>> {
    fn for_port(self, port: usize) -> Flow<T> {
        self.filter(self.payload.port.eq(port)).map(|addressed| addressed.item)
    }
}

/// Passes a port's claims on, and queues their verdicts. Latency 0 out and 2 back, full rate.
#[module]
pub fn claim_channel(
    port: usize,
    claims: Stream<ClaimSig>,
    all_verdicts: Flow<AddressedSig<Enum<Verdict>>>,
) -> (Stream<AddressedSig<ClaimSig>>, Stream<Enum<Verdict>>) {
    let verdicts = all_verdicts.for_port(port).queue(OPEN_CLAIMS);
    let has_credit = credits(OPEN_CLAIMS, claims.fire(), verdicts.fire());
    let stamped = claims.pass_when(has_credit).skid().map(|claim| stamp(port, claim));
    (stamped, verdicts)
}

/// Passes a port's pieces on, and queues their notices. Latency 0 out and 3 back, full rate.
#[module]
pub fn write_channel(
    port: usize,
    pieces: Stream<PieceSig>,
    all_written: Flow<AddressedSig<WrittenSig>>,
) -> (Stream<AddressedSig<PieceSig>>, Stream<WrittenSig>) {
    let written = all_written.for_port(port).queue(OPEN_NOTICES);
    let notify = pieces.payload.notify;
    let has_credit = credits(OPEN_NOTICES, pieces.fire() & notify, written.fire());
    let stamped = pieces.pass_when(has_credit | !notify).skid().map(|piece| stamp(port, piece));
    (stamped, written)
}

/// Whether fewer than `limit`, a power of two, have been `taken` and not `returned`.
#[named]
fn credits(limit: usize, taken: Bool, returned: Bool) -> Bool {
    let (out, is_back) = (reg(uint(index_width(limit) + 1, 0)), returned.delayed());
    out.set_when(taken ^ is_back, is_back.select(out - 1, out + 1));
    !out.top_bit()
}
