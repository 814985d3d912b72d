//! Reads a running node's debug registers.

use std::cmp::Reverse;
use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::counters::Counter;
use dpu_abi::debug::{self, AcceleratorLink, Found, Moment, NodeLink, QpRecord};
use dpu_abi::registers::{BUSY_SLOTS, FREE_PAGES, QpState, TIME};
use dpu_abi::sizes::{Mtu, Sizes, TICK_CYCLES};
use dpu_agent::{AgentError, identify};
use dpu_driver::{BusError, HostHalves, RegisterBus, Registers, in_window};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::regmap::{Command, Ro};
use hdl_gen::{Bundle, Variants};

const TICK: Duration = Duration::from_nanos(4 * TICK_CYCLES as u64);

/// What a node is doing. It goes on meanwhile, so the parts are of slightly different moments.
/// Ages count back from the first, and wrap after 73 minutes with the node's time base.
#[derive(Clone, Debug)]
pub struct Dump {
    pub sizes: Sizes,
    pub busy_slots: u32,
    /// The pages of the replay store that connections hold.
    pub held_pages: u32,
    pub stalled_links: Vec<NodeLink>,
    pub accelerators: Vec<AcceleratorState>,
    /// Those that are ready, have failed or hold work, by index.
    pub queue_pairs: Vec<QueuePairState>,
    /// The oldest first.
    pub requests: Vec<RequestState>,
    /// The counter that the first error since reset raised, and its age.
    pub first_error: Option<(Counter, Duration)>,
    /// The number of the first queue pair that failed since reset, why, and how long ago.
    pub first_failure: Option<(u32, QpState, Duration)>,
}

#[derive(Clone, Debug)]
pub struct AcceleratorState {
    pub name: String,
    /// For how long it has taken and given nothing.
    pub idle: Duration,
    /// The input that waits for it, rounded up to beats.
    pub inbox_bytes: usize,
    /// Its requests that, as it says, only wait.
    pub waiting: usize,
    pub stalled_links: Vec<AcceleratorLink>,
}

#[derive(Clone, Debug)]
pub struct QueuePairState {
    /// Its index.
    pub connection: u16,
    pub number: u32,
    pub peer: Ipv4Addr,
    pub state: QpState,
    pub mtu: Mtu,
    pub holds_work: bool,
    /// Of its own requests: the oldest PSN that is not complete, the first never sent, and the next
    /// to give out.
    pub oldest_psn: u32,
    pub unsent_psn: u32,
    pub next_psn: u32,
    /// The PSN that the peer's next request must have.
    pub expected_psn: u32,
    /// Since it last made progress.
    pub timeouts: u8,
    pub rnr_naks: u8,
    /// Whether it is waiting as an RNR NAK asked.
    pub awaits_receiver: bool,
    pub silence: Option<Silence>,
}

/// A run of time-outs.
#[derive(Clone, Copy, Debug)]
pub struct Silence {
    /// Of the first.
    pub age: Duration,
    /// The payload of the next packet that was due from the peer, and of the oldest sent to it.
    pub awaited_bytes: usize,
    pub sent_bytes: usize,
    /// Whether a datagram has come for the connection since.
    pub peer_was_heard: bool,
}

#[derive(Clone, Debug)]
pub struct RequestState {
    pub slot: u16,
    pub connection: u16,
    /// An index of [`Dump::accelerators`]; `None` for a malformed request.
    pub accelerator: Option<usize>,
    pub age: Duration,
    /// The handle of a bound queue pair, which is meant to last.
    pub is_standing: bool,
}

