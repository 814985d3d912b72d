//! Runs a client's pipelined commands side by side, on one thread.
//!
//! A task is a future, so that a command of several steps reads as one. In each round every task runs
//! until it needs the nodes, and then all that they need goes to the pool at once.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use dpu_client_core::{Ack, CallError, Request};

use super::Gateway;
use super::stats::Count;
use super::task::{Reply, Scope, Task};
use super::words::Key;
use crate::client::{Calls, Item};
use crate::pool::is_outage;

/// The most tasks and keys of one batch. It bounds the memory for a client's replies.
const MAX_WEIGHT: usize = 256;

pub type Found = Result<Option<Item>, CallError>;
type Slot<T> = Rc<Cell<Option<T>>>;

/// A client's way to the pool.
#[derive(Clone)]
pub struct Cache {
    pub gateway: Arc<Gateway>,
    wanted: Rc<RefCell<Wanted>>,
}

#[derive(Default)]
struct Wanted {
    calls: (Vec<Request>, Vec<Slot<Ack>>),
    lookups: (Vec<Key>, Vec<Slot<Found>>),
}

/// Tasks whose order does not matter to their client: no key that one changes is another's.
#[derive(Default)]
pub struct Batch {
    tasks: Vec<Task>,
    /// Whether each is changed.
    keys: HashMap<Key, bool>,
    weight: usize,
}

impl Batch {
    pub fn has_room_for(&self, task: &Task) -> bool {
        let fits = |keys: &[Key]| self.weight + keys.len() < MAX_WEIGHT;
        match &task.scope {
            _ if self.tasks.is_empty() => true,
            Scope::Reads(keys) => {
                fits(keys) && keys.iter().all(|it| self.keys.get(it) != Some(&true))
            }
            Scope::Changes(keys) => fits(keys) && keys.iter().all(|it| !self.keys.contains_key(it)),
            Scope::Everything => false,
        }
    }

    pub fn push(&mut self, task: Task) {
        match &task.scope {
            Scope::Reads(keys) | Scope::Changes(keys) => {
                let is_changed = matches!(task.scope, Scope::Changes(_));
                self.keys.extend(keys.iter().map(|key| (key.clone(), is_changed)));
                self.weight += keys.len().max(1);
            }
            Scope::Everything => self.weight = MAX_WEIGHT,
        }
        self.tasks.push(task);
    }
}

impl Cache {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, wanted: Rc::default() }
    }

    /// The request joins the next round, whether or not this is awaited before.
    pub fn call(&self, request: Request) -> impl Future<Output = Ack> + use<> {
        expect(&mut self.wanted.borrow_mut().calls, request)
    }

    /// The same for a key to read. All of a round's go in the node's batches.
    pub fn look_up(&self, key: &Key) -> impl Future<Output = Found> + use<> {
        expect(&mut self.wanted.borrow_mut().lookups, key.clone())
    }

    /// Gives the replies, in the order of the tasks.
    pub fn run(&self, Batch { mut tasks, .. }: Batch) -> Reply {
        let (mut replies, mut context) =
            (vec![None; tasks.len()], Context::from_waker(Waker::noop()));
        loop {
            for (task, reply) in tasks.iter_mut().zip(&mut replies).filter(|it| it.1.is_none()) {
                if let Poll::Ready(ready) = task.work.as_mut().poll(&mut context) {
                    *reply = Some(ready);
                }
            }
            if replies.iter().all(Option::is_some) {
                return replies.into_iter().flatten().flatten().collect();
            }
            self.run_round();
        }
    }

    fn run_round(&self) {
        let (Wanted { calls, lookups }, pool) = (self.wanted.take(), &self.gateway.pool);
        let note = |error: Option<&CallError>| {
            if error.is_some_and(is_outage) {
                self.gateway.stats.add(Count::Outages);
            }
        };
        let keys = Vec::from_iter(lookups.0.iter().map(Key::as_ref));
        for (slot, found) in lookups.1.iter().zip(pool.fetch_each(&keys)) {
            note(found.as_ref().err());
            slot.set(Some(found));
        }
        for (slot, ack) in calls.1.iter().zip(pool.call_all(calls.0)) {
            note(ack.result.as_ref().err());
            slot.set(Some(ack));
        }
    }
}

fn expect<Q, A>(
    (questions, slots): &mut (Vec<Q>, Vec<Slot<A>>),
    question: Q,
) -> impl Future<Output = A> + use<Q, A> {
    questions.push(question);
    let slot = slots.push_mut(Slot::default()).clone();
    poll_fn(move |_| slot.take().map_or(Poll::Pending, Poll::Ready))
}
