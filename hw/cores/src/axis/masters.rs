//! A core's AXI4 masters, from its pins to the node's clock.

use dpu_abi::memory::{INCREMENTING, MemoryReplies, MemoryRequests};
use dpu_abi::raap::Cause;
use hdl_gen::black_box::Instance;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;

use super::crossing::Crossing;
use crate::memory::{Buffered, Burst, Channels, Master, Replies, Slave, User, buffers, slave};

/// What a core's masters do wrong, as the node's clock sees it.
#[derive(Clone, Copy, Signal)]
pub(super) struct Trouble {
    /// It holds until the core's reset.
    pub failure: Flow<Enum<Cause>>,
    /// The bus waits for the core.
    pub owes_bus: Bool,
}

/// One master's signals, by their names in AXI4.
struct Lines<'a>(&'a Master, &'a Instance);

impl Lines<'_> {
    fn get(&self, signal: &str) -> Option<UInt> {
        self.0.ports.iter().find(|port| port.0 == signal).map(|port| self.1.port(&port.1))
    }

    /// An output in so many `bits`, or what AXI4 assumes of a master without it.
    fn or(&self, signal: &str, bits: usize, default: u128) -> UInt {
        self.get(signal).map_or(uint(bits, default), |it| it.resize(bits))
    }

    fn set(&self, signal: &str, value: impl Signal) {
        self.get(signal).into_iter().for_each(|port| port.set(value.pack().resize(port.width())));
    }

    /// The channel `name`, which the core feeds.
    fn take<T: Signal>(&self, name: &str, payload: T) -> Stream<T> {
        let channel = Stream::new(self.or(&format!("{name}valid"), 1, 0).any(), payload);
        self.set(&format!("{name}ready"), channel.ready);
        channel.cut()
    }

    fn give<T: Signal>(&self, name: &str, channel: Stream<T>) -> T {
        self.set(&format!("{name}valid"), channel.valid);
        channel.ready.set(self.or(&format!("{name}ready"), 1, 1).any());
        channel.payload
    }

    fn bursts(&self, name: &str) -> Stream<Burst> {
        let or = |signal: &str, bits, default| self.or(&format!("{name}{signal}"), bits, default);
        let burst = Burst {
            id: self.get(&format!("{name}id")).unwrap_or(uint(0, 0)),
            address: or("addr", 64, 0),
            length: or("len", 8, 0),
            size: or("size", 3, self.0.bus.data_bytes.ilog2().into()),
            kind: or("burst", 2, INCREMENTING.get()),
        };
        self.take(name, burst)
    }

    #[named]
    fn serve(&self, memory: MemoryReplies) -> (MemoryRequests, [Bool; 3]) {
        let bytes = self.0.bus.data_bytes;
        let (data, strobes) =
            (self.or("wdata", 8 * bytes, 0), self.or("wstrb", bytes, (1 << bytes) - 1));
        let w = self.take("w", (data, strobes, self.get("wlast").unwrap_or(uint(0, 0))));
        let channels = Channels { ar: self.bursts("ar"), aw: self.bursts("aw"), w };
        let Slave { r, b, requests, went_outside, broke_rule, is_owed } =
            slave(&self.0.bus, channels, memory);
        let (id, data, last) = self.give("r", r);
        self.set("rid", id);
        self.set("rdata", data);
        self.set("rlast", last);
        self.set("bid", self.give("b", b));
        (requests, [went_outside, broke_rule, is_owed])
    }
}

/// Serves each of the `masters` of `instance`, given the `replies` to it.
#[named]
pub(super) fn serve_masters(
    masters: &[Master],
    instance: &Instance,
    crossing: Crossing,
    replies: Vec<Replies>,
) -> (Vec<User>, Trouble) {
    let mut trouble = Trouble {
        failure: Flow::new(false.constant(), Cause::Unknown.constant()),
        owes_bus: false.constant(),
    };
    let mut users = Vec::new();
    for (master, replies) in masters.iter().zip(replies) {
        let (data, written) = (back_edge::<Stream<Beat<bool>>>(), back_edge::<Stream<bool>>());
        let far = MemoryReplies {
            data: crossing.inward(data.stream(), 16),
            written: crossing.inward(written.stream(), 4),
        };
        let (asked, [went_outside, broke_rule, is_owed]) =
            crossing.far.run(|| Lines(master, instance).serve(far));
        let asked = MemoryRequests {
            reads: crossing.outward(asked.reads, 4),
            writes: crossing.outward(asked.writes, 16),
        };
        let Buffered { user, replies, has_failed } = buffers(asked, replies, crossing.is_down);
        data.set(replies.data);
        written.set(replies.written);
        users.push(user);

        let causes = [
            (has_failed, Cause::MemoryError),
            (crossing.outward_alarm(broke_rule), Cause::BusRule),
            (crossing.outward_alarm(went_outside), Cause::OutsideWindow),
        ];
        for (holds, cause) in causes {
            trouble.failure = Flow::new(holds, cause.constant()).or(trouble.failure);
        }
        trouble.owes_bus = trouble.owes_bus | crossing.outward_level(is_owed);
    }
    (users, trouble)
}
