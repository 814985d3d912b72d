//! One client under one lock, and how threads wait for it.
//!
//! Whoever calls drives the client, so a short request costs no system call and no switch of
//! threads. A thread in the background drives it while all callers sleep or are away.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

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
}

/// The client of a connection.
pub type Shared = Client<dyn Transport + Send>;

/// The requests of a connection, and their acks. The facade documents its methods.
pub struct Queues {
    device: Arc<dyn Device>,
    /// The origin of the client's time.
    started: Instant,
    state: Mutex<State>,
    /// Signalled when an ack has come.
    news: Condvar,
}

struct State {
    client: Shared,
    /// The completion queue of posted requests.
    acks: VecDeque<Ack>,
    /// How many posted requests' acks have not been taken.
    posted: usize,
    /// Where the ack of each blocking call goes.
    calls: HashMap<RequestId, Option<Ack>>,
    sleepers: usize,
    /// Whether a caller has driven the client since the background thread last looked.
    is_attended: bool,
    /// Whether the background thread may sleep for longer than a tick.
    is_parked: bool,
}

impl Queues {
    pub(super) fn new(client: Shared, device: Arc<dyn Device>) -> Self {
        let state = State {
            client,
            acks: VecDeque::new(),
            posted: 0,
            calls: HashMap::new(),
            sleepers: 0,
            is_attended: false,
            is_parked: false,
        };
        Self { device, started: Instant::now(), state: state.into(), news: Condvar::new() }
    }

    pub fn async_post_req(&self, request: Request) -> RequestId {
        let mut state = lock(&self.state);
        let id = state.client.async_post_req(request, self.started.elapsed());
        state.posted += 1;
        self.attend(&mut state);
        id
    }

    pub fn call(&self, request: Request) -> Ack {
        let mut state = lock(&self.state);
        let id = state.client.async_post_req(request, self.started.elapsed());
        state.calls.insert(id, None);
        let ack = self.wait(state, Duration::MAX, |state| {
            state.calls.get_mut(&id)?.take().inspect(|_| drop(state.calls.remove(&id)))
        });
        ack.expect("a wait without a time-out ends only with its value")
    }

    pub fn poll_ack_req(&self) -> Option<Ack> {
        self.wait(lock(&self.state), Duration::MAX, |state| match state.posted {
            0 => Some(None),
            _ => state.take_ack().map(Some),
        })?
    }

    pub fn poll_ack_req_timeout(&self, timeout: Duration) -> Option<Ack> {
        self.wait(lock(&self.state), timeout, State::take_ack)
    }

    pub fn close(&self) {
        self.end(ConnectionError::Closed);
    }

    /// Registers `buffer` for as long as it lives. The library's idle copies of inputs count against
    /// the memlock limit too, and give way.
    pub fn keep_registered(
        &self,
        buffer: &mut Buffer,
        access: Access,
    ) -> Result<(), TransportError> {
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
        let outcome = change(&mut state.client, self.started.elapsed());
        self.attend(&mut state);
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
            if state.client.error().is_some() {
                return;
            }
            let due = state.client.next_deadline().into_iter().chain(state.client.tidy_at()).min();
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
        let (now, mut has_news) = (self.started.elapsed(), false);
        while let Some(ack) = state.client.async_ack_req(now) {
            has_news = true;
            match state.calls.get_mut(&ack.id) {
                Some(place) => *place = Some(ack),
                None => state.acks.push_back(ack),
            }
        }
        if has_news && state.sleepers > 0 {
            self.news.notify_all();
        }
    }

    fn arm(&self, state: &mut State) {
        if let Err(cause) = self.device.arm() {
            state.client.end(cause.into(), self.started.elapsed());
        }
    }
}

impl State {
    fn take_ack(&mut self) -> Option<Ack> {
        self.acks.pop_front().inspect(|_| self.posted -= 1)
    }
}
