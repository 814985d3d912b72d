//! A run over TCP.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::time::Duration;

use super::record::{self, FIGURE_BYTES, TEXT_BYTES};
use super::{GREETING, Run};
use crate::service::{Origin, Service, SessionId};
use crate::{AnyAgent, PERFTEST_PORT};

pub struct Stream {
    ip: IpAddr,
    /// `None` once it is over.
    run: Option<Run>,
    /// By when it must have a queue pair. From then on it is rightly silent for as long as its test
    /// lasts, and TCP's keep-alive finds one that has vanished.
    deadline: Duration,
    /// It has one message under way at a time, so neither grows.
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Stream {
    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    fn receive(&mut self, socket: &mut impl Read) -> Result<(), String> {
        let mut bytes = [0; TEXT_BYTES + 1];
        let count = moved(socket.read(&mut bytes))?;
        self.input.extend(&bytes[..count]);
        match self.input.len() {
            ..=TEXT_BYTES => Ok(()),
            _ => Err("it does not wait for answers".into()),
        }
    }

    fn send(&mut self, socket: &mut impl Write) -> Result<(), String> {
        if self.has_output() {
            let count = moved(socket.write(&self.output))?;
            self.output.drain(..count);
        }
        Ok(())
    }

    /// Answers its message, if that is whole. A last `done` never is, and the client then closes.
    fn advance(&mut self, service: &mut Service, agent: &mut AnyAgent) -> Result<(), String> {
        let Some(run) = &mut self.run else { return Ok(()) };
        let is_text = self.input.first_chunk().is_some_and(record::starts_text);
        let later = if is_text { TEXT_BYTES } else { FIGURE_BYTES };
        let length = GREETING.get(run.answered).copied().unwrap_or(later);
        if let Some(message) = self.input.get(..length).filter(|_| self.output.is_empty())
            && let Some(answer) = run.answer(message, service, agent)?
        {
            self.input.drain(..length);
            self.output = answer;
        }
        match run.queue_pairs.is_empty() && self.deadline <= service.now {
            true => Err(format!("it named no queue pair within {:?}", service.options.lease)),
            false => Ok(()),
        }
    }

    fn end(&mut self, why: impl Display, service: &mut Service, agent: &mut AnyAgent) {
        if let Some(run) = self.run.take() {
            run.end(service, agent);
            service.note_peer(self.ip, PERFTEST_PORT, format!("ended: {why}"));
        }
    }
}

/// How many bytes a socket that does not block has moved, unless it is finished.
fn moved(outcome: io::Result<usize>) -> Result<usize, String> {
    match outcome {
        Ok(0) => Err("the peer has disconnected".into()),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(0)
        }
        outcome => outcome.map_err(|error| error.to_string()),
    }
}

impl Service {
    /// As [`accept`](Self::accept), for a TCP connection to perftest's port. Its stream should
    /// have keep-alive on.
    pub fn accept_perftest(
        &mut self,
        from: Origin,
        agent: &mut AnyAgent,
        now: Duration,
    ) -> SessionId {
        self.now = now;
        let ip = from.ip.to_canonical();
        let run = match ip {
            IpAddr::V4(ip) if self.admits_to_perftest(ip) => self.begin_run(ip, from.mac, agent),
            _ => Err("--perftest does not admit it".into()),
        };
        let run = run.inspect_err(|why| self.note_rejection(ip, PERFTEST_PORT, why)).ok();
        let (id, deadline) = (self.new_id(), now + self.options.lease);
        let (input, output) = Default::default();
        self.streams.insert(id, Stream { ip, run, deadline, input, output });
        id
    }

    pub(in crate::service) fn exchange_perftest(
        &mut self,
        id: SessionId,
        socket: &mut (impl Read + Write),
        agent: &mut AnyAgent,
    ) -> bool {
        let Some(mut stream) = self.streams.remove(&id).filter(Stream::is_running) else {
            return false;
        };
        let outcome = stream.receive(socket).and_then(|()| stream.advance(self, agent));
        match outcome.and_then(|()| stream.send(socket)) {
            Ok(()) => drop(self.streams.insert(id, stream)),
            Err(why) => stream.end(why, self, agent),
        }
        self.streams.contains_key(&id)
    }

    /// Answers those that waited for a next hop, and ends those that are overdue; or else all.
    pub(in crate::service) fn watch_streams(&mut self, ending: Option<&str>, agent: &mut AnyAgent) {
        let mut streams = std::mem::take(&mut self.streams);
        for stream in streams.values_mut() {
            let outcome = ending.map_or_else(|| stream.advance(self, agent), |why| Err(why.into()));
            outcome.unwrap_or_else(|why| stream.end(why, self, agent));
        }
        self.streams = streams;
    }

    /// Ends every run without touching the node, which has lost their queue pairs.
    pub(in crate::service) fn lose_streams(&mut self) {
        self.streams.values_mut().for_each(|stream| stream.run = None);
    }
}
