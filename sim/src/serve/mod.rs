//! Runs a node for a peer outside the simulation, against the wall clock.
//!
//! ```text
//! the cable's reader ── frames ──┐
//!                                ├─► one channel ─► World ─► the cable's writer
//! any thread's Remote ── jobs ───┘
//! ```
//!
//! The world stays on the thread that calls [`Server::run`], which waits for nothing but that
//! channel and the next deadline of the node or its [`Resident`]. A [`Host`] does the same for
//! programs on this machine.

mod cable;
mod host_stack;
mod local_sessions;
mod pace;
mod programs;
mod resident;
mod socket;
mod tap;

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

pub use cable::Cable;
pub use dpu_agent::Socket;
pub use programs::{Agency, Host, OutsideAgent};
pub use resident::Resident;

use crate::time::Picos;
use crate::{World, WorldError};
use cable::{Intake, Outlet};
use pace::Pace;

/// How long the node runs between two looks at the channel.
const SLICE: Picos = Picos(32 * Picos::CYCLE.0);
/// How long a server that is stopped may go on with the frames that it has.
const LAST_WORK: Picos = Picos::from_nanos(200_000);

/// Why a [`Server`] could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    World(#[from] WorldError),
    #[error(transparent)]
    Socket(#[from] dpu_agent::SocketError),
    #[error("cannot use the TAP device {name}: {cause}")]
    Tap { name: String, cause: io::Error },
}

/// What has happened at the cable's other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Notice {
    #[error("a peer has connected")]
    Connected,
    #[error("the peer has left")]
    Left,
    #[error("the peer has left in the middle of a frame")]
    CutShort,
    #[error("the peer was disconnected for announcing a frame of {0} bytes")]
    BadLength(u32),
}

/// The frames that entered and left the simulation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub from_peer: u64,
    pub to_peer: u64,
    /// Dropped, because no peer was connected or it was not reading.
    pub undelivered: u64,
    /// Dropped at the host port.
    pub to_host: u64,
}

type Job = Box<dyn FnOnce(&mut World) -> Result<(), WorldError> + Send>;

enum Event {
    Frame(Vec<u8>),
    /// Where the node's frames go from now on.
    Plugged(Outlet),
    Notice(Notice),
    Program(programs::Line, programs::Heard),
    Job(Job),
    Stop,
    Broken(ServeError),
}

/// Reaches a [`Server`] from any thread. It wakes a server that sleeps, and never waits behind frames
/// that the node has yet to take.
#[derive(Clone)]
pub struct Remote(Sender<Event>);

impl Remote {
    /// Has the server's thread run `job`, whose error would end [`Server::run`]. Simulated time may
    /// pass in a job, but no frame crosses the cable meanwhile.
    pub fn post(&self, job: impl FnOnce(&mut World) -> Result<(), WorldError> + Send + 'static) {
        self.send(Event::Job(Box::new(job)));
    }

    /// Makes [`Server::run`] return, after the jobs that came before.
    pub fn stop(&self) {
        self.send(Event::Stop);
    }

    fn send(&self, event: Event) {
        // A server that has stopped needs no news.
        let _ = self.0.send(event);
    }
}

/// Carries frames between a [`Cable`] and a world that [is open](crate::WorldOptions::is_open).
pub struct Server {
    events: Receiver<Event>,
    remote: Remote,
    intake: Intake,
    outlet: Option<Outlet>,
    resident: Option<Resident>,
    tally: Tally,
    _cable: Cable,
}

impl Server {
    /// Starts to take frames from `cable`. They wait for [`run`](Self::run).
    pub fn new(cable: Cable) -> Self {
        let (sender, events) = mpsc::channel();
        let remote = Remote(sender);
        let intake = cable.start(remote.clone());
        let tally = Tally::default();
        Self { events, remote, intake, outlet: None, resident: None, tally, _cable: cable }
    }

    /// Runs an agent's service beside the node.
    pub fn host(&mut self, resident: Resident) {
        self.resident = Some(resident);
    }

    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Serves until it is [stopped](Remote::stop).
    pub fn run(mut self, world: &mut World, notify: fn(Notice)) -> Result<Tally, ServeError> {
        let mut pace = Pace::start();
        loop {
            let due = self.resident.as_ref().and_then(Resident::due);
            let mut next = pace.wait(world, &self.events, due)?;
            while let Some(event) = next {
                match event {
                    Event::Frame(frame) => {
                        self.tally.from_peer += 1;
                        world.send_from_wire(frame);
                        pace.keep_timers_going(world)?;
                    }
                    Event::Plugged(outlet) => self.outlet = Some(outlet),
                    Event::Notice(notice) => notify(notice),
                    Event::Program(..) => unreachable!("only a host accepts programs"),
                    Event::Job(job) => job(world)?,
                    Event::Stop => return self.finish(world),
                    Event::Broken(error) => return Err(error),
                }
                next = self.events.try_recv().ok();
            }
            self.run_slice(world)?;
        }
    }

    fn run_slice(&mut self, world: &mut World) -> Result<(), WorldError> {
        // Before the slice, in which the node may fall asleep.
        self.resident.as_mut().map_or(Ok(()), |resident| resident.read_mail(world))?;
        world.run_for(SLICE)?;
        self.intake.make_room(self.tally.from_peer.saturating_sub(world.backlog() as u64));
        while let Some(departure) = world.take_for_wire() {
            match self.outlet.as_ref().is_some_and(|outlet| outlet.offer(departure.frame)) {
                true => self.tally.to_peer += 1,
                false => self.tally.undelivered += 1,
            }
        }
        while let Some(departure) = world.take_for_host() {
            if !self.resident.as_mut().map_or(Ok(false), |it| it.offer(&departure.frame, world))? {
                self.tally.to_host += 1;
            }
        }
        self.resident.as_mut().map_or(Ok(()), |resident| resident.attend(world))
    }

    /// Lets the frames under way meet their fates, so that the counters add up.
    fn finish(mut self, world: &mut World) -> Result<Tally, ServeError> {
        self.resident.take().map_or(Ok(()), |resident| resident.stop(world))?;
        let limit = world.now() + LAST_WORK;
        while world.now() < limit && world.idle_until().is_none_or(|event| event < limit) {
            self.run_slice(world)?;
        }
        Ok(self.tally)
    }
}
