//! Decides whether a history of a cache is linearizable.
//!
//! It is the search of Wing and Gong, with Lowe's memory of the states that have been tried. Keys
//! are independent, so each is checked alone.

use std::collections::{BTreeMap, HashSet};

/// Names a value. Every store of a history has its own, and no count reaches another's.
pub type Value = usize;

/// Counters are stored as multiples of this, so a value tells which store it has come of.
pub const LINEAGE: Value = 1_000_000;

/// What was asked, and answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Get(Option<Value>),
    Set(Value),
    Delete {
        was_there: bool,
    },
    Add {
        value: Value,
        is_stored: bool,
    },
    /// An increment by one, and the sum.
    Count(Option<Value>),
    /// A compare-and-swap for the version that had the value `expected`. `found` is `None` after a
    /// miss, and otherwise whether it has swapped.
    Swap {
        expected: Value,
        value: Value,
        found: Option<bool>,
    },
    /// The lifetime of the counter that was stored as this ends.
    Expiry(Value),
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub key: usize,
    pub event: Event,
    pub called: u64,
    pub returned: u64,
}

/// Whether a key may vanish at any moment. It never comes back by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Eviction {
    Allowed,
    Forbidden,
}

/// The operations of a key for which no order exists, if there is such a key. All start absent.
pub fn violation(history: &[Operation], eviction: Eviction) -> Option<Vec<Operation>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for &operation in history {
        by_key.entry(operation.key).or_default().push(operation);
    }
    by_key.into_values().find_map(|mut operations| {
        operations.sort_by_key(|operation| operation.called);
        (!has_order(&operations, eviction)).then_some(operations)
    })
}

/// The specification: what a key holds after `event`, unless that cannot happen now. An eviction is
/// put off until it is seen, which rules no history out.
fn apply(held: Option<Value>, event: Event, eviction: Eviction) -> Option<Option<Value>> {
    match event {
        Event::Set(value) => Some(Some(value)),
        Event::Get(Some(value)) => (held == Some(value)).then_some(held),
        Event::Delete { was_there: true } => held.map(|_| None),
        Event::Add { is_stored: false, .. } => held.map(Some),
        Event::Add { value, .. } => apply(held, Event::Get(None), eviction).map(|_| Some(value)),
        Event::Count(Some(sum)) => (held? + 1 == sum).then_some(Some(sum)),
        Event::Swap { expected, value, found: Some(true) } => {
            (held? == expected).then_some(Some(value))
        }
        Event::Swap { expected, found: Some(false), .. } => (held? != expected).then_some(held),
        Event::Expiry(stored) => Some(held.filter(|held| held / LINEAGE != stored / LINEAGE)),
        Event::Get(None)
        | Event::Delete { was_there: false }
        | Event::Count(None)
        | Event::Swap { .. } => (held.is_none() || eviction == Eviction::Allowed).then_some(None),
    }
}

/// A beginning of an order: all operations before `reached` but the `skipped` ones.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Prefix {
    reached: usize,
    skipped: Vec<usize>,
    held: Option<Value>,
}

impl Prefix {
    /// The operations that may come next: those called before any other that is left returned.
    fn candidates(&self, operations: &[Operation]) -> Vec<usize> {
        let left = self.skipped.iter().copied().chain(self.reached..operations.len());
        let mut first_return = u64::MAX;
        left.take_while(|&index| {
            first_return = first_return.min(operations[index].returned);
            operations[index].called <= first_return
        })
        .collect()
    }

    fn followed_by(&self, index: usize, held: Option<Value>) -> Self {
        let skipped = self.skipped.iter().copied().filter(|&other| other != index);
        let skipped = skipped.chain(self.reached..index).collect();
        Self { reached: self.reached.max(index + 1), skipped, held }
    }
}

/// `operations` are in the order of their calls.
fn has_order(operations: &[Operation], eviction: Eviction) -> bool {
    let (mut tried, mut stack) = (HashSet::new(), vec![Prefix::default()]);
    while let Some(prefix) = stack.pop() {
        let mut candidates = prefix.candidates(operations);
        if candidates.is_empty() {
            return true;
        }
        // An operation that only sees what the key holds loses nothing by going first.
        let sees = |&&index: &&usize| operations[index].event == Event::Get(prefix.held);
        if let Some(&reader) = candidates.iter().find(sees) {
            candidates = vec![reader];
        }
        for index in candidates.into_iter().rev() {
            let held = apply(prefix.held, operations[index].event, eviction);
            let next = held.map(|held| prefix.followed_by(index, held));
            stack.extend(next.filter(|next| tried.insert(next.clone())));
        }
    }
    false
}

mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::Event::{Add, Count, Delete, Expiry, Get, Set, Swap};
    use super::*;

    fn history(events: &[(u64, u64, Event)]) -> Vec<Operation> {
        let operation = |&(called, returned, event)| Operation { key: 0, event, called, returned };
        events.iter().map(operation).collect()
    }

    #[test]
    fn bad_histories_are_rejected() {
        let (one, two, deleted) = (Get(Some(1)), Get(Some(2)), Delete { was_there: true });
        let swap = |value| Swap { expected: 1, value, found: Some(true) };
        let add = |value| Add { value, is_stored: true };
        let bad: [(&str, &[_]); 12] = [
            ("a lost increment", &[(0, 1, Set(1)), (2, 5, Count(Some(2))), (3, 4, Count(Some(2)))]),
            ("an increment that ran twice", &[(0, 1, Set(1)), (2, 3, Count(Some(3)))]),
            ("two swaps of one version", &[(0, 1, Set(1)), (2, 5, swap(2)), (3, 4, swap(3))]),
            ("a value after its end", &[(0, 1, Set(1)), (2, 3, Expiry(1)), (4, 5, one)]),
            ("an add in vain", &[(0, 1, Add { value: 1, is_stored: false }), (2, 3, add(2))]),
            ("a stale value", &[(0, 1, Set(1)), (2, 3, Set(2)), (4, 5, one)]),
            ("a value from the future", &[(0, 1, one), (2, 3, Set(1))]),
            ("a value that nobody set", &[(0, 1, Set(1)), (2, 3, two)]),
            ("a deleted value", &[(0, 1, Set(1)), (2, 3, deleted), (4, 5, one)]),
            ("an evicted value", &[(0, 1, Set(1)), (2, 3, Get(None)), (4, 5, one)]),
            ("two deletions of one value", &[(0, 1, Set(1)), (2, 5, deleted), (3, 4, deleted)]),
            (
                "a SET that ran twice",
                &[(0, 9, Set(1)), (1, 2, one), (3, 4, Set(2)), (5, 6, two), (7, 8, one)],
            ),
        ];
        for (name, events) in bad {
            assert!(violation(&history(events), Eviction::Allowed).is_some(), "{name}");
        }
    }

    #[test]
    fn only_an_eviction_explains_a_miss_after_a_set() {
        let events = history(&[(0, 1, Set(1)), (2, 3, Get(None))]);
        assert!(violation(&events, Eviction::Allowed).is_none());
        assert!(violation(&events, Eviction::Forbidden).is_some());
    }

    /// Tries every order, and every place for an eviction.
    fn has_any_order(left: &[Operation], held: Option<Value>, eviction: Eviction) -> bool {
        let is_next = |it: &Operation| left.iter().all(|other| it.called <= other.returned);
        let goes_on = |(index, it): (usize, &Operation)| {
            let rest = [&left[..index], &left[index + 1..]].concat();
            let after = apply(held, it.event, Eviction::Forbidden).filter(|_| is_next(it));
            after.is_some_and(|held| has_any_order(&rest, held, eviction))
        };
        left.is_empty()
            || left.iter().enumerate().any(goes_on)
            || eviction == Eviction::Allowed
                && held.is_some()
                && has_any_order(left, None, eviction)
    }

    #[test]
    fn the_search_agrees_with_trying_every_order() {
        let (mut random, mut verdicts) = (ChaCha8Rng::seed_from_u64(0), [0; 2]);
        for eviction in [Eviction::Allowed, Eviction::Forbidden].repeat(1000) {
            let events = [0, 1, 2, 3, 4, 5].map(|index| {
                let (called, value) = (random.random_range(0..12), random.random_range(0..3));
                let event = match index {
                    0 | 1 => Set(index),
                    2 => Delete { was_there: random.random() },
                    _ => Get((value < 2).then_some(value)),
                };
                (called, called + random.random_range(0..8), event)
            });
            let events = history(&events);
            let expected = has_any_order(&events, None, eviction);
            assert_eq!(violation(&events, eviction).is_none(), expected, "{events:#?}");
            verdicts[usize::from(expected)] += 1;
        }
        assert!(verdicts.iter().all(|&count| count > 200), "{verdicts:?}");
    }
}
