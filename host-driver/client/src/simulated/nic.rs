//! A connection's line to the simulator, which its threads share.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, BufReader, ErrorKind, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::messages::{self, Answer, News, Order, Purpose, Rest, Verb};
use crate::connection::Device;
use crate::socket::Socket;
use crate::transport::{Access, Completion, Endpoint, Stripes, TransportError};
use crate::{Buffer, lock};

pub struct SimulatedNic {
    line: Arc<Line>,
    /// Held while a message is sent, and until its answer has come if it has one.
    speaking: Mutex<()>,
    listener: Option<JoinHandle<()>>,
}

struct Line {
    socket: Socket,
    inbox: Mutex<Inbox>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// By rkey. Only these take what the node writes, so no freed memory can.
    pub loans: HashMap<u32, Loan>,
    pub is_aborted: bool,
    /// The completions of the turns that have been taken.
    pub completions: VecDeque<Completion>,
    new_turns: Vec<(Duration, Vec<Completion>)>,
    taken_turns: u64,
    time: Duration,
    /// The last that the simulator was told, unless the library has begun a turn since.
    rest: Option<Rest>,
    answer: Option<Answer>,
    is_woken: bool,
    end: Option<String>,
}

pub(super) struct Loan {
    pub buffer: Buffer,
    pub range: Range<usize>,
    pub access: Access,
}

impl Loan {
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.buffer.bytes_mut()?[self.range.clone()])
    }
}

impl SimulatedNic {
    pub fn open(path: &Path) -> io::Result<Self> {
        let socket = Socket::new(super::dial(path, Purpose::Nic)?);
        let line = Arc::new(Line { socket, inbox: Mutex::default(), changed: Condvar::new() });
        let (thread, heard) = (thread::Builder::new().name("dpu-simulator".into()), line.clone());
        let listener = Some(thread.spawn(move || heard.listen())?);
        Ok(Self { line, speaking: Mutex::default(), listener })
    }

    /// Waits for the simulator's first message.
    pub(super) fn endpoint(&self) -> Result<(Endpoint, Option<Stripes>), TransportError> {
        let Answer::Opened(endpoint, stripes) = self.answer()? else { return Err(misfit()) };
        Ok((endpoint, stripes))
    }

    /// Takes the turns that have come, which shows their completions, and gives the latest's time.
    pub fn take_turns(&self) -> Duration {
        let inbox = &mut *self.inbox();
        for (time, completions) in inbox.new_turns.drain(..) {
            inbox.time = inbox.time.max(time);
            inbox.completions.extend(completions);
            inbox.taken_turns += 1;
        }
        inbox.time
    }

    /// The same, but it stops the time first, and so gives the present one.
    pub fn begin_turn(&self) -> Duration {
        // If the simulator has ended, the next poll says so.
        if let Ok(Answer::Time(now)) = self.ask(&Order::Begin) {
            let mut inbox = self.inbox();
            (inbox.time, inbox.rest) = (inbox.time.max(now), None);
        }
        self.take_turns()
    }

    /// Lets time pass again.
    pub fn rest(&self, alarm: Option<Duration>, is_waiting: bool) {
        let mut inbox = self.inbox();
        let rest = Rest { turns: inbox.taken_turns, alarm, is_waiting };
        if inbox.rest.replace(rest) != Some(rest) {
            drop(inbox);
            let _alone = lock(&self.speaking);
            let _ = self.send(&Order::Rest(rest), &[]);
        }
    }

    pub fn keep_wall_time(&self) {
        let _alone = lock(&self.speaking);
        // If the simulator has ended, the next poll says so.
        let _ = self.send(&Order::KeepWallTime, &[]);
    }

    pub fn time(&self) -> Result<Duration, TransportError> {
        let Answer::Time(time) = self.ask(&Order::Time)? else { return Err(misfit()) };
        Ok(time)
    }

    pub fn counters(&self) -> Result<BTreeMap<String, u64>, TransportError> {
        let Answer::Counters(counters) = self.ask(&Order::Counters)? else { return Err(misfit()) };
        Ok(counters)
    }

