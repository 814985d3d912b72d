//! The service as a state machine: streams in memory, and a time that the test sets.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_agent::Agent;
use dpu_agent::service::{Hop, Host, Issued, Options, Origin, Service, SessionId, Tenant};
use dpu_protocol::Reason;
use dpu_protocol::session::message::{Answer, Call, encode};
use dpu_protocol::session::{Credentials, Identity};
use rustls::ClientConnection;

use super::new_agent;
use crate::mock_node::MockNode;
use crate::mock_transport::ENDPOINT;

pub const HELLO: &str = "{\"type\":\"hello\",\"version\":1}\n";
/// The one address of the agent's machine.
pub const OWN_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 9);

/// A machine that gives these next hops in turn, and then has no interface.
pub struct FakeHost(pub VecDeque<Hop>);

impl Host for FakeHost {
    fn owns(&self, ip: Ipv4Addr) -> bool {
        ip == OWN_IP
    }

    fn next_hop(&mut self, _: Ipv4Addr) -> Option<Hop> {
        self.0.pop_front()
    }
}

#[derive(Default)]
pub struct Stream {
    pub to_agent: VecDeque<u8>,
    pub to_client: VecDeque<u8>,
    pub is_closed: bool,
    pub is_stalled: bool,
}

impl Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match self.to_agent.is_empty() && !self.is_closed {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => self.to_agent.read(bytes),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.is_stalled {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => self.to_client.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Caller {
    pub id: SessionId,
    pub tls: ClientConnection,
    pub stream: Stream,
    pub is_open: bool,
}

pub struct Bench {
    pub service: Service,
    pub agent: Agent<MockNode>,
    pub now: Duration,
    pub identity: Identity,
    pub tenants: Vec<Tenant>,
    /// Where the next session comes from.
    pub origin: Origin,
}

impl Bench {
    pub fn new() -> Self {
        Self::with(Options::default(), [])
    }

    pub fn with(options: Options, hops: impl Into<VecDeque<Hop>>) -> Self {
        let identity = Issued::new("agent").identity;
        let service = Service::new(&identity, options, FakeHost(hops.into()));
        let origin = Origin { ip: ENDPOINT.ip.into(), mac: None };
        Self { service, agent: new_agent(), now: Duration::ZERO, identity, tenants: vec![], origin }
    }

    pub fn add(&mut self, mut tenant: Tenant) -> Credentials {
        let identity = Issued::new(&tenant.name).identity;
        tenant.fingerprint = identity.fingerprint();
        self.tenants.push(tenant);
        self.publish();
        Credentials::new(identity, &self.identity)
    }

    pub fn publish(&mut self) {
        self.service.set_tenants(self.tenants.clone(), &mut self.agent, self.now);
    }

    pub fn pass(&mut self, span: Duration) {
        self.now += span;
        self.service.poll(&mut self.agent, self.now);
    }

    pub fn dial(&mut self, credentials: &Credentials) -> Caller {
        let (id, mut tls) = (self.service.accept(self.origin, self.now), credentials.start_tls());
        tls.set_buffer_limit(None);
        Caller { id, tls, stream: Stream::default(), is_open: true }
    }

    /// A session that has been welcomed.
    pub fn join(&mut self, credentials: &Credentials) -> Caller {
        let mut caller = self.dial(credentials);
        assert!(matches!(self.say(&mut caller, HELLO)[..], [Answer::Welcome(_)]));
        caller
    }

    /// Lets the service read all that is in the stream; `false` if it closes it.
    pub fn deliver(&mut self, caller: &mut Caller) -> bool {
        while caller.is_open {
            let Caller { id, stream, .. } = caller;
            caller.is_open = self.service.exchange(*id, stream, &mut self.agent, self.now);
            if caller.stream.to_agent.is_empty() {
                break;
            }
        }
        caller.is_open
    }

    /// Sends text through TLS, and takes all that comes back.
    pub fn say(&mut self, caller: &mut Caller, text: impl AsRef<[u8]>) -> Vec<Answer> {
        caller.tls.writer().write_all(text.as_ref()).unwrap();
        let mut heard = Vec::new();
        for _ in 0..2 {
            while caller.tls.wants_write() {
                caller.tls.write_tls(&mut caller.stream.to_agent).unwrap();
            }
            self.deliver(caller);
            while !caller.stream.to_client.is_empty() {
                caller.tls.read_tls(&mut caller.stream.to_client).unwrap();
                caller.tls.process_new_packets().unwrap();
                let _ = caller.tls.reader().read_to_end(&mut heard);
            }
        }
        serde_json::Deserializer::from_slice(&heard).into_iter().map(Result::unwrap).collect()
    }

    pub fn call(&mut self, caller: &mut Caller, call: &Call) -> Verdict {
        verdict(self.say(caller, encode(call)))
    }

    pub fn control(&mut self, caller: &mut Caller, call: &dpu_protocol::Control) -> Verdict {
        verdict(self.say(caller, [call.to_json().unwrap(), b"\n"].concat()))
    }

    /// What the agent has said by itself.
    pub fn notice(&mut self, caller: &mut Caller) -> Verdict {
        verdict(self.say(caller, ""))
    }

    pub fn metric(&mut self, name: &str) -> u64 {
        metric(&self.service.metrics(&mut self.agent), name)
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Silence,
    Yes,
    Refused(Reason),
    Ended(Reason),
}

pub fn verdict(answers: Vec<Answer>) -> Verdict {
    match &answers[..] {
        [] => Verdict::Silence,
        [Answer::Refused(refusal)] => Verdict::Refused(refusal.reason),
        [Answer::Ended(refusal)] => Verdict::Ended(refusal.reason),
        [Answer::Welcome(_) | Answer::Grant(_) | Answer::Done { .. }] => Verdict::Yes,
        several => panic!("{several:?}"),
    }
}

pub fn metric(page: &str, name: &str) -> u64 {
    let value = page.lines().find_map(|line| line.strip_prefix(&format!("dpu_agent_{name} ")));
    value.map_or(0, |value| value.parse().unwrap())
}
