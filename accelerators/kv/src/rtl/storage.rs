//! All that differs between a cache on chip and one in external memory: the index, the pages, the list
//! of the free ones, and how the oldest key is found.

use dpu_abi::memory::{MemoryReplies, MemoryRequests};
use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::eviction::lists::kv_lists;
use crate::rtl::eviction::{SearchSig, VictimSig};
use crate::rtl::index::on_chip::kv_index;
use crate::rtl::item::Head;
use crate::rtl::messages::{EffectSig, FindingSig, Page, ProbeSig};
use crate::rtl::store::kv_store;

/// Heads are read and written by their pages. There are never more of either than the storage holds.
#[derive(Clone, Copy, Signal)]
pub struct HeadAccesses {
    pub reads: Flow<UInt>,
    pub writes: Flow<(UInt, Head)>,
}

impl HeadAccesses {
    pub fn shape(capacity: &Capacity) -> Self {
        let writes = Flow::new(bool::zeros(), (Page::zeros(), Head::zeros(capacity)));
        Self { reads: Flow::new(bool::zeros(), Page::zeros()), writes }
    }
}

/// One for each access, in order, with whether it has failed.
#[derive(Clone, Copy, Signal)]
pub struct HeadAnswers {
    pub data: Flow<(Head, Bool)>,
    pub written: Flow<Bool>,
}

#[derive(Interface)]
pub struct Accesses {
    pub probes: Flow<ProbeSig>,
    pub heads: HeadAccesses,
    /// Each starts at a page's first word, and ends within it.
    pub values: MemoryRequests,
    pub freed_pages: Stream<UInt>,
    pub effects: Flow<EffectSig>,
    pub search: SearchSig,
}

#[derive(Interface)]
pub struct Storage {
    pub findings: Flow<FindingSig>,
    pub heads: HeadAnswers,
    pub values: MemoryReplies,
    pub free_pages: Stream<UInt>,
    pub victims: Flow<VictimSig>,
    pub takes_effects: Bool,
    pub is_ready: Bool,
    /// The memory has failed in a way that leaves the index or the free pages unknown.
    pub loses_books: Bool,
}

#[named]
pub fn on_chip(capacity: &Capacity, accesses: Accesses) -> Storage {
    let Accesses { probes, heads, values, freed_pages, effects, search } = accesses;
    let (findings, has_index) = kv_index(capacity, probes);
    let (heads, values) = kv_store(capacity, heads, values);
    let free_pages = free_list(capacity.pages as usize, freed_pages.into_flow(), Prefer::Unused);
    let lists = kv_lists(capacity, effects, search.namespace);
    Storage {
        findings,
        heads,
        values,
        free_pages: free_pages.map(|page| page.widen(Page::WIDTH)),
        victims: lists.victims,
        takes_effects: lists.takes_effects,
        is_ready: has_index & lists.is_ready,
        loses_books: false.constant(),
    }
}
