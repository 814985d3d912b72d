//! Keeps every pool from reading what any pool has failed to replace.
//!
//! A node that misses a change may only be out of reach, and come back with the old value. The process
//! that knows may have ended by then. So it leaves a *mark* for that node on its *witnesses*, which are a
//! few of the other nodes. Before a pool uses a node it looks for marks. If it finds one it flushes the
//! node, and then removes the mark, unless that has been renewed meanwhile.
//!
//! A look that finds nothing holds for a [`LEASE`]. So a failed change returns only once its mark is
//! that old, by when no pool still goes by a look from before it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use dpu_client_core::connection::pool::{Link, Members, Posted};
use dpu_client_core::{Ack, CallError, Request, Status};

use crate::abi::Operation;
use crate::client::{self, Item};

const LEASE: Duration = Duration::from_millis(100);
const WITNESSES: usize = 3;
/// A witness that takes longer is passed over until it answers, so that it holds up no other's keys.
const PATIENCE: Duration = Duration::from_millis(250);
/// What a mark has left of this tells its age, by its witness's clock.
const MARK_LIFETIME: Duration = Duration::from_secs(10 * 365 * 86_400);

pub(super) struct Coherence(Vec<Standing>);

/// What this pool knows of one node.
#[derive(Default)]
struct Standing {
    /// How many times this pool has failed to change it.
    failures: AtomicU64,
    /// How many times this pool has flushed it for fear of old values.
    flushes: AtomicU64,
    /// When this pool last touched its marks during an outage.
    touched_at: Mutex<Option<Instant>>,
    /// Held while the node is looked into.
    trust: Mutex<Option<Trust>>,
    /// The question that it has yet to answer as a witness.
    unanswered: Mutex<Option<Posted>>,
}

#[derive(Clone, Copy)]
struct Trust {
    /// Those of the connection, and of the node's standing, that it was given for.
    attempt: u64,
    failures: u64,
    /// It covers the calls that began up to then.
    until: Instant,
}

/// A witness's answer: the mark as the request has left it, if there is one.
type Testimony = (usize, Result<Option<Item>, CallError>);

impl Coherence {
    pub fn new(nodes: usize) -> Self {
        Self((0..nodes).map(|_| Standing::default()).collect())
    }

    /// The connection to a node, once that holds nothing which was replaced before `called_at`.
    pub fn admit(
        &self,
        nodes: &Members,
        node: usize,
        called_at: Instant,
    ) -> Result<Arc<Link>, CallError> {
        let link = nodes.link(node).inspect_err(|_| self.keep_from_eviction(nodes, node));
        let link = link.map_err(CallError::NotSent)?;
        let (mut trust, attempt) = (lock(&self.0[node].trust), link.attempt);
        let failures = self.0[node].failures.load(Ordering::SeqCst);
        let has_missed = failures != trust.map_or(0, |it| it.failures);
        let has_returned = attempt != trust.map_or(0, |it| it.attempt);
        if !has_missed && !has_returned && trust.is_some_and(|it| called_at <= it.until) {
            return Ok(link);
        }

        let (looked_at, key) = (Instant::now(), mark_of(nodes, node));
        let answers = self.touch_marks(nodes, node);
        let marks = answers.iter().filter_map(|(witness, answer)| {
            Some((*witness, answer.as_ref().ok()?.as_ref()?.version))
        });
        let marks = Vec::from_iter(marks);
        // If nobody can say whether a node missed anything while it was away, it may have.
        let is_unvouched = has_returned && answers.iter().all(|it| it.1.is_err());
        if has_missed || is_unvouched || !marks.is_empty() {
            flush(nodes, node, &link, client::flush()).result.map_err(|error| match error {
                CallError::OutcomeUnknown(cause) => CallError::NotSent(cause),
                other => other,
            })?;
            self.0[node].flushes.fetch_add(1, Ordering::SeqCst);
        }
        let remove =
            |(witness, version)| (witness, client::if_version(client::delete(&key), version));
        let count = marks.len();
        let removals = self.ask(nodes, marks.into_iter().map(remove).collect());
        // While a mark stands, whoever renews it does not wait, and so each call needs its own flush.
        let is_clear = removals.iter().filter(|it| it.1.is_ok()).count() == count;
        let until = looked_at + if is_clear { LEASE } else { Duration::ZERO };
        *trust = Some(Trust { attempt, failures, until });
        Ok(link)
    }

