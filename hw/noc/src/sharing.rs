//! How ports share one path without holding each other up.

use hdl_gen::prelude::*;

/// The most streams that one arbiter chooses between in a cycle.
const FAN_IN: usize = 4;

/// Something from a port, or for one.
#[derive(Bundle, Clone, Copy)]
pub struct Addressed<T> {
    pub port: U<5>,
    pub item: T,
}

/// Merges one stream from each port, and marks every item with the port that it came from.
pub fn gather<T: Signal>(ports: Vec<Stream<T>>) -> Stream<AddressedSig<T>> {
    let stamp = |(items, port): (Stream<T>, u128)| {
        items.map(|item| AddressedSig { port: uint(5, port), item })
    };
    take_turns(ports.into_iter().zip(0..).map(stamp).collect())
}

/// Merges the streams of those ports that have one, which may be none.
pub fn merge<B: Bundle>(ports: Vec<Stream<B::Sig>>) -> Stream<B::Sig> {
    if ports.is_empty() { Stream::new(false.constant(), B::zeros()) } else { take_turns(ports) }
}

/// How many of `events` held, some cycles ago. Each is counted once.
#[named]
pub fn tally(events: &[Bool]) -> UInt {
    let width = index_width(events.len() + 1);
    let sums = events.chunks(FAN_IN).map(|group| {
        let count = reg(uint(width, 0));
        count.set(group.iter().fold(count.zeroed(), |sum, it| sum.increment_if(it.delayed())));
        count
    });
    let add = |left: UInt, right: UInt| {
        let sum = reg(uint(width, 0));
        sum.set(left + right);
        sum
    };
    sums.reduce(add).unwrap_or_else(|| uint(1, 0))
}

/// A flow that all ports listen to.
pub trait ForPort<T> {
    /// The items that are for `port`.
    fn for_port(self, port: usize) -> Flow<T>;
}

impl<T: Signal> ForPort<T> for Flow<AddressedSig<T>> {
    fn for_port(self, port: usize) -> Flow<T> {
        self.filter(self.payload.port.eq(port)).map(|addressed| addressed.item)
    }
}

/// Merges any number of `inputs`, which take turns, through a tree of small arbiters. Latency 1 for
/// each level, full rate; `ready` is registered.
#[named]
fn take_turns<T: Signal>(mut inputs: Vec<Stream<T>>) -> Stream<T> {
    if inputs.len() > FAN_IN {
        let mut groups: [Vec<_>; FAN_IN] = Default::default();
        inputs.into_iter().enumerate().for_each(|(index, it)| groups[index % FAN_IN].push(it));
        let lead =
            |mut group: Vec<_>| if group.len() == 1 { group.remove(0) } else { take_turns(group) };
        inputs = groups.map(lead).into();
    }
    let shape = inputs[0].payload;
    let winner = arbiter(inputs.into_iter().map(|it| it.map(Signal::pack)).collect());
    winner.map(|bits| shape.with_bits(bits))
}

/// A module of its own, since synthesis lets each path of a module grow to the depth of its deepest,
/// and these go on into the ports.
#[module]
fn arbiter(inputs: Vec<Stream<UInt>>) -> Stream<UInt> {
    let winner = round_robin(inputs);
    winner.skid()
}
