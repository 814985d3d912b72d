//! The free pages of one buffer, and a connection's share of them.
//!
//! A connection may take more only while it holds less than is *spare*: free, beyond a reserve.
//! Whoever holds least so comes first, whatever the size of its claim. Without the reserve, small
//! claims would take each page as it came free, and a large one would never fit.
//!
//! A connection that dies keeps what it holds until it is given up. So none gets more than a
//! quarter of a buffer, unless it needs that for line rate: because the buffer is small, or because
//! its client is far away and nobody else wants the room.

use dpu_abi::hverb::MAX_READ_BYTES;
use dpu_abi::sizes::{PAGE_BYTES, Sizes};
use hdl_gen::prelude::*;

/// The longest READ. A small buffer keeps a quarter.
const RESERVE_PAGES: u32 = (MAX_READ_BYTES / PAGE_BYTES) as u32;

/// The width of a count from 0 to `pages`.
pub fn count_width(pages: u32) -> usize {
    index_width(pages as usize) + 1
}

/// How many of a buffer's `pages` silent connections may keep while others want some. Beyond that,
/// a connection that answers gets too few for half of line rate.
pub fn tolerable_loss(pages: u32) -> u32 {
    (pages - reserve(pages)) / 4 * 3
}

fn reserve(pages: u32) -> u32 {
    RESERVE_PAGES.min(pages / 4)
}

/// The registers that count a buffer's pages.
#[derive(Clone, Copy, Signal)]
pub struct Pool {
    pub free: UInt,
    /// In two's complement: it is negative while the reserve is in use.
    spare: UInt,
    /// The most that a connection may hold and still take more, a power of two less one.
    ceiling: UInt,
}

impl Pool {
    pub fn of_replay_store(sizes: &Sizes) -> Self {
        Self::new(sizes.replay_pages, Sizes::DEFAULT.replay_pages, count_width(sizes.replay_pages))
    }

    /// Its counts are as wide as those of the largest inbox, and of the accounts.
    pub fn of_inbox(sizes: &Sizes, pages: u32) -> Self {
        Self::new(pages, Sizes::DEFAULT.inbox_pages, count_width(sizes.inbox_pages))
    }

    /// A quarter of `ample` pages is what line rate takes.
    #[named]
    fn new(pages: u32, ample: u32, width: usize) -> Self {
        let free = reg(uint(width, pages.into()));
        let spare = reg(uint(width + 1, (pages - reserve(pages)).into()));
        let most = (pages.max(ample) / 4).min(pages);
        Self { free, spare, ceiling: uint(width, (most - 1).into()) }
    }

    /// The pool as a connection sees it that may pass the ceiling if `is_exempt`. It still stops at
    /// half of what is spare.
    pub fn exempting(self, is_exempt: Bool) -> Self {
        Self { ceiling: self.ceiling | is_exempt.pack().repeat(self.ceiling.width()), ..self }
    }

    /// Whether a connection that has `held` pages may take more.
    pub fn is_within_share(self, held: UInt) -> Bool {
        let is_below_spare = !self.spare.top_bit() & held.lt(self.spare.bits(..held.width()));
        is_below_spare & !(held & !self.ceiling).any()
    }

    /// Keeps the counts up to date.
    #[named]
    pub fn count(self, taken: Flow<UInt>, returned: Flow<UInt>) {
        let gain = returned.valid.select(returned.payload.resize(self.free.width()), 0);
        for count in [self.free, self.spare] {
            let refilled = count + gain.widen(count.width());
            count.set(taken.valid.select(refilled - taken.payload.widen(count.width()), refilled));
        }
    }
}