    pub(super) fn inbox(&self) -> MutexGuard<'_, Inbox> {
        lock(&self.line.inbox)
    }

    pub(super) fn tell(&self, verb: Verb, bytes: &[u8]) -> Result<(), TransportError> {
        let _alone = lock(&self.speaking);
        self.send(&Order::Verb(verb), bytes)
    }

    pub(super) fn ask(&self, order: &Order) -> Result<Answer, TransportError> {
        let _alone = lock(&self.speaking);
        self.send(order, &[]).and_then(|()| self.answer())
    }

    fn send(&self, order: &Order, bytes: &[u8]) -> Result<(), TransportError> {
        if (&self.line.socket).write_all(&messages::encode(order, bytes)).is_ok() {
            return Ok(());
        }
        // The simulator's last message tells why better than the socket's error does.
        self.line.socket.shut_down();
        self.wait_until(|inbox| inbox.end.is_some(), Duration::MAX).check()
    }

    fn answer(&self) -> Result<Answer, TransportError> {
        let mut inbox = self.wait_until(|inbox| inbox.answer.is_some(), Duration::MAX);
        inbox.check()?;
        inbox.answer.take().ok_or_else(misfit)
    }

    /// The end of the simulator ends every wait.
    fn wait_until(&self, holds: fn(&Inbox) -> bool, timeout: Duration) -> MutexGuard<'_, Inbox> {
        let goes_on = |inbox: &mut Inbox| !holds(inbox) && inbox.end.is_none();
        let waited = self.line.changed.wait_timeout_while(self.inbox(), timeout, goes_on);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

fn misfit() -> TransportError {
    TransportError::Simulator("its answer fits no question".into())
}

impl Inbox {
    /// Fails once the simulator has ended, unless an answer came first.
    pub fn check(&self) -> Result<(), TransportError> {
        let end = self.end.clone().filter(|_| self.answer.is_none());
        end.map_or(Ok(()), |reason| Err(TransportError::Simulator(reason)))
    }

    pub fn has_new_turns(&self) -> bool {
        !self.new_turns.is_empty()
    }

    fn write(&mut self, rkey: u32, offset: usize, bytes: &[u8]) {
        let loan = self.loans.get_mut(&rkey).filter(|loan| loan.access == Access::RemoteWrite);
        let room =
            loan.and_then(|loan| loan.bytes_mut()?.get_mut(offset..)?.get_mut(..bytes.len()));
        if let Some(room) = room.filter(|_| !self.is_aborted) {
            room.copy_from_slice(bytes);
        }
    }
}

impl Line {
    /// Plays the part of a NIC's DMA engine, until the socket ends.
    fn listen(&self) {
        let mut source = BufReader::new(&self.socket);
        let reason = loop {
            match messages::read(&mut source) {
                Ok((News::Written { rkey, offset }, bytes)) => {
                    lock(&self.inbox).write(rkey, offset, &bytes);
                    continue;
                }
                Ok((News::Answer(answer), _)) => lock(&self.inbox).answer = Some(answer),
                Ok((News::Turn { time, completions }, _)) => {
                    lock(&self.inbox).new_turns.push((time, completions));
                }
                Ok((News::Ended(reason), _)) => break reason,
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    break format!("what answers at its socket is no simulator ({error})");
                }
                Err(_) => break "the simulator's process has ended".into(),
            }
            self.changed.notify_all();
        };
        lock(&self.inbox).end = Some(reason);
        self.changed.notify_all();
    }
}

impl Device for SimulatedNic {
    /// Registering takes no simulated time, so it is left to each request.
    fn keep_registered(&self, buffer: &mut Buffer, access: Access) -> Result<(), TransportError> {
        if buffer.dma_buf().is_some() {
            return Err(crate::dma_buf::NO_DEVICE);
        }
        let is_refused = access == Access::RemoteWrite && buffer.bytes_mut().is_none();
        if is_refused { Err(TransportError::ReadOnly) } else { Ok(()) }
    }

    fn arm(&self) -> Result<(), TransportError> {
        Ok(())
    }

    fn wait(&self, timeout: Option<Duration>) -> Result<(), TransportError> {
        let has_news = |inbox: &Inbox| inbox.is_woken || inbox.has_new_turns();
        self.wait_until(has_news, timeout.unwrap_or(Duration::MAX)).is_woken = false;
        Ok(())
    }

    fn wake(&self) {
        self.inbox().is_woken = true;
        self.line.changed.notify_all();
    }

    fn simulated(&self) -> Option<&SimulatedNic> {
        Some(self)
    }
}

impl Drop for SimulatedNic {
    fn drop(&mut self) {
        self.line.socket.shut_down();
        let _ = self.listener.take().map(JoinHandle::join);
    }
}
