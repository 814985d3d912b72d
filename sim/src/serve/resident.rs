//! The agent's service, living in the simulator's thread beside its node.

use std::io;
use std::time::{Duration, Instant};

use dpu_agent::service::{Doorbell, Server};

use super::Remote;
use super::host_stack::HostStack;
use super::local_sessions::LocalSessions;
use crate::{World, WorldError};

/// How often the service has a turn while it is in use, and while its sessions are silent.
const BUSY_INTERVAL: Duration = Duration::from_millis(2);
const QUIET_INTERVAL: Duration = Duration::from_millis(50);
/// How long it counts as in use after it last had something to do.
const BUSY_SPAN: Duration = Duration::from_millis(200);

/// The software on a simulated node's CPU. Without sessions, it takes no time at all.
pub struct Resident {
    server: Server,
    stack: Option<HostStack>,
    local_sessions: LocalSessions,
    doorbell: Doorbell,
    log: fn(String),
    worked_at: Instant,
    due: Option<Instant>,
}

impl Resident {
    /// `server` has its listeners already, and `remote` reaches the thread that will run it. With
    /// a `port`, clients also reach it through the cable, at the node's own address.
    pub fn new(
        server: Server,
        remote: Remote,
        port: Option<u16>,
        log: fn(String),
    ) -> io::Result<Self> {
        let doorbell = server.doorbell(move || remote.post(|_| Ok(())))?;
        let (stack, now) = (port.map(HostStack::new), Instant::now());
        let local_sessions = LocalSessions::default();
        Ok(Self { server, stack, local_sessions, doorbell, log, worked_at: now, due: Some(now) })
    }

    /// When it wants its next turn, even if nothing arrives.
    pub(super) fn due(&self) -> Option<Instant> {
        if self.local_sessions.has_news { Some(self.worked_at) } else { self.due }
    }

    pub(super) fn local_sessions(&mut self) -> &mut LocalSessions {
        &mut self.local_sessions
    }

    /// Takes a frame from the node's host port, if it has a use for it.
    pub(super) fn offer(&mut self, frame: &[u8], world: &World) -> bool {
        let (address, now) = (world.address(), self.server.now());
        let service = self.server.service();
        let is_taken = self.stack.as_mut().is_some_and(|it| it.offer(frame, address, service, now));
        if is_taken {
            (self.worked_at, self.due) = (Instant::now(), Some(Instant::now()));
        }
        is_taken
    }

    /// Has its turn, if that is due or a client has arrived.
    pub(super) fn attend(&mut self, world: &mut World) -> Result<(), WorldError> {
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
    pub(super) fn stop(mut self, world: &mut World) -> Result<(), WorldError> {
        world.with_agent(|agent| {
            self.server.stop(agent);
            Ok(())
        })?;
        self.server.service().take_log().into_iter().for_each(self.log);
        self.exchange(world)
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
