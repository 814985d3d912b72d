//! The agent's books: which queue pairs and slots are free.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use dpu_abi::mailbox::FIRST_LENT_QP;
use dpu_abi::sizes::Sizes;
use serde::{Deserialize, Serialize};

use super::AgentError;

const QP_NUMBERS: u32 = 1 << 24;
pub(super) const MULTICAST_QP: u32 = QP_NUMBERS - 1;

/// What one connection holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Lease {
    /// The index of the connection, and of its queue pair.
    pub connection: u16,
    pub qp_number: u32,
    pub slots: Range<u32>,
}

/// What no connection holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vacancy {
    pub queue_pairs: usize,
    pub slots: usize,
    /// Revoked connections whose queue pair and slots are not yet free.
    pub draining: usize,
}

pub(super) struct Pool {
    queue_pairs: u32,
    datagram_qp: u32,
    /// The latest number of each free queue pair. The one that has rested longest comes first.
    free_numbers: VecDeque<u32>,
    /// The end of each run of free slots, by its start. No two runs touch.
    free_slots: BTreeMap<u32, u32>,
}

impl Pool {
    pub fn new(sizes: &Sizes, datagram_qp: u32) -> Self {
        Self {
            queue_pairs: sizes.queue_pairs,
            datagram_qp,
            free_numbers: (0..sizes.queue_pairs).collect(),
            free_slots: BTreeMap::from([(0, sizes.slots)]),
        }
    }

    /// Takes a queue pair under a fresh number, and the first run of slots that fits.
    pub fn take(&mut self, credits: u32) -> Result<Lease, AgentError> {
        let (qp_number, slots) = (self.fresh_number()?, self.take_slots(credits)?);
        self.free_numbers.pop_front();
        Ok(Lease { connection: self.index_of(qp_number), qp_number, slots })
    }

    /// The next number of the queue pair that has rested longest.
    pub fn fresh_number(&self) -> Result<u32, AgentError> {
        let former = self.free_numbers.front().ok_or(AgentError::OutOfQueuePairs(self.queue_pairs));
        former.map(|&former| self.next_number(former))
    }

    /// Takes the queue pair that can have this number, and some slots or none.
    pub fn take_number(&mut self, qp_number: u32, slots: u32) -> Result<Lease, AgentError> {
        let connection = self.index_of(qp_number);
        let place = self.free_numbers.iter().position(|&it| self.index_of(it) == connection);
        let place = place.ok_or(AgentError::IndexGranted(qp_number))?;
        let slots = if slots == 0 { 0..0 } else { self.take_slots(slots)? };
        self.free_numbers.remove(place);
        Ok(Lease { connection, qp_number, slots })
    }

    /// Takes just what an earlier agent gave out.
    pub fn take_lease(&mut self, lease: &Lease) -> Result<(), AgentError> {
        let Range { start, end } = lease.slots;
        let is_in_place = self.take_number(lease.qp_number, 0)?.connection == lease.connection;
        let run = self.free_slots.range(..=start).next_back().map(|(&first, &last)| (first, last));
        match run.filter(|run| end <= run.1) {
            _ if is_in_place && lease.slots.is_empty() => {}
            Some((first, last)) if is_in_place => {
                self.free_slots.remove(&first);
                let rests = [(first, start), (end, last)].into_iter();
                self.free_slots.extend(rests.filter(|rest| rest.0 < rest.1));
            }
            _ => return Err(AgentError::IndexGranted(lease.qp_number)),
        }
        Ok(())
    }

    /// Takes the highest `N` free queue pairs whose indices run on from a multiple of `N`, under fresh numbers.
    pub fn take_run<const N: usize>(&mut self) -> Option<[Lease; N]> {
        let free: BTreeMap<usize, u32> =
            self.free_numbers.iter().map(|&it| (self.index_of(it).into(), it)).collect();
        let is_whole =
            |first: &usize| first.is_multiple_of(N) && free.range(*first..first + N).count() == N;
        let first = free.keys().rev().copied().find(is_whole)?;
        let numbers: [u32; N] =
            std::array::from_fn(|place| self.next_number(free[&(first + place)]));
        Some(numbers.map(|number| self.take_number(number, 0).expect("it is free")))
    }

