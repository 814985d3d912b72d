//! One client under one lock, and how threads wait for it.
//!
//! Whoever calls drives the client, so a short request costs no system call and no switch of
//! threads. A thread in the background drives it while all callers sleep or are away.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::PendingCall;
use super::several::{Gathering, Several};
use crate::procedure::Division;
use crate::simulated::SimulatedNic;
use crate::transport::{Access, TransportError};
use crate::{Ack, Buffer, Client, ConnectionError, Request, RequestId, Transport, lock};

/// How long a caller polls before it sleeps. Waking it costs some tens of microseconds.
const SPIN: Duration = Duration::from_micros(100);
/// How often the background thread looks whether callers still attend to the client.
const TICK: Duration = Duration::from_millis(1);

/// The side of a [`Transport`] that needs no lock.
pub trait Device: Send + Sync {
    /// Registers all of `buffer`, for as long as it lives.
    fn keep_registered(&self, buffer: &mut Buffer, access: Access) -> Result<(), TransportError>;

    /// Makes the next completion end a wait.
    fn arm(&self) -> Result<(), TransportError>;

    /// Sleeps until that completion, a [`wake`](Self::wake) or the time-out. It may end early.
    fn wait(&self, timeout: Option<Duration>) -> Result<(), TransportError>;

    /// Ends the present wait, or else the next.
    fn wake(&self);

    /// Itself, if it is in a simulator, which then keeps the client's time.
    fn simulated(&self) -> Option<&SimulatedNic> {
        None
    }
}

/// The client of a connection.
pub type Shared = Client<dyn Transport + Send>;

/// The requests of a connection, and their acks. The facade documents its methods.
pub struct Queues {
    device: Arc<dyn Device>,
    /// The origin of the client's time, on a real NIC.
    started: Instant,
    state: Mutex<State>,
    /// Signalled when an ack has come.
    news: Condvar,
    /// Set if its node is the first of several.
    pub(super) several: OnceLock<Several>,
}

struct State {
    client: Shared,
    /// The completion queue of posted requests.
    acks: VecDeque<Ack>,
    /// How many posted requests' acks have not been taken.
    posted: usize,
    /// Those who wait for one request's ack.
    recipients: HashMap<RequestId, Recipient>,
    /// The divided requests, each by the id of this node's share.
    gatherings: HashMap<RequestId, Gathering>,
    sleepers: usize,
    /// Whether a caller has found no ack, and nothing has happened since.
    is_waiting: bool,
    /// Whether a caller has driven the client since the background thread last looked.
    is_attended: bool,
    /// Whether the background thread may sleep for longer than a tick.
    is_parked: bool,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
enum Recipient {
    Caller(Option<Ack>),
    Callback(Box<dyn FnOnce(Ack) + Send>),
}

impl Queues {
    pub(super) fn new(client: Shared, device: Arc<dyn Device>) -> Self {
        let state = State {
            client,
            acks: VecDeque::new(),
            posted: 0,
            recipients: HashMap::new(),
            gatherings: HashMap::new(),
            sleepers: 0,
            is_waiting: false,
            is_attended: false,
            is_parked: false,
        };
        let (news, several) = Default::default();
        Self { device, started: Instant::now(), state: state.into(), news, several }
    }

    pub fn async_post_req(self: &Arc<Self>, request: Request) -> RequestId {
        self.post_for(None, request)
    }

    pub fn call(self: &Arc<Self>, request: Request) -> Ack {
        let (state, id) = self.post(Some(Recipient::Caller(None)), request);
        let ack = self.wait(state, Duration::MAX, |state| state.take_call(id));
        ack.expect("a wait without a time-out ends only with its value")
    }

    /// A [`call`](Self::call) whose wait can be interrupted, or given up.
    pub fn begin_call(self: &Arc<Self>, request: Request) -> PendingCall {
        let id = self.post_for(Some(Recipient::Caller(None)), request);
        PendingCall { queues: self.clone(), id }
    }

    pub(super) fn finish_call(&self, id: RequestId, patience: Duration) -> Option<Ack> {
        self.wait(lock(&self.state), patience, |state| state.take_call(id))
    }

    pub(super) fn abandon_call(&self, id: RequestId) {
        let mut state = lock(&self.state);
        if let Some(Recipient::Caller(None)) = state.recipients.remove(&id) {
            state.recipients.insert(id, Recipient::Callback(Box::new(drop)));
        }
    }

    pub fn poll_ack_req(&self) -> Option<Ack> {
        self.wait(lock(&self.state), Duration::MAX, |state| match state.posted {
            0 => Some(None),
            _ => state.take_ack().map(Some),
        })?
    }

    /// While a simulated node owes an ack, `timeout` is in its time, which is never the faster.
    pub fn poll_ack_req_timeout(&self, timeout: Duration) -> Option<Ack> {
        let mut state = lock(&self.state);
        if timeout.is_zero() || self.device.simulated().is_none() {
            return self.wait(state, timeout, State::take_ack);
        }
        let (end, mut left) = (self.present().saturating_add(timeout), timeout);
        loop {
            let ack = self.wait(state, left.max(TICK), State::take_ack);
            state = lock(&self.state);
            if ack.is_some() || state.posted == 0 {
                return ack;
            }
            left = end.saturating_sub(self.present());
            if left.is_zero() {
                return self.wait(state, left, State::take_ack);
            }
        }
    }