impl Dump {
    /// Reads the node on `bus`. It gives none of the agent's commands, and changes nothing.
    pub fn read(bus: &mut impl RegisterBus, host_halves: &HostHalves) -> Result<Self, AgentError> {
        let (sizes, names) = identify(bus)?;
        let start = bus.get(TIME)?;
        let (busy_slots, free_pages) = (bus.get(BUSY_SLOTS)?, bus.get(FREE_PAGES)?);
        let stalled_links = members(bus.get(debug::STALLED_LINKS)?);
        let activities = (0..names.len() as u32).map(|at| bus.get(debug::accelerator_activity(at)));
        let activities: Vec<_> = activities.collect::<Result<_, _>>()?;
        let requests = find_all(bus, debug::FIND_REQUEST, debug::FOUND_REQUEST)?;
        let waiting = (0..).zip(&names).map(|(index, name)| {
            let register = host_halves.of(name).and_then(|it| it.waiting);
            register.map_or(Ok(0), |it| bus.get(in_window(index, it)).map(|it| it.requests.into()))
        });
        let waiting: Vec<_> = waiting.collect::<Result<_, _>>()?;
        let queue_pairs = find_all(bus, debug::FIND_QUEUE_PAIR, debug::FOUND_QUEUE_PAIR)?;
        let (error, failure) = (bus.get(debug::FIRST_ERROR)?, bus.get(debug::FIRST_FAILURE)?);
        let clock = Readings { start, end: bus.get(TIME)? };

        let mut requests: Vec<_> = requests
            .into_iter()
            .map(|(slot, request)| RequestState {
                slot,
                connection: request.connection,
                accelerator: Some(request.accelerator.into()).filter(|&at| at < names.len()),
                age: clock.age(request.admitted_at),
                is_standing: request.is_standing,
            })
            .collect();
        requests.sort_by_key(|request| (request.is_standing, Reverse(request.age)));
        let accelerators = names.into_iter().zip(activities).zip(waiting);
        let accelerators = accelerators.map(|((name, it), waiting)| AcceleratorState {
            waiting,
            name,
            idle: clock.age(it.moved_at),
            inbox_bytes: it.inbox_beats.get() as usize * BEAT_BYTES,
            stalled_links: members(it.stalled_links.into()),
        });
        let failed = |age| (failure.number.get() as u32, failure.state, age);
        Ok(Self {
            sizes,
            busy_slots,
            held_pages: sizes.replay_pages.saturating_sub(free_pages),
            stalled_links,
            accelerators: accelerators.collect(),
            queue_pairs: queue_pairs.into_iter().map(|it| QueuePairState::of(it, clock)).collect(),
            requests,
            first_error: Counter::from_code(error.counter.into()).zip(clock.age_of(error.at)),
            first_failure: clock.age_of(failure.at).map(failed),
        })
    }
}

impl QueuePairState {
    fn of((connection, record): (u16, QpRecord), clock: Readings) -> Self {
        let QpRecord { progress, expected_psn, silence, heard } = record;
        let is_silent = progress.timeouts.get() > 0 || progress.state == QpState::RetriesExceeded;
        let since_silence = |time: u32| time.wrapping_sub(silence.time);
        Self {
            connection,
            number: progress.number.get() as u32,
            peer: progress.peer_ip.into(),
            state: progress.state,
            mtu: progress.mtu,
            holds_work: progress.holds_work,
            oldest_psn: progress.oldest_psn.get() as u32,
            unsent_psn: progress.unsent_psn.get() as u32,
            next_psn: progress.next_psn.get() as u32,
            expected_psn: expected_psn.get() as u32,
            timeouts: progress.timeouts.get() as u8,
            rnr_naks: progress.rnr_naks.get() as u8,
            awaits_receiver: progress.awaits_receiver,
            silence: is_silent.then(|| Silence {
                age: clock.age(silence.time),
                awaited_bytes: usize::from(silence.read_bytes).min(progress.mtu.bytes()),
                sent_bytes: silence.sent_bytes.into(),
                peer_was_heard: heard.has_happened
                    && since_silence(heard.time) <= since_silence(clock.end),
            }),
        }
    }
}

/// The time base before and after all else was read.
#[derive(Clone, Copy)]
struct Readings {
    start: u32,
    end: u32,
}

impl Readings {
    /// Counts back from the start, so that a slow reader makes nothing seem older than it is.
    fn age(self, time: u32) -> Duration {
        let is_recent = time.wrapping_sub(self.start) <= self.end.wrapping_sub(self.start);
        if is_recent { Duration::ZERO } else { TICK * self.start.wrapping_sub(time) }
    }

    fn age_of(self, moment: Moment) -> Option<Duration> {
        moment.has_happened.then(|| self.age(moment.time))
    }
}

/// Every record that `search` finds, with its index.
fn find_all<T: Bundle>(
    bus: &mut impl RegisterBus,
    search: Command<u16, Found>,
    record: Ro<T>,
) -> Result<Vec<(u16, T)>, AgentError> {
    let (mut records, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next
        && let Found { index, exists: true } = bus.command(search, from)?
    {
        if index < from {
            return Err(BusError::BadValue(search.offset).into());
        }
        records.push((index, bus.get(record)?));
        next = index.checked_add(1);
    }
    Ok(records)
}

/// The variants whose bits are set.
fn members<E: Variants>(bits: u32) -> Vec<E> {
    E::ALL.iter().copied().filter(|variant| bits >> variant.code() & 1 == 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_cross_the_wrap_and_ignore_the_time_spent_reading() {
        let clock = Readings { start: 5, end: 1000 };
        assert_eq!([5, 6, 1000].map(|time| clock.age(time)), [Duration::ZERO; 3]);
        assert_eq!([4, u32::MAX].map(|time| clock.age(time)), [TICK, TICK * 6]);
    }
}
