//! One direction of the 100 Gb/s link, and its faults.

use std::collections::VecDeque;
use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::SwitchConfig;
use crate::time::Picos;

/// The time of one byte at 100 Gb/s.
pub(super) const BYTE_TIME: Picos = Picos(80);
/// Shorter frames are padded with zeros.
const MIN_FRAME: usize = 60;
/// Preamble, FCS and inter-frame gap.
const FRAME_OVERHEAD: usize = 24;
/// The longest that a reordered frame is held back: three frames of the largest MTU.
const MAX_HOLD: Picos = Picos::from_nanos(1000);
const MAX_DELAY: Picos = Picos::from_nanos(1_000_000_000);

/// How long a frame of `length` bytes occupies the wire.
pub fn wire_time(length: usize) -> Picos {
    BYTE_TIME * wire_bytes(length)
}

/// What a frame of `length` bytes takes of a port's rate.
pub fn wire_bytes(length: usize) -> u64 {
    (length.max(MIN_FRAME) + FRAME_OVERHEAD) as u64
}

/// The link's delay and faults. Each chance is per frame, and holds in both directions.
#[derive(Clone, Copy, Debug)]
pub struct LinkConfig {
    /// The delay each way; 1 µs by default, and at most a second.
    pub delay: Picos,
    /// Decides which frames the faults strike.
    pub seed: u64,
    /// The chance that a frame vanishes.
    pub loss: f64,
    /// The chance that a frame is held back for up to 1 µs, while others pass it.
    pub reorder: f64,
    /// The chance that a frame arrives twice.
    pub duplicate: f64,
    /// The chance that one bit flips. The frame still arrives, as if damaged inside a switch.
    pub corrupt: f64,
    /// A time in which every frame is lost.
    pub outage: Option<Outage>,
    /// A switch between the clients and the link. Without one, they share the link losslessly.
    pub switch: Option<SwitchConfig>,
}

/// When the link is dead, in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    /// Counted from the first [`Network::schedule_outage`](super::Network::schedule_outage).
    pub start: Picos,
    pub length: Picos,
}

impl Default for LinkConfig {
    fn default() -> Self {
        let delay = Picos::from_nanos(1000);
        let [loss, reorder, duplicate, corrupt] = [0.0; 4];
        Self { delay, seed: 0, loss, reorder, duplicate, corrupt, outage: None, switch: None }
    }
}

/// Why a [`LinkConfig`] was refused.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    /// The named chance is not a probability.
    #[error("the {0} chance must be from 0 to 1, not {1}")]
    Chance(&'static str, f64),
    /// The delay is beyond the limit.
    #[error("the link delay must be at most {} ns", MAX_DELAY.as_nanos())]
    Delay,
    /// The switch's settings break the named rule.
    #[error("the switch's {0}")]
    Switch(&'static str),
}

impl LinkConfig {
    pub(super) fn check(&self) -> Result<(), LinkError> {
        let Self { delay, loss, reorder, duplicate, corrupt, .. } = *self;
        for (name, chance) in
            [("loss", loss), ("reorder", reorder), ("duplicate", duplicate), ("corrupt", corrupt)]
        {
            if !(0.0..=1.0).contains(&chance) {
                return Err(LinkError::Chance(name, chance));
            }
        }
        self.switch.as_ref().map_or(Ok(()), SwitchConfig::check)?;
        if delay > MAX_DELAY { Err(LinkError::Delay) } else { Ok(()) }
    }
}

/// Which way a frame travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From a client to the node.
    ToNode,
    /// From the node to a client.
    FromNode,
}

/// What a test's hook does with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Leaves it to the link's own faults.
    Pass,
    /// Loses it.
    Drop,
    /// Holds it back for this long, while others pass it.
    Delay(Picos),
    /// Delivers it, and a copy this much later.
    Duplicate(Picos),
}

/// What happened to the frames of one direction, by chance or through a hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinkCounters {
    /// Frames handed to the link.
    pub sent: u64,
    /// Frames that vanished.
    pub lost: u64,
    /// Frames that were held back.
    pub reordered: u64,
    /// Frames that were doubled.
    pub duplicated: u64,
    /// Frames in which the link flipped a bit.
    pub corrupted: u64,
}

/// One direction. A late frame or a copy takes a turn of its own on the wire, so that no fault
/// makes frames arrive faster than line rate.
pub(super) struct Link {
    config: LinkConfig,
    rng: ChaCha8Rng,
    pub counters: LinkCounters,
    free_at: Picos,
    /// The outage, once it has been scheduled.
    dead: Range<Picos>,
    /// Frames held back, sorted by the time of their release.
    held: VecDeque<(Picos, Vec<u8>)>,
    /// Frames under way, with the time when each has fully arrived.
    in_flight: VecDeque<(Picos, Vec<u8>)>,
}