    /// The time since a simulated node was started, or `None` for a real one.
    pub fn simulated_time(&self) -> Result<Option<Duration>, ConnectionError> {
        self.ask_simulator(SimulatedNic::time)
    }

    /// The counters of a simulated node, or `None` for a real one.
    pub fn simulated_counters(&self) -> Result<Option<BTreeMap<String, u64>>, ConnectionError> {
        self.ask_simulator(SimulatedNic::counters)
    }

    /// Makes a simulated node's time keep up with the wall clock, for as long as this lasts.
    pub(super) fn keep_wall_time(&self) {
        self.device.simulated().inspect(|nic| nic.keep_wall_time());
    }

    fn ask_simulator<T>(
        &self,
        ask: fn(&SimulatedNic) -> Result<T, TransportError>,
    ) -> Result<Option<T>, ConnectionError> {
        let Some(nic) = self.device.simulated() else { return Ok(None) };
        let mut state = lock(&self.state);
        let answer = ask(nic)?;
        state.is_waiting = state.sleepers > 0;
        self.rest(&state);
        Ok(Some(answer))
    }

    pub fn close(&self) {
        self.end(ConnectionError::Closed);
        self.others().iter().for_each(|other| other.close());
    }

    /// Those of the further nodes.
    fn others(&self) -> &[Arc<Self>] {
        self.several.get().map_or(&[], |several| &several.others)
    }

    /// Registers `buffer` for as long as it lives. The library's idle copies of inputs count against
    /// the memlock limit too, and give way.
    pub fn keep_registered(
        &self,
        buffer: &mut Buffer,
        access: Access,
    ) -> Result<(), TransportError> {
        self.others().iter().try_for_each(|other| other.keep_registered(buffer, access))?;
        loop {
            let outcome = self.device.keep_registered(buffer, access);
            let is_short = matches!(outcome, Err(TransportError::MemoryLock { .. }));
            if !is_short || !self.with_client(|client, _| client.unpin_idle_memory()) {
                return outcome;
            }
        }
    }

    pub(super) fn end(&self, error: ConnectionError) {
        self.with_client(|client, now| client.end(error, now));
    }

    /// Changes the client, and hands out the acks that come of it.
    pub fn with_client<T>(&self, change: impl FnOnce(&mut Shared, Duration) -> T) -> T {
        let mut state = lock(&self.state);
        let outcome = change(&mut state.client, self.now());
        self.attend(&mut state);
        self.rest(&state);
        outcome
    }

    /// Drives the client until `holds`, which the end of the connection must make true.
    pub fn wait_until(&self, holds: impl Fn(&mut Shared) -> bool) {
        self.wait(lock(&self.state), Duration::MAX, |state| holds(&mut state.client).then_some(()));
    }

    pub fn error(&self) -> Option<ConnectionError> {
        lock(&self.state).client.error().cloned()
    }

    /// The background thread: it serves timers and sleepers until the connection ends.
    pub(super) fn serve(&self) {
        loop {
            let mut state = lock(&self.state);
            state.is_parked = !mem::take(&mut state.is_attended);
            // While callers poll, an interrupt for each completion would only slow them down.
            if state.is_parked || state.sleepers > 0 {
                self.arm(&mut state);
            }
            self.advance(&mut state);
            self.rest(&state);
            if state.client.error().is_some() {
                return;
            }
            // A simulator rings the alarm itself.
            let due = state.alarm().filter(|_| self.device.simulated().is_none());
            let due = due.map(|it| it.saturating_sub(self.started.elapsed()));
            let timeout = due.into_iter().chain((!state.is_parked).then_some(TICK)).min();
            drop(state);
            if let Err(cause) = self.device.wait(timeout) {
                return self.end(cause.into());
            }
        }
    }

    /// Waits until `take` gives a value, or for `timeout`.
    fn wait<'a, T>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        timeout: Duration,
        mut take: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        let start = self.started.elapsed();
        loop {
            let waited = self.started.elapsed() - start;
            // Arming comes before the last look, so that no completion falls between the two.
            if (SPIN..timeout).contains(&waited) {
                self.arm(&mut state);
            }
            self.attend(&mut state);
            let value = take(&mut state);
            state.is_waiting = value.is_none();
            self.rest(&state);
            if value.is_some() || waited >= timeout {
                return value;
            }
            if waited < SPIN {
                drop(state);
                thread::yield_now();
                state = lock(&self.state);
            } else {
                state.sleepers += 1;
                let slept = self.news.wait_timeout(state, timeout - waited);
                state = slept.unwrap_or_else(PoisonError::into_inner).0;
                state.sleepers -= 1;
            }
        }
    }

