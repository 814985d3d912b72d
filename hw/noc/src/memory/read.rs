//! The memory port's reads.

use dpu_abi::memory::{MAX_ACCESS_WORDS, MemoryReadSig};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::{BurstSig, MAX_BURSTS, PAGE_BITS, Window, has_failed};
use crate::sharing::{AddressedSig, ForPort, gather};

/// Each user's buffer, which keeps the bus busy through 1.2 µs of latency.
const BUFFER_WORDS: usize = 512;

/// Takes the R channel as data, whether it failed and whether it ends a burst. Gives the AR channel
/// and each user's data. A word a cycle.
#[module]
pub(super) fn memory_reads(
    windows: &[Window],
    reads: Vec<Stream<MemoryReadSig>>,
    r: Stream<(UInt, Bool, Bool)>,
) -> (Stream<BurstSig>, Vec<Packets<Bool>>) {
    let taken: Vec<_> = reads.iter().map(|_| back_edge::<bool>()).collect();
    let users = reads.into_iter().zip(windows).zip(&taken);
    let bursts = users.map(|((reads, window), &taken)| reserve(split(*window, reads), taken));
    let (ar, owners) = gather(bursts.collect()).fork();
    let owners = owners.map(|it| (it.port, it.item.ends_access)).queue(MAX_BURSTS);

    let beats = r.map(|(data, failed, last)| BeatSig::full(failed, data, last));
    let failed = beats.payload.head;
    let owned = beats.with_heads(owners).into_flow();
    let BeatSig { head: (port, ends_access), data, last, .. } = owned.payload;
    let words = owned.map(|_| AddressedSig { port, item: (data, failed, last & ends_access) });

    let deliver = |(user, taken): (usize, Bool)| {
        let own = words.for_port(user);
        let (data, failed, last) = own.payload;
        let failed = has_failed(own.valid, failed, last);
        let checked = own.map(|_| (failed.select(0, data), failed, last)).stage();
        let buffered = checked.queue(BUFFER_WORDS);
        taken.set(buffered.fire());
        buffered.map(|(data, failed, last)| BeatSig::full(failed, data, last))
    };
    let data = taken.into_iter().enumerate().map(deliver).collect();
    (ar.map(|it| it.item).cut(), data)
}

/// Makes two bursts of a read that crosses a page. Latency 1, a burst a cycle.
#[named]
fn split(window: Window, reads: Stream<MemoryReadSig>) -> Stream<BurstSig> {
    let measured = reads.skid().map(|read| {
        let length = (read.words - 1).bits(..PAGE_BITS);
        let end = read.address.bits(..PAGE_BITS).widen(PAGE_BITS + 1) + length.widen(PAGE_BITS + 1);
        let next_page = concat([uint(PAGE_BITS, 0), read.address.bits(PAGE_BITS..) + 1]);
        (read.address, length, end, next_page)
    });
    let measured = measured.stage();
    let (address, length, end, next_page) = measured.payload;
    let crosses = end.top_bit();
    let (bursts, is_second, ends_access) = measured.twice_if(crosses);
    let first_length = crosses.select(!address.bits(..PAGE_BITS), length);
    bursts.with(BurstSig {
        address: window.locate(is_second.select(next_page, address)),
        length: is_second.select(end.bits(..PAGE_BITS), first_length),
        ends_access,
    })
}

/// Lets a burst pass only if the buffer, from which `taken` removes a word, will hold it.
/// Latency 1, full rate.
#[named]
fn reserve(bursts: Stream<BurstSig>, taken: Bool) -> Stream<BurstSig> {
    let (reserved, has_room) = (counter(BUFFER_WORDS + 1), reg(false));
    let passed = bursts.pass_when(has_room);
    let words = passed.payload.length.widen(reserved.width()) + 1;
    let added = reg(reserved.zeroed());
    added.set(passed.fire().select(words, 0));
    reserved.set((reserved + added).decrement_if(taken.delayed()));
    // A burst takes three cycles to count here.
    has_room.set(reserved.le(BUFFER_WORDS - 3 * MAX_ACCESS_WORDS));
    passed.stage()
}
