//! The memory port's writes.

use dpu_abi::memory::{MAX_ACCESS_WORDS, PartialWrite, PartialWriteSig};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::{BurstSig, MAX_BURSTS, PAGE_BITS, Window, has_failed};
use crate::sharing::{AddressedSig, ForPort, gather};

/// A word, a bit for each of its bytes that is written, and whether it ends its burst.
type Words = Stream<(UInt, UInt, Bool)>;

/// Takes the B channel as whether a burst failed. Gives the AW and W channels, and each user's
/// answers. A word a cycle.
#[module]
pub(super) fn memory_writes(
    windows: &[Window],
    writes: Vec<Packets<UInt>>,
    b: Stream<Bool>,
) -> (Stream<BurstSig>, Words, Vec<Stream<Bool>>) {
    let (mut words, mut bursts, mut answered) = (Vec::new(), Vec::new(), Vec::new());
    for (packets, &window) in writes.into_iter().zip(windows) {
        let (stored, whole) = store(window, packets);
        let is_answered = back_edge::<bool>();
        let has_credit = credits(MAX_BURSTS, whole.fire() & whole.payload.ends_access, is_answered);
        words.push(stored);
        bursts.push(whole.pass_when(has_credit));
        answered.push(is_answered);
    }
    let (aw, owners) = gather(bursts).fork();
    let (senders, owners) = owners.fork();
    let w = in_order(words, senders.map(|it| it.port).queue(4));

    let owners = owners.map(|it| (it.port, it.item.ends_access)).queue(MAX_BURSTS);
    let replies = b.join(owners).into_flow().stage();
    let replies = replies.map(|(failed, (port, ends))| AddressedSig { port, item: (failed, ends) });
    let answer = |(user, is_answered): (usize, Bool)| {
        let own = replies.for_port(user);
        let (failed, ends_access) = own.payload;
        let failed = has_failed(own.valid, failed, ends_access);
        let written = own.filter(ends_access).map(|_| failed).queue(MAX_BURSTS);
        is_answered.set(written.fire());
        written
    };
    let written = answered.into_iter().enumerate().map(answer).collect();
    (aw.map(|it| it.item).cut(), w.cut(), written)
}

/// Cuts packets at the ends of pages, and offers a burst once its last word is here. Full rate.
#[named]
fn store(window: Window, packets: Packets<UInt>) -> (Words, Stream<BurstSig>) {
    let packets = packets.cut();
    let head = packets.payload.head;
    let is_partial = head.width() == PartialWrite::WIDTH;
    let PartialWriteSig { address: first, bytes } = match is_partial {
        true => PartialWrite::unpack(head),
        false => PartialWriteSig { address: head, bytes: uint(0, 0) },
    };
    let (next, count) = (reg_like(first), reg(uint(PAGE_BITS, 0)));
    let address = packets.is_first().select(first, next);
    let ends_burst = packets.payload.last | address.bits(..PAGE_BITS).all();
    when(packets.fire(), || {
        next.set(address + 1);
        count.set(ends_burst.select(0, count + 1));
    });
    let placed =
        packets.map(|beat| ((beat.data, bytes), ends_burst, address, count, beat.last)).stage();

    let ((data, bytes), ends_burst, address, length, ends_access) = placed.payload;
    let start = concat([address.bits(..PAGE_BITS) - length, address.bits(PAGE_BITS..)]);
    let burst = BurstSig { address: window.locate(start), length, ends_access };
    let (words, ends) = placed.fork();
    let words = words.with((data, bytes, ends_burst)).queue(2 * MAX_ACCESS_WORDS);
    let words = words
        .map(|(data, bytes, ends)| (data, if is_partial { bytes } else { !u64::zeros() }, ends));
    (words, ends.filter(ends_burst).with(burst).queue(MAX_BURSTS))
}

/// One burst from each user that `senders` names. Latency 0, full rate.
#[named]
fn in_order(users: Vec<Words>, senders: Stream<UInt>) -> Words {
    let offers: Vec<_> = users.iter().map(|user| (user.valid, user.payload)).collect();
    let (is_offered, (data, bytes, ends_burst)) = senders.payload.choose(&offers);
    let words = Stream::new(senders.valid & is_offered, (data, bytes, ends_burst));
    for (index, user) in users.into_iter().enumerate() {
        user.ready.set(senders.valid & senders.payload.eq(index) & words.ready);
    }
    senders.ready.set(words.fire() & ends_burst);
    words
}