    /// Without a recipient, the ack goes to the completion queue.
    fn post(
        self: &Arc<Self>,
        recipient: Option<Recipient>,
        mut request: Request,
    ) -> (MutexGuard<'_, State>, RequestId) {
        let _in_order = self.several.get().map(|several| lock(&several.posting));
        let (mut state, nodes) = (lock(&self.state), 1 + self.others().len());
        state.is_waiting = state.sleepers > 0;
        let now = self.present();
        let division = (nodes > 1).then(|| request.divide(nodes, state.client.states())).flatten();
        let Some(Division { mut shares, unite }) = division else {
            let id = state.submit(recipient, request, now);
            return (state, id);
        };
        let id = state.submit(recipient, shares.remove(0), now);
        state.gatherings.insert(id, Gathering::new(1 + shares.len(), unite, now));
        drop(state);
        for ((node, other), share) in (1..).zip(self.others()).zip(shares) {
            let first = self.clone();
            other.post_share(share, Box::new(move |ack| first.accept_share(id, node, ack)));
        }
        (lock(&self.state), id)
    }

    /// No caller will wait here, so the background thread is to look out for the completion.
    fn post_share(&self, share: Request, callback: Box<dyn FnOnce(Ack) + Send>) {
        let mut state = lock(&self.state);
        state.submit(Some(Recipient::Callback(callback)), share, self.present());
        self.advance(&mut state);
        self.rest(&state);
        state.is_attended = false;
        self.device.wake();
    }

    fn accept_share(&self, id: RequestId, node: usize, ack: Ack) {
        let mut state = lock(&self.state);
        self.gather(&mut state, id, node, ack);
        self.advance(&mut state);
        self.rest(&state);
    }

    fn gather(&self, state: &mut State, id: RequestId, node: usize, ack: Ack) {
        if let (Entry::Occupied(mut entry), Some(several)) =
            (state.gatherings.entry(id), self.several.get())
            && entry.get_mut().note(node, ack)
        {
            let whole = entry.remove().end(id, &several.addresses, self.present());
            self.hand_out(state, whole);
        }
    }

    /// The same, for a caller who does not wait next.
    fn post_for(self: &Arc<Self>, recipient: Option<Recipient>, request: Request) -> RequestId {
        let (mut state, id) = self.post(recipient, request);
        self.attend(&mut state);
        self.rest(&state);
        id
    }

    /// The client's time. A simulator's is that of its latest news.
    fn now(&self) -> Duration {
        self.device.simulated().map_or_else(|| self.started.elapsed(), SimulatedNic::take_turns)
    }

    /// The same, but up to date. A simulator then waits for [`rest`](Self::rest).
    fn present(&self) -> Duration {
        self.device.simulated().map_or_else(|| self.started.elapsed(), SimulatedNic::begin_turn)
    }

    /// Tells a simulator that all has been done which was due. Call it before giving up the lock.
    fn rest(&self, state: &State) {
        if let Some(nic) = self.device.simulated() {
            nic.rest(state.alarm(), state.is_waiting);
        }
    }

    /// Drives the client for a caller, who may have brought its next deadline forward.
    fn attend(&self, state: &mut State) {
        self.advance(state);
        state.is_attended = true;
        if mem::take(&mut state.is_parked) {
            self.device.wake();
        }
    }

    /// Does all that is due, and hands the acks out.
    fn advance(&self, state: &mut State) {
        let now = self.now();
        while let Some(ack) = state.client.async_ack_req(now) {
            self.hand_out(state, ack);
        }
    }

    fn hand_out(&self, state: &mut State, ack: Ack) {
        if state.gatherings.contains_key(&ack.id) {
            return self.gather(state, ack.id, 0, ack);
        }
        match state.recipients.remove(&ack.id) {
            Some(Recipient::Callback(callback)) => return callback(ack),
            Some(_) => drop(state.recipients.insert(ack.id, Recipient::Caller(Some(ack)))),
            None => state.acks.push_back(ack),
        }
        state.is_waiting = false;
        if state.sleepers > 0 {
            self.news.notify_all();
        }
    }

    fn arm(&self, state: &mut State) {
        if let Err(cause) = self.device.arm() {
            state.client.end(cause.into(), self.now());
        }
    }
}

impl State {
    fn submit(
        &mut self,
        recipient: Option<Recipient>,
        request: Request,
        now: Duration,
    ) -> RequestId {
        let id = self.client.async_post_req(request, now);
        match recipient {
            Some(recipient) => drop(self.recipients.insert(id, recipient)),
            None => self.posted += 1,
        }
        id
    }

    fn alarm(&self) -> Option<Duration> {
        self.client.next_deadline().into_iter().chain(self.client.tidy_at()).min()
    }

    fn take_call(&mut self, id: RequestId) -> Option<Ack> {
        let Recipient::Caller(ack) = self.recipients.get_mut(&id)? else { return None };
        ack.take().inspect(|_| drop(self.recipients.remove(&id)))
    }

    fn take_ack(&mut self) -> Option<Ack> {
        self.acks.pop_front().inspect(|_| self.posted -= 1)
    }
}