    pub fn vacancy(&self) -> Vacancy {
        let slots = self.free_slots.iter().map(|(&start, &end)| (start..end).len()).sum();
        Vacancy { queue_pairs: self.free_numbers.len(), slots, draining: 0 }
    }

    /// Moves every free number on by some generations.
    pub fn skip_generations(&mut self, count: u32) {
        let step = count.wrapping_mul(self.queue_pairs) % QP_NUMBERS;
        self.free_numbers.iter_mut().for_each(|number| *number = (*number + step) % QP_NUMBERS);
    }

    pub fn index_of(&self, qp_number: u32) -> u16 {
        (qp_number % self.queue_pairs) as u16
    }

    /// Renumbers the gate's queue pair, whose number has just been taken. It keeps its low bits, so
    /// no other queue pair can have the new number.
    pub fn move_datagram_qp(&mut self) -> u32 {
        self.datagram_qp = self.next_number(self.datagram_qp);
        self.datagram_qp
    }

    pub fn give_back(&mut self, lease: Lease) {
        self.free_numbers.push_back(lease.qp_number);
        if lease.slots.is_empty() {
            return;
        }
        let Range { start, end } = lease.slots;
        let end = self.free_slots.remove(&end).unwrap_or(end);
        let before = self.free_slots.range(..start).next_back().filter(|run| *run.1 == start);
        self.free_slots.insert(before.map_or(start, |run| *run.0), end);
    }

    fn take_slots(&mut self, count: u32) -> Result<Range<u32>, AgentError> {
        let runs = || self.free_slots.iter().map(|(&start, &end)| start..end);
        let wanted = count as usize;
        let run = runs().find(|run| run.len() >= wanted).ok_or_else(|| {
            let longest = runs().map(|run| run.len()).max().unwrap_or(0);
            AgentError::OutOfSlots { wanted, longest }
        })?;
        let slots = run.start..run.start + count;
        self.free_slots.remove(&run.start);
        if slots.end < run.end {
            self.free_slots.insert(slots.end, run.end);
        }
        Ok(slots)
    }

    /// The next generation, in the bits above the index, that has no special meaning.
    fn next_number(&self, mut number: u32) -> u32 {
        loop {
            number = (number + self.queue_pairs) % QP_NUMBERS;
            if (2..FIRST_LENT_QP).contains(&number) && number != self.datagram_qp {
                return number;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(queue_pairs: u32, slots: u32) -> Pool {
        Pool::new(&Sizes { queue_pairs, slots, ..Sizes::DEFAULT }, 0x11)
    }

    #[test]
    fn numbers_keep_their_index_and_skip_the_special_ones() {
        let pool = pool(16, 1);
        assert_eq!(pool.next_number(0x02), 0x12);
        assert_eq!(pool.next_number(0x01), 0x21);
        assert_eq!(pool.next_number(0xff_fff0), 0x10);
        assert_eq!(pool.next_number(0xff_fff1), 0x21);
        assert_eq!(pool.next_number(0xff_ffef), 0x0f);
        assert_eq!(pool.next_number(0xff_fef2), 0x02);
    }

    #[test]
    fn freed_runs_of_slots_merge() {
        let mut pool = pool(8, 16);
        let [a, b, c, d] = [4, 4, 4, 4].map(|credits| pool.take(credits).unwrap());
        assert_eq!((a.slots.clone(), d.slots), (0..4, 12..16));
        pool.give_back(a);
        pool.give_back(c);
        assert_eq!(pool.take(5), Err(AgentError::OutOfSlots { wanted: 5, longest: 4 }));
        pool.give_back(b);
        assert_eq!(pool.take(12).unwrap().slots, 0..12);
        assert_eq!(pool.take(1), Err(AgentError::OutOfSlots { wanted: 1, longest: 0 }));
    }
}
