//! Drives and watches streams and flows.

use std::collections::VecDeque;

use hdl_gen::Bundle;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::io::Channel;
use crate::pins::{Pins, port};
use crate::verilator::{Model, PortId};
use crate::{Bench, Result, Sink, Source};

/// The test's end of a stream or a flow.
pub(crate) struct End {
    pub channel: Channel,
    valid: PortId,
    ready: Option<PortId>,
    payload: Pins,
    /// The chance, in each cycle, that this end holds the stream up.
    stall: f64,
}

impl End {
    fn new(model: &Model, channel: Channel) -> Self {
        Self {
            valid: port(model, &format!("{}_valid", channel.name)),
            ready: channel.has_ready.then(|| port(model, &format!("{}_ready", channel.name))),
            payload: Pins::new(model, &channel.payload),
            stall: 0.0,
            channel,
        }
    }

    fn is_valid(&self, model: &Model) -> bool {
        model.get_u64(self.valid) == 1
    }

    fn is_ready(&self, model: &Model) -> bool {
        self.ready.is_none_or(|ready| model.get_u64(ready) == 1)
    }

    fn stalls(&self, random: &mut ChaCha8Rng) -> bool {
        self.stall > 0.0 && random.random::<f64>() < self.stall
    }
}

pub(crate) struct Driver {
    pub end: End,
    queue: VecDeque<Vec<u8>>,
    is_offering: bool,
}

impl Driver {
    pub fn new(model: &Model, channel: Channel) -> Self {
        Self { end: End::new(model, channel), queue: VecDeque::new(), is_offering: false }
    }

    pub fn reset(&mut self, model: &mut Model) {
        self.queue.clear();
        self.is_offering = false;
        model.set_u64(self.end.valid, 0);
    }

    pub fn drive(&mut self, model: &mut Model, random: &mut ChaCha8Rng) {
        if self.is_offering {
            return;
        }
        if let Some(next) = self.queue.front().filter(|_| !self.end.stalls(random)) {
            self.end.payload.write(model, next);
            self.is_offering = true;
        } else if self.end.is_valid(model) {
            // A design must not count on a payload staying once it has passed.
            let mut noise = vec![0; self.end.payload.bytes(model)];
            random.fill(&mut noise[..]);
            self.end.payload.write(model, &noise);
        }
        model.set_u64(self.end.valid, self.is_offering.into());
    }

    pub fn sample(&mut self, model: &Model) {
        if self.is_offering && self.end.is_ready(model) {
            self.queue.pop_front();
            self.is_offering = false;
        }
    }
}

pub(crate) struct Monitor {
    pub end: End,
    /// Each payload, after the cycle in which it passed.
    pub queue: VecDeque<(u64, Vec<u8>)>,
    waiting: Option<Vec<u8>>,
}

impl Monitor {
    pub fn new(model: &Model, channel: Channel) -> Self {
        Self { end: End::new(model, channel), queue: VecDeque::new(), waiting: None }
    }

    pub fn reset(&mut self) {
        self.queue.clear();
        self.waiting = None;
    }

    pub fn drive(&self, model: &mut Model, random: &mut ChaCha8Rng) {
        if let Some(ready) = self.end.ready {
            model.set_u64(ready, (!self.end.stalls(random)).into());
        }
    }

    /// Takes a payload that passes, or says how the design broke the contract.
    pub fn sample(&mut self, model: &Model, cycle: u64) -> std::result::Result<(), String> {
        let offered = self.end.is_valid(model).then(|| self.end.payload.read(model));
        let breach = match (self.waiting.take(), offered) {
            (None, None) => return Ok(()),
            (Some(_), None) => "withdrew a payload before it was taken",
            (Some(before), Some(now)) if before != now => "changed a payload before it was taken",
            (_, Some(now)) if !(self.end.channel.is_value)(&now) => "carries an unknown enum code",
            (_, Some(now)) => {
                if self.end.is_ready(model) {
                    self.queue.push_back((cycle, now));
                } else {
                    self.waiting = Some(now);
                }
                return Ok(());
            }
        };
        Err(format!("`{}` {breach}", self.end.channel.name))
    }
}

