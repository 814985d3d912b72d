//! Makes the READs of each job's input.

use dpu_abi::hverb::{Claim, ClaimSig, Verdict};
use hdl_gen::prelude::*;

use super::intake::Job;
use super::ring::{Read, Window};
use crate::parts::insist;

#[derive(Interface)]
pub struct Fetcher {
    /// Each READ, before it is claimed. A job without input has an empty one, which is not.
    pub reads: Flow<Read>,
    pub claims: Stream<ClaimSig>,
    /// Whether it can take a job.
    pub is_free: Bool,
}

/// Cuts each job that `starts` into READs while the ring `has_room`, and claims one at a time.
#[module]
pub fn plain_fetcher(
    window: &Window,
    starts: Flow<Job>,
    has_room: Bool,
    verdicts: Flow<Enum<Verdict>>,
) -> Fetcher {
    let (is_fetching, handle) = (reg(false), starts.payload.handle.sample(starts.valid));
    let (read_offset, remaining) = (reg_like(u32::zeros()), reg_like(u32::zeros()));
    let (ends_job, label) = (remaining.le(window.read_bytes), counter(window.reads));
    let length = ends_job.select(remaining.bits(..16), window.read_bytes);
    let cuts = Stream::new(is_fetching, (Read { label, length, ends_job }, handle, read_offset));
    when(cuts.fire(), || {
        label.set(label + 1);
        read_offset.set(read_offset + window.read_bytes);
        remaining.set(remaining - window.read_bytes);
        is_fetching.set(!ends_job);
    });
    when(starts.valid, || {
        read_offset.set(0);
        remaining.set(starts.payload.length);
        is_fetching.set(true);
    });

    let placed = cuts.stage().pass_when(has_room);
    let (reads, is_needed) = (placed.tap().map(|it| it.0), placed.payload.0.length.any());
    let wanted = placed.filter(is_needed).stage().map(|(read, handle, read_offset)| ClaimSig {
        handle,
        read: true.constant(),
        read_offset,
        read_length: read.length,
        label: read.label.widen(16),
        ..Claim::zeros()
    });
    Fetcher { reads, claims: insist(wanted, verdicts), is_free: !is_fetching }
}
