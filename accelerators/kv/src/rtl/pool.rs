//! The pages that no value holds.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::messages::Page;

/// Gives out every page once by counting, so reset needs no sweep, and then those that were `freed`.
/// Full rate.
#[module]
pub fn kv_pool(capacity: &Capacity, freed: Flow<UInt>) -> Stream<UInt> {
    let pages = capacity.pages as usize;
    let (next, has_unused) = (reg(uint(index_width(pages), 0)), reg(true));
    let unused = Stream::new(has_unused, next);
    when(unused.fire(), || {
        next.set(next + 1);
        has_unused.set(next.ne(pages - 1));
    });
    let returned = freed.map(|page| page.resize(next.width())).queue(pages.next_power_of_two());
    priority([unused, returned]).skid().map(|page| page.widen(Page::WIDTH))
}