    /// Sees to it that no pool uses what these nodes hold now, each of which has `missed` a change.
    pub fn discredit(&self, nodes: &Members, missed: &BTreeSet<usize>) {
        let mut youngest = LEASE;
        for &node in missed {
            self.0[node].failures.fetch_add(1, Ordering::SeqCst);
            // Counting gives a mark a new version, and leaves its lifetime running.
            let key = mark_of(nodes, node);
            let renew = |witness| (witness, client::count(Operation::Increment, &key, 1));
            let mut unmarked = Vec::new();
            for (witness, answer) in
                self.ask(nodes, witnesses_of(nodes, node).into_iter().map(renew).collect())
            {
                match answer {
                    Ok(Some(mark)) => youngest = youngest.min(age_of(&mark)),
                    Ok(None) => unmarked.push(witness),
                    Err(_) => {}
                }
            }
            let add = |witness| (witness, new_mark(&key));
            if !unmarked.is_empty() {
                self.ask(nodes, unmarked.into_iter().map(add).collect());
                youngest = Duration::ZERO;
            }
        }
        thread::sleep(LEASE - youngest);
    }

    pub fn flushes(&self, node: usize) -> u64 {
        self.0[node].flushes.load(Ordering::SeqCst)
    }

    /// A witness evicts what nobody uses, and nobody looks into a node that is down.
    fn keep_from_eviction(&self, nodes: &Members, node: usize) {
        let mut touched_at = lock(&self.0[node].touched_at);
        if touched_at.is_none_or(|it| it.elapsed() >= LEASE) {
            *touched_at = Some(Instant::now());
            drop(touched_at);
            self.touch_marks(nodes, node);
        }
    }

    fn touch_marks(&self, nodes: &Members, node: usize) -> Vec<Testimony> {
        let key = mark_of(nodes, node);
        let touches = witnesses_of(nodes, node).into_iter().map(|it| (it, client::touch(&key)));
        self.ask(nodes, touches.collect())
    }

    /// Gives the answers of those witnesses that are up, and answer in time.
    fn ask(&self, nodes: &Members, questions: Vec<(usize, Request)>) -> Vec<Testimony> {
        let posted = questions.into_iter().filter_map(|(witness, request)| {
            let mut unanswered = lock(&self.0[witness].unanswered);
            unanswered.take_if(|it| it.wait(Duration::ZERO).is_some());
            let link = nodes.link(witness).ok().filter(|_| unanswered.is_none())?;
            drop(unanswered);
            let room = vec![0; Item::RECORD_BYTES + crate::abi::DIGITS];
            Some((witness, link.post(client::with_record(request).output(room))))
        });
        let answers = Vec::from_iter(posted).into_iter().filter_map(|(witness, posted)| {
            let Some(ack) = posted.wait(PATIENCE) else {
                *lock(&self.0[witness].unanswered) = Some(posted);
                return None;
            };
            let output = ack.output.as_deref().unwrap_or_default();
            let answer = match ack.result {
                Err(CallError::Status(Status::NotFound)) => Ok(None),
                result => result.map(|length| Item::decode(&output[..length]).next().flatten()),
            };
            Some((witness, answer))
        });
        answers.collect()
    }
}

/// Makes `request`, which flushes a node, and puts back the marks that the node holds for others.
pub(super) fn flush(nodes: &Members, node: usize, link: &Arc<Link>, request: Request) -> Ack {
    let wards = (0..nodes.count()).filter(|&it| witnesses_of(nodes, it).contains(&node));
    let mut keys = Vec::from_iter(wards.map(|ward| mark_of(nodes, ward)));
    // A mark too many costs a flush, and one too few an old value.
    keys.retain(|key| {
        let outcome = link.post(client::touch(key)).finish().result;
        !matches!(outcome, Err(CallError::Status(Status::NotFound)))
    });
    let flushing = link.post(request);
    let marking = Vec::from_iter(keys.iter().map(|key| link.post(new_mark(key))));
    let ack = flushing.finish();
    marking.into_iter().for_each(|it| drop(it.finish()));
    ack
}

fn new_mark(key: &str) -> Request {
    client::with_lifetime(client::store(Operation::Add, key, b"0".to_vec()), Some(MARK_LIFETIME))
}

fn witnesses_of(nodes: &Members, node: usize) -> Vec<usize> {
    nodes.neighbours_of(node).into_iter().take(WITNESSES).collect()
}

/// It starts with a space, as no key of memcached's does.
fn mark_of(nodes: &Members, node: usize) -> String {
    format!(" missed by {:016x}", nodes.name_of(node))
}

fn age_of(mark: &Item) -> Duration {
    MARK_LIFETIME.saturating_sub(mark.lifetime.unwrap_or(MARK_LIFETIME))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
