//! The node's own SRAM and memory, which regions take by the page.

use dpu_driver::{Outcome, Reason, Window};
use hdl_gen::U;

use crate::abi::{self, Clearing, MAX_CLEARED_PAGES, PAGE_BYTES};
use crate::calls::Storage;

/// The bytes that a region of this `length` takes.
pub fn rounded(length: u32) -> u64 {
    u64::from(length).next_multiple_of(PAGE_BYTES.into())
}

/// The lowest place for `length` bytes, among so many `bytes` of which some starts and lengths are `taken`.
pub fn find(
    bytes: u32,
    taken: impl Iterator<Item = (u32, u32)>,
    length: u32,
    storage: Storage,
) -> Outcome<u32> {
    let mut taken = Vec::from_iter(taken);
    taken.sort_unstable();
    let (mut start, mut longest) = (0, 0);
    for (base, its_length) in taken.into_iter().chain([(bytes, 0)]) {
        if base - start >= length {
            return Ok(start);
        }
        (start, longest) = (base + rounded(its_length) as u32, longest.max(base - start));
    }
    Err(Reason::Exhausted.because(match (storage, bytes) {
        (_, 0) => {
            "the node has no external memory for regions: set `memory_bytes` in `[regions]`".into()
        }
        (Storage::Sram, _) => format!("the node's SRAM has room for {longest} bytes, not {length}"),
        _ => format!("the node's memory has room for {longest} bytes, not {length}"),
    }))
}

/// Removes what an earlier region has left in the pages of a new one.
pub fn clear(window: &mut Window, storage: Storage, base: u32, length: u32) -> Outcome {
    let (first, count) = (base / PAGE_BYTES, length.div_ceil(PAGE_BYTES));
    (0..count).step_by(MAX_CLEARED_PAGES as usize).try_for_each(|done| {
        let clearing = Clearing {
            first_page: U::new((first + done).into()),
            further_pages: U::new(((count - done).min(MAX_CLEARED_PAGES) - 1).into()),
            is_in_memory: storage == Storage::Memory,
        };
        window.command(abi::CLEAR, clearing)
    })
}
