//! Groups of steps, in an order that keeps each read on its side of each write.

use std::collections::BTreeSet;

/// Disjoint sets of the numbers below a limit.
pub struct Sets(Vec<usize>);

impl Sets {
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    /// The member that stands for the set of `member`.
    pub fn leader(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Joins two sets under the leader of the first.
    pub fn join(&mut self, kept: usize, other: usize) {
        let (kept, other) = (self.leader(kept), self.leader(other));
        self.0[other] = kept;
    }

    /// Replaces each of `members` with its leader, and keeps each of those once.
    pub fn keep_leaders(&mut self, members: &mut Vec<usize>) {
        members.iter_mut().for_each(|it| *it = self.leader(*it));
        members.sort_unstable();
        members.dedup();
    }
}

/// A search for a path gives up after so many groups, which keeps merging linear in time.
const SEARCH_LIMIT: usize = 400;
const LATER: usize = 0;
const EARLIER: usize = 1;

/// A graph without cycles, whose nodes are sets of steps, each known by its leader.
pub struct Graph {
    pub sets: Sets,
    /// The groups that must run later than each, and those that must run earlier.
    neighbours: [Vec<Vec<usize>>; 2],
    position: Vec<usize>,
    /// The search that has last seen each group.
    seen_by: Vec<usize>,
    searches: usize,
}

impl Graph {
    /// Each of `orders` puts one step before another. Sets that need each other become one.
    pub fn new(sets: Sets, orders: &[(usize, usize)]) -> Self {
        let (position, seen_by) = (vec![0; sets.0.len()], vec![0; sets.0.len()]);
        let mut graph =
            Self { sets, neighbours: Default::default(), position, seen_by, searches: 0 };
        graph.connect(orders);
        graph.join_cycles();
        graph.connect(orders);
        graph
    }

    fn connect(&mut self, orders: &[(usize, usize)]) {
        self.neighbours = [LATER, EARLIER].map(|_| vec![Vec::new(); self.position.len()]);
        for &(first, second) in orders {
            let (first, second) = (self.sets.leader(first), self.sets.leader(second));
            self.neighbours[LATER][first].push(second);
            self.neighbours[EARLIER][second].push(first);
        }
        (0..self.position.len()).for_each(|group| self.tidy(group));
    }

    fn tidy(&mut self, group: usize) {
        for lists in &mut self.neighbours {
            self.sets.keep_leaders(&mut lists[group]);
            lists[group].retain(|&it| it != group);
        }
    }

    /// Kosaraju's algorithm.
    fn join_cycles(&mut self) {
        let count = self.position.len();
        let (mut finished, mut is_open) = (Vec::new(), vec![false; count]);
        let mut pending: Vec<_> = (0..count).map(|group| (group, false)).collect();
        while let Some((group, is_finished)) = pending.pop() {
            if is_finished {
                finished.push(group);
            } else if !std::mem::replace(&mut is_open[group], true) {
                pending.push((group, true));
                pending.extend(self.neighbours[LATER][group].iter().map(|&it| (it, false)));
            }
        }
        for first in finished.into_iter().rev() {
            let mut pending = vec![first];
            while let Some(group) = pending.pop() {
                if std::mem::take(&mut is_open[group]) {
                    self.sets.join(first, group);
                    pending.extend(&self.neighbours[EARLIER][group]);
                }
            }
        }
    }

    pub fn groups(&self) -> Vec<usize> {
        (0..self.position.len()).filter(|&it| self.sets.0[it] == it).collect()
    }

    /// Puts the groups in order, and returns it. As far as it may, it sweeps upwards through `rank`.
    pub fn sort(&mut self, rank: &[usize]) -> Vec<usize> {
        let groups = self.groups();
        groups.iter().for_each(|&group| self.tidy(group));
        let mut waits: Vec<_> = self.neighbours[EARLIER].iter().map(Vec::len).collect();
        let mut ready: BTreeSet<_> =
            groups.iter().filter(|&&it| waits[it] == 0).map(|&it| (rank[it], it)).collect();
        let (mut order, mut reached) = (Vec::new(), 0);
        while let Some(&next) = ready.range((reached, 0)..).next().or(ready.first()) {
            ready.remove(&next);
            let group;
            (reached, group) = next;
            self.position[group] = order.len();
            order.push(group);
            for &later in &self.neighbours[LATER][group] {
                waits[later] -= 1;
                if waits[later] == 0 {
                    ready.insert((rank[later], later));
                }
            }
        }
        assert_eq!(order.len(), groups.len(), "merging makes no cycle");
        order
    }

    /// Makes two sorted groups one, led by `kept`, unless a third has to run between them.
    /// The order is mended as Pearce and Kelly do it.
    pub fn merge(&mut self, kept: usize, other: usize) -> bool {
        let is_first = self.position[kept] < self.position[other];
        let (first, second) = if is_first { (kept, other) } else { (other, kept) };
        let Some(later) = self.between(first, second, LATER) else { return false };
        let Some(earlier) = self.between(second, first, EARLIER) else { return false };
        let moved = earlier.iter().chain([&first, &second]).chain(&later);
        let mut positions: Vec<_> = moved.clone().map(|&it| self.position[it]).collect();
        positions.sort_unstable();
        moved.zip(positions).for_each(|(&group, position)| self.position[group] = position);
        self.sets.join(kept, other);
        for lists in &mut self.neighbours {
            let taken = std::mem::take(&mut lists[other]);
            lists[kept].extend(taken);
        }
        self.tidy(kept);
        true
    }

    /// The groups between two that `from` leads to, in order. None if one of them leads to `to`.
    fn between(&mut self, from: usize, to: usize, direction: usize) -> Option<Vec<usize>> {
        self.searches += 1;
        let (one, other) = (self.position[from], self.position[to]);
        let window = one.min(other) + 1..one.max(other);
        let (mut found, mut pending) = (Vec::new(), vec![from]);
        while let Some(group) = pending.pop() {
            for &next in &self.neighbours[direction][group] {
                let next = self.sets.leader(next);
                if (next == to && group != from) || found.len() > SEARCH_LIMIT {
                    return None;
                }
                if window.contains(&self.position[next]) && self.seen_by[next] != self.searches {
                    self.seen_by[next] = self.searches;
                    found.push(next);
                    pending.push(next);
                }
            }
        }
        found.sort_unstable_by_key(|&it| self.position[it]);
        Some(found)
    }
}
