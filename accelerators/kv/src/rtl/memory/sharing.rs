//! Shares the one memory port among the cache's blocks.

use dpu_abi::memory::{MemoryReadSig, MemoryReplies, MemoryRequests};
use hdl_gen::packet::{Beat, Packets};
use hdl_gen::prelude::*;

use crate::rtl::turns::in_turns;

/// The accesses that may await their answer, each way.
const IN_FLIGHT: usize = 128;

type Reads = Stream<MemoryReadSig>;

/// Gives the replies of `N` users, the data of one more that only reads, and the function that makes
/// their accesses into the port's.
///
/// Data arrives in one line for all. So a user may hold its own up only for what needs no later read.
pub fn users<const N: usize>(
    port: MemoryReplies,
) -> ([MemoryReplies; N], Packets<Bool>, impl FnOnce([MemoryRequests; N], Reads) -> MemoryRequests)
{
    let data = Vec::from_iter((0..=N).map(|_| back_edge::<Stream<Beat<bool>>>()));
    let written = [(); N].map(|()| back_edge::<Stream<bool>>());
    let replies = std::array::from_fn(|user| MemoryReplies {
        data: data[user].stream(),
        written: written[user].stream(),
    });
    (replies, data[N].stream(), |accesses, more_reads| {
        let (mut reads, writes): (Vec<_>, _) =
            accesses.map(|it| (it.reads, it.writes)).into_iter().unzip();
        reads.push(more_reads);
        let (reads, answers) = kv_shared_reads(reads, port.data);
        data.into_iter().zip(answers).for_each(|(edge, answer)| edge.set(answer));
        let (writes, answers) = kv_shared_writes(writes, port.written);
        written.into_iter().zip(answers).for_each(|(edge, answer)| edge.set(answer));
        MemoryRequests { reads, writes }
    })
}

/// The users take turns. Latency 1 each way, full rate.
#[module]
fn kv_shared_reads(users: Vec<Reads>, data: Packets<Bool>) -> (Reads, Vec<Packets<Bool>>) {
    let (count, bits) = (users.len(), index_width(users.len()));
    let numbered =
        users.into_iter().zip(0..).map(|(reads, user)| reads.map(|read| (read, uint(bits, user))));
    let (reads, readers) = round_robin(numbered).skid().fork();
    let readers = readers.map(|(_, user)| user).queue(IN_FLIGHT);

    let failed = data.payload.head;
    let data = data.with_heads(readers).map_head(|user| (user, failed)).cut();
    let reader = data.payload.head.0;
    (reads.map(|(read, _)| read), data.map_head(|(_, failed)| failed).route(reader, count))
}

/// The users take turns. One that leaves its answers waiting holds up no other's. Full rate.
#[module]
fn kv_shared_writes(
    users: Vec<Packets<UInt>>,
    written: Stream<Bool>,
) -> (Packets<UInt>, Vec<Stream<Bool>>) {
    let (count, bits, has_room) = (users.len(), index_width(users.len()), back_edge::<bool>());
    let numbered = users
        .into_iter()
        .zip(0..)
        .map(|(writes, user)| writes.map_head(|head| (head, uint(bits, user))));
    let writes = in_turns(numbered.collect(), |beat| beat.last, has_room).stage();
    let (writes, writers) = writes.queue_granting(has_room, 8, 2).fork();
    let ends_write = writers.payload.last;
    let writers = writers.filter(ends_write).map(|beat| beat.head.1).queue(IN_FLIGHT);

    let written = written.join(writers).cut();
    let writer = written.payload.1;
    let written = written.map(|(failed, _)| failed).route(writer, count);
    (writes.map_head(|(head, _)| head), written.into_iter().map(|it| it.queue(IN_FLIGHT)).collect())
}
