//! Shares the one memory port among the cache's blocks.

use dpu_abi::memory::{MemoryReplies, MemoryRequests};
use hdl_gen::packet::{self, Beat};
use hdl_gen::prelude::*;

/// The accesses that may await their answer, each way.
const IN_FLIGHT: usize = 128;

/// Gives the replies of `N` users, and the function that makes their accesses into the port's.
///
/// Data arrives in one line for all. So a user may hold its own up only for what needs no later read.
pub fn users<const N: usize>(
    port: MemoryReplies,
) -> ([MemoryReplies; N], impl FnOnce([MemoryRequests; N]) -> MemoryRequests) {
    let edges = [(); N].map(|()| (back_edge::<Stream<Beat<bool>>>(), back_edge::<Stream<bool>>()));
    let replies = edges
        .each_ref()
        .map(|(data, written)| MemoryReplies { data: data.stream(), written: written.stream() });
    let share = |accesses: [MemoryRequests; N]| {
        let (merged, replies) = kv_sharing(accesses.into(), port);
        for ((data, written), reply) in edges.into_iter().zip(replies) {
            data.set(reply.data);
            written.set(reply.written);
        }
        merged
    };
    (replies, share)
}

/// The users take turns. Latency 2 each way, full rate.
#[module]
fn kv_sharing(
    users: Vec<MemoryRequests>,
    port: MemoryReplies,
) -> (MemoryRequests, Vec<MemoryReplies>) {
    let (count, mut reads, mut writes) = (users.len(), Vec::new(), Vec::new());
    for (index, user) in users.into_iter().enumerate() {
        let number = uint(index_width(count), index as u128);
        reads.push(user.reads.map(|read| (read, number)));
        writes.push(user.writes.map_head(|head| (head, number)));
    }
    let (reads, readers) = round_robin(reads).cut().fork();
    let (writes, writers) = packet::merge(writes).cut().fork();
    let ends_write = writers.payload.last;
    let readers = readers.map(|(_, user)| user).queue(IN_FLIGHT);
    let writers = writers.filter(ends_write).map(|beat| beat.head.1).queue(IN_FLIGHT);

    let failed = port.data.payload.head;
    let data = port.data.with_heads(readers).map_head(|user| (user, failed)).cut();
    let written = port.written.join(writers).cut();
    let (reader, writer) = (data.payload.head.0, written.payload.1);
    let data = data.map_head(|(_, failed)| failed).route(reader, count);
    let written = written.map(|(failed, _)| failed).route(writer, count);
    // The answer to a write may have to wait for its user, but never keeps another's from coming.
    let replies = data.into_iter().zip(written);
    let replies =
        replies.map(|(data, written)| MemoryReplies { data, written: written.queue(IN_FLIGHT) });
    let accesses = MemoryRequests {
        reads: reads.map(|(read, _)| read),
        writes: writes.map_head(|(head, _)| head),
    };
    (accesses, replies.collect())
}
