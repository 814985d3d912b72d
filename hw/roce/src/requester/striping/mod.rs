//! Spreads the work of one connection on a lossy path over its *stripes*: further QPs to its client.
//!
//! ```text
//!                 ┌─ tenure ─┐
//! posts ─► dealer ─► tracker ─► deliverer ─► resequencer ─► READ data
//!                    └─ liveness, urges ⇄ health
//! ```
//!
//! A peer drops all that follows a gap, so each loss idles a QP for a round trip. The other stripes
//! use that time. To the rest of the node the connection still looks like one QP.

mod dealer;
mod health;
mod resequencer;
mod tenure;

use dpu_abi::engine::{Verb, WorkSig};
use dpu_abi::hverb::MAX_READ_BYTES;
use dpu_abi::sizes::{PAGE_BYTES, STRIPES, Sizes};
use hdl_gen::prelude::*;

pub use self::dealer::{DealerIn, dealer};
pub use self::health::health;
pub use self::resequencer::resequencer;
pub use self::tenure::{Signs, tenure};

/// The first half of the stripes carry READs, and the rest WRITEs. So no READ waits behind WRITEs,
/// and a lost WRITE repeats no READ.
const STRIPES_A_VERB: usize = STRIPES / 2;
const LONGEST_READ_PAGES: usize = MAX_READ_BYTES / PAGE_BYTES;
/// The largest ring: 256 KiB, which is what arrives while a hole is filled, and a round trip more.
const MAX_RING_PAGES: usize = 1024;

/// The pages of the ring in which READ data waits for what should come before it.
fn ring_pages(sizes: &Sizes) -> usize {
    (sizes.inbox_pages as usize / 2).clamp(2 * LONGEST_READ_PAGES, MAX_RING_PAGES)
}

/// Which connection has the stripes' hardware. There is one at most.
#[derive(Bundle, Clone, Copy)]
pub struct Tenure {
    pub is_held: bool,
    /// Its new work goes to its stripes. Once that ends, it only waits for the work that did.
    pub spreads: bool,
    /// The indices of its own QP, and of the first of its stripes.
    pub owner: u16,
    pub first_stripe: u16,
}

impl TenureSig {
    pub fn is_owner(self, qp: UInt) -> Bool {
        self.is_held & qp.widen(16).eq(self.owner)
    }

    pub fn is_stripe(self, qp: UInt) -> Bool {
        let group = |qp: UInt| qp.widen(16).bits(index_width(STRIPES)..);
        self.is_held & group(qp).eq(group(self.first_stripe))
    }

    /// The index of its stripe `number`.
    fn stripe(self, number: UInt) -> UInt {
        let bits = index_width(STRIPES);
        concat([number.resize(bits), self.first_stripe.bits(bits..)])
    }
}

/// Whether work may take a stripe.
#[derive(Bundle, Clone, Copy)]
pub enum Sort {
    /// It may, and its data is put back in order.
    Read,
    /// It may, since nothing depends on when it arrives.
    Write,
    /// It takes the connection's own QP, once all the work before it is complete.
    Ordered,
}

/// Work, a cycle before it is posted.
#[derive(Bundle, Clone, Copy)]
pub struct Arrival {
    pub qp: u16,
    pub length: u16,
    pub sort: Sort,
}

impl ArrivalSig {
    /// `unordered_ports` has a bit for each accelerator that writes no byte twice, and reads none
    /// that it has written.
    #[named]
    pub fn of(work: WorkSig, unordered_ports: u32) -> Self {
        let is_unordered = (uint(32, unordered_ports.into()) >> work.tag.port).bit(0);
        // A notice says that all before it has arrived too, and an empty WRITE asks for an ACK of that.
        let is_plain = work.verb.eq(Verb::Write) & !work.tag.notify & work.length.any();
        let sort = wire(Sort::Ordered);
        sort.set_when(is_unordered & is_plain, Sort::Write);
        sort.set_when(is_unordered & work.verb.eq(Verb::Read), Sort::Read);
        Self { qp: work.qp, length: work.length, sort }
    }
}

/// Where a READ's data goes.
#[derive(Bundle, Clone, Copy)]
pub struct Place {
    /// Into the ring, from `page` on. Otherwise it goes straight to its accelerator.
    pub is_in_ring: bool,
    pub page: U<{ index_width(MAX_RING_PAGES) }>,
}

/// A segment that has left the ring.
#[derive(Bundle, Clone, Copy)]
pub struct Release {
    pub pages: u8,
    pub ends_read: bool,
}