pub(crate) fn decode<T: Bundle>(bytes: &[u8]) -> T {
    T::from_bytes(bytes).expect("a payload is checked as it arrives")
}

/// Streams and flows.
impl Bench {
    /// Queues `payload`. No time passes.
    pub fn send<T: Bundle>(&mut self, source: Source<T>, payload: T) {
        self.drivers[source.0].queue.push_back(payload.to_bytes());
    }

    /// Queues each of `payloads`. No time passes.
    pub fn send_all<T: Bundle>(
        &mut self,
        source: Source<T>,
        payloads: impl IntoIterator<Item = T>,
    ) {
        payloads.into_iter().for_each(|payload| self.send(source, payload));
    }

    /// How many queued payloads the design has yet to take.
    pub fn unsent<T>(&self, source: Source<T>) -> usize {
        self.drivers[source.0].queue.len()
    }

    /// Runs until the design has taken all that is queued, for at most `limit` cycles.
    #[track_caller]
    pub fn flush<T: Bundle>(&mut self, source: Source<T>, limit: u64) -> Result {
        self.wait(
            limit,
            |bench| bench.unsent(source) == 0,
            |bench| {
                let name = &bench.drivers[source.0].end.channel.name;
                format!("`{name}` to be taken; {} payloads are left", bench.unsent(source))
            },
        )
    }

    /// How many payloads have arrived and wait to be collected.
    pub fn received<T>(&self, sink: Sink<T>) -> usize {
        self.monitors[sink.0].queue.len()
    }

    /// Runs until `count` payloads have arrived, for at most `limit` cycles, and collects them.
    #[track_caller]
    pub fn receive<T: Bundle>(
        &mut self,
        sink: Sink<T>,
        count: usize,
        limit: u64,
    ) -> Result<Vec<T>> {
        self.wait(
            limit,
            |bench| bench.received(sink) >= count,
            |bench| {
                let name = &bench.monitors[sink.0].end.channel.name;
                format!("{count} payloads from `{name}`; {} came", bench.received(sink))
            },
        )?;
        Ok(self.monitors[sink.0].queue.drain(..count).map(|(_, bytes)| decode(&bytes)).collect())
    }

    /// As [`Bench::receive`], for one payload.
    #[track_caller]
    pub fn receive_one<T: Bundle>(&mut self, sink: Sink<T>, limit: u64) -> Result<T> {
        Ok(self.receive(sink, 1, limit)?[0])
    }

    /// Collects all that has arrived. No time passes.
    pub fn take<T: Bundle>(&mut self, sink: Sink<T>) -> Vec<T> {
        self.take_timed(sink).into_iter().map(|(_, payload)| payload).collect()
    }

    /// As [`Bench::take`], with the cycle of the sink's own clock in which each payload passed.
    pub fn take_timed<T: Bundle>(&mut self, sink: Sink<T>) -> Vec<(u64, T)> {
        let arrived = self.monitors[sink.0].queue.drain(..);
        arrived.map(|(cycle, bytes)| (cycle, decode(&bytes))).collect()
    }

    /// Makes `source` wait before a payload, with a `chance` from 0 to 1 in each cycle.
    pub fn set_idle<T>(&mut self, source: Source<T>, chance: f64) {
        self.drivers[source.0].end.stall = chance;
    }

    /// Makes `sink` refuse payloads, with a `chance` from 0 to 1 in each cycle. A flow's cannot.
    pub fn set_backpressure<T>(&mut self, sink: Sink<T>, chance: f64) {
        self.monitors[sink.0].end.stall = chance;
    }

    /// Sets the idle chance of every source, and the back-pressure of every sink.
    pub fn stall_all(&mut self, chance: f64) {
        self.drivers.iter_mut().for_each(|driver| driver.end.stall = chance);
        self.monitors.iter_mut().for_each(|monitor| monitor.end.stall = chance);
    }
}
