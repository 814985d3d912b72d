//! The shared SRAM: words of one beat in UltraRAM, addressed by the byte.
//!
//! ```text
//! writes ─ wait until whole ─ take turns ─ align ─► words ─ align ─ queue ─► data
//! reads ── wait for room ──── take turns ─ step ──────┘
//! ```

mod align;
mod read;
mod write;

use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{SramRead, SramReplies, SramRequests};
use hdl_gen::packet::{self, BEAT_BYTES, Beat, OFFSET_BITS};
use hdl_gen::prelude::*;

use self::write::WordWrite;
use crate::sharing::{Addressed, AddressedSig, ForPort};

/// The most users that one arbiter chooses between in a cycle.
const FAN_IN: usize = 4;

/// Serves 1 to 32 `users`, which take turns by access. Also says whether it has been zeroed since
/// reset, which takes a cycle a word; accesses wait for that. Addresses wrap.
///
/// It writes a beat and reads a beat in every cycle, and an access that is not aligned may take one
/// cycle more. A read's data starts after 10 cycles, at the default size. User 0's write is `written` 2 cycles after its
/// end, and must have no gaps. Otherwise, whatever a user does, it holds up no other.
#[module]
pub fn shared_sram(sizes: &Sizes, users: Vec<SramRequests>) -> (Vec<SramReplies>, Bool) {
    let depth = sizes.sram_bytes as usize / BEAT_BYTES;
    let address_bits = index_width(depth) + OFFSET_BITS;
    let (ready, swept) = sweep(depth);

    let fetched = back_edge::<Flow<Addressed<Beat<()>>>>();
    let written = back_edge::<Flow<Addressed<()>>>();
    let (mut reads, mut writes, mut replies) = (Vec::new(), Vec::new(), Vec::new());
    for (index, user) in users.into_iter().enumerate() {
        let port = uint(5, index as u128);
        let (asked, data) = read::read_channel(user.reads, fetched.for_port(index));
        reads.push(asked.map(|item| AddressedSig { port, item }));
        let packets = user.writes.map_head(|address| address.bits(..address_bits));
        let packets = if index == 0 { packets } else { write::whole_packets(packets) };
        writes.push(packets.map_head(|item| AddressedSig { port, item }));
        replies.push(SramReplies { data, written: written.for_port(index).valid });
    }

    let writes = take_turns(writes, packet::merge).pass_when(ready);
    let (changes, done) = write::word_writer(writes);
    written.set(done);

    let zeros =
        WordWrite { index: swept, data: changes.payload.data.zeroed(), mask: u64::MAX.constant() };
    let changes = Flow::new(changes.valid | !ready, ready.select(changes.payload, zeros));
    let wanted = Flow::feedback_like(swept);
    let word = sram_words(depth, changes, wanted);

    let reads = take_turns(reads, round_robin).pass_when(ready);
    let (indices, beats) =
        read::word_reader(reads, index_width(depth), word, latency(wanted.valid, word));
    wanted.set(indices);
    fetched.set(beats);
    (replies, ready)
}

/// The memory itself. A read sees the changes of earlier cycles.
#[module]
fn sram_words(depth: usize, changes: Flow<WordWrite>, wanted: Flow<UInt>) -> UInt {
    let words = Ram::<[u8; BEAT_BYTES]>::ultra(depth);
    let WordWrite { index, data, mask } = changes.payload;
    words.write_bytes(changes.valid, index, data, mask);
    words.fetch(wanted.valid, wanted.payload)
}

/// Requests that can be given to [`shared_sram`] now, and a function that feeds them later.
#[track_caller]
pub fn sram_feedback() -> (SramRequests, impl FnOnce(SramRequests)) {
    let reads = back_edge::<Stream<SramRead>>();
    let writes = back_edge::<Stream<Beat<U<24>>>>();
    (SramRequests { reads: reads.stream(), writes: writes.stream() }, |requests: SramRequests| {
        reads.set(requests.reads);
        writes.set(requests.writes);
    })
}

/// Merges `users` through a tree of arbiters, of which the first user passes only the last.
#[named]
fn take_turns<T: Signal>(
    mut users: Vec<Stream<T>>,
    arbiter: fn(Vec<Stream<T>>) -> Stream<T>,
) -> Stream<T> {
    if users.len() > FAN_IN {
        let mut groups: [Vec<_>; FAN_IN - 1] = Default::default();
        for (index, user) in users.split_off(1).into_iter().enumerate() {
            groups[index % (FAN_IN - 1)].push(user);
        }
        users.extend(groups.map(|group| take_turns(group, arbiter).skid()));
    }
    arbiter(users)
}
