//! The agent's service, living in the simulator's thread beside its node.

use std::io;
use std::time::{Duration, Instant};

use dpu_agent::service::{Doorbell, Origin, Server};

use super::Remote;
use super::host_stack::HostStack;
use super::local_sessions::LocalSessions;
use super::programs::{Agency, Outlet};
use crate::time::Picos;
use crate::{World, WorldError};

/// How often the service has a turn while it is in use, and while its sessions are silent.
const BUSY_INTERVAL: Duration = Duration::from_millis(2);
const QUIET_INTERVAL: Duration = Duration::from_millis(50);
/// How long it counts as in use after it last had something to do.
const BUSY_SPAN: Duration = Duration::from_millis(200);
/// How often a node that is awake is asked for mail. A frame keeps it awake for longer than that.
const MAIL_INTERVAL: Picos = Picos(256 * Picos::CYCLE.0);

/// The software on a simulated node's CPU. Without sessions, it takes no time at all.
pub struct Resident {
    server: Server,
    stack: Option<HostStack>,
    local_sessions: LocalSessions,
    doorbell: Doorbell,
    log: fn(String),
    worked_at: Instant,
    due: Option<Instant>,
    mail_at: Picos,
}

impl Resident {
    /// `server` has its listeners already, and `remote` reaches the thread that will run it. With
    /// a `port`, clients also reach it through the cable, at the node's own address. So do
    /// those of perftest, if it serves any.
    pub fn new(
        mut server: Server,
        remote: Remote,
        port: Option<u16>,
        log: fn(String),
    ) -> io::Result<Self> {
        let doorbell = server.doorbell(move || remote.post(|_| Ok(())))?;
        let has_stack = port.is_some() || server.service().serves_perftest();
        let (stack, now) = (has_stack.then(|| HostStack::new(port)), Instant::now());
        let (local_sessions, due, mail_at) = (LocalSessions::default(), Some(now), Picos::ZERO);
        Ok(Self { server, stack, local_sessions, doorbell, log, worked_at: now, due, mail_at })
    }

    /// Takes a frame from the node's host port, if it has a use for it.
    pub(super) fn offer(&mut self, frame: &[u8], world: &mut World) -> Result<bool, WorldError> {
        let Some(stack) = &mut self.stack else { return Ok(false) };
        let (address, now, service) = (world.address(), self.server.now(), self.server.service());
        let is_taken =
            world.with_agent(|agent| Ok(stack.offer(frame, address, service, agent, now)))?;
        if is_taken {
            self.stir();
        }
        Ok(is_taken)
    }

    /// Answers what has come to the node's mailbox. It never wakes the node to look.
    pub(super) fn read_mail(&mut self, world: &mut World) -> Result<(), WorldError> {
        if world.idle_until().is_none() && world.now() >= self.mail_at {
            let (now, service) = (self.server.now(), self.server.service());
            if world.with_agent(|agent| Ok(service.read_mail(agent, now)))? {
                self.stir();
            }
            self.mail_at = world.now() + MAIL_INTERVAL;
        }
        Ok(())
    }

    fn stir(&mut self) {
        (self.worked_at, self.due) = (Instant::now(), Some(Instant::now()));
    }

    /// Serves the sessions that do not come through the server's own sockets.
    fn exchange(&mut self, world: &mut World) -> Result<(), WorldError> {
        let frames = world.with_agent(|agent| {
            self.server.follow_store(agent);
            let now = self.server.now();
            self.local_sessions.exchange(self.server.service(), agent, now);
            Ok(self.stack.as_mut().map(|stack| stack.exchange(self.server.service(), agent, now)))
        })?;
        frames.into_iter().flatten().try_for_each(|frame| world.send_from_host(frame))
    }
}

impl Agency for Resident {
    fn open(&mut self, number: u64, origin: Origin, outlet: Outlet) {
        self.local_sessions.open(number, origin, outlet);
    }

    fn hear(&mut self, number: u64, bytes: Vec<u8>) {
        self.local_sessions.hear(number, bytes);
    }

    fn close(&mut self, number: u64) {
        self.local_sessions.close(number);
    }

    fn due(&self) -> Option<Instant> {
        if self.local_sessions.has_news { Some(self.worked_at) } else { self.due }
    }

    /// Has its turn, if that is due or a client has arrived.
    fn attend(&mut self, world: &mut World) -> Result<(), WorldError> {
        if self.doorbell.is_armed() && self.due().is_none_or(|due| Instant::now() < due) {
            return Ok(());
        }
        if self.local_sessions.has_news {
            self.worked_at = Instant::now();
        }
        // Calls that came another way, too, are heard before leases are judged.
        self.exchange(world)?;
        if world.with_agent(|agent| Ok(self.server.turn(agent, Duration::ZERO)))? {
            self.worked_at = Instant::now();
        }
        self.server.service().take_log().into_iter().for_each(self.log);
        let is_idle = self.server.is_idle() && self.stack.as_ref().is_none_or(HostStack::is_idle);
        let is_busy = self.worked_at.elapsed() < BUSY_SPAN;
        let interval = if is_busy { BUSY_INTERVAL } else { QUIET_INTERVAL };
        self.due = (!is_idle).then(|| Instant::now() + interval);
        self.doorbell.arm();
        Ok(())
    }

    /// Ends every session, and tells its client.
    fn stop(mut self, world: &mut World) -> Result<(), WorldError> {
        world.with_agent(|agent| {
            self.server.stop(agent);
            Ok(())
        })?;
        self.server.service().take_log().into_iter().for_each(self.log);
        self.exchange(world)
    }
}