impl Link {
    pub fn new(config: LinkConfig, direction: Direction) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(config.seed);
        rng.set_stream(direction as u64);
        Self {
            config,
            rng,
            counters: LinkCounters::default(),
            free_at: Picos::ZERO,
            dead: Picos::NEVER..Picos::NEVER,
            held: VecDeque::new(),
            in_flight: VecDeque::new(),
        }
    }

    /// Lets the outage, if there is one, count from `now`, unless it counts from earlier.
    pub fn schedule_outage(&mut self, now: Picos) {
        if let Some(Outage { start, length }) = self.config.outage.take() {
            self.dead = now + start..now + start + length;
        }
    }

    /// When the next frame can start, given whether the sender has one.
    pub fn next_start(&self, sender_waits: bool) -> Picos {
        match self.held.front() {
            _ if sender_waits => self.free_at,
            Some(&(release, _)) => release.max(self.free_at),
            None => Picos::NEVER,
        }
    }

    pub fn next_arrival(&self) -> Picos {
        self.in_flight.front().map_or(Picos::NEVER, |&(arrival, _)| arrival)
    }

    pub fn take_arrival(&mut self) -> Option<Vec<u8>> {
        self.in_flight.pop_front().map(|(_, frame)| frame)
    }

    /// Takes a held frame whose time has come.
    pub fn release(&mut self, now: Picos) -> Option<Vec<u8>> {
        self.held.pop_front_if(|(release, _)| *release <= now).map(|(_, frame)| frame)
    }

    /// Gives a new frame its turn on the wire, and returns it if it survives to be launched now.
    pub fn admit(&mut self, now: Picos, mut frame: Vec<u8>, fate: Fate) -> Option<Vec<u8>> {
        pad(&mut frame);
        self.counters.sent += 1;
        self.free_at = now + wire_time(frame.len());
        let fate = if self.dead.contains(&now) { Fate::Drop } else { fate };
        match if fate == Fate::Pass { self.draw_fate(&mut frame) } else { fate } {
            Fate::Pass => return Some(frame),
            Fate::Drop => self.counters.lost += 1,
            Fate::Delay(time) => {
                self.counters.reordered += 1;
                self.hold(frame, time);
            }
            Fate::Duplicate(time) => {
                self.counters.duplicated += 1;
                self.hold(frame.clone(), time);
                return Some(frame);
            }
        }
        None
    }

    /// Sends a frame on its way, and returns it with the time when its first bit arrives.
    pub fn launch(&mut self, now: Picos, frame: Vec<u8>) -> (Picos, &[u8]) {
        self.free_at = now + wire_time(frame.len());
        let (_, frame) = self.in_flight.push_back_mut((self.free_at + self.config.delay, frame));
        (now + self.config.delay, frame)
    }

    /// Gives its turn to a frame of `length` bytes that goes elsewhere, and tells when that arrives.
    pub fn pass_by(&mut self, now: Picos, length: usize) -> Picos {
        self.free_at = now + wire_time(length);
        self.free_at + self.config.delay
    }

    fn draw_fate(&mut self, frame: &mut [u8]) -> Fate {
        let LinkConfig { loss, reorder, duplicate, corrupt, .. } = self.config;
        let [loss, reorder, duplicate, corrupt] = [loss, reorder, duplicate, corrupt]
            .map(|chance| chance > 0.0 && self.rng.random_bool(chance));
        if loss {
            return Fate::Drop;
        }
        if corrupt {
            let bit = self.rng.random_range(0..frame.len() * 8);
            frame[bit / 8] ^= 1 << (bit % 8);
            self.counters.corrupted += 1;
        }
        if !reorder {
            return if duplicate { Fate::Duplicate(Picos::ZERO) } else { Fate::Pass };
        }
        let hold = Picos(self.rng.random_range(1..=MAX_HOLD.0));
        if duplicate { Fate::Duplicate(hold) } else { Fate::Delay(hold) }
    }

    fn hold(&mut self, frame: Vec<u8>, time: Picos) {
        let release = self.free_at + time;
        let place = self.held.partition_point(|&(other, _)| other <= release);
        self.held.insert(place, (release, frame));
    }
}

pub(super) fn pad(frame: &mut Vec<u8>) {
    frame.resize(frame.len().max(MIN_FRAME), 0);
}
