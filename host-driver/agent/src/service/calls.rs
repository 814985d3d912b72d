//! What the service does for each call.

use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::raap::MAX_CREDITS;
use dpu_protocol::handshake::{Application, Grant};
use dpu_protocol::session::Welcome;
use dpu_protocol::session::manifest::Attestation;
use dpu_protocol::session::message::{Answer, Call, Message, Ticket, VERSION};
use dpu_protocol::{Control, Fingerprint, Reason, Refusal};
use serde_json::Value;

use super::{Holding, Hop, Phase, Seat, Service, SessionId, Stage, Tenant};
use crate::{AgentError, AnyAgent};

/// Linux asks for a neighbour three times, a second apart.
pub(super) const ROUTING_TIMEOUT: Duration = Duration::from_secs(3);

impl Service {
    /// Answers the calls that have arrived, up to one that must wait for its next hop.
    ///
    /// A grant can take thousands of register commands. So a second one waits for the next
    /// [`poll`](Self::poll), or one read full of applications would keep all others waiting.
    pub(super) fn answer_calls(&mut self, id: SessionId, agent: &mut AnyAgent) {
        let mut may_grant = true;
        loop {
            match self.answer_next(id, &mut may_grant, agent) {
                Ok(true) => {}
                Ok(false) => return,
                Err(refusal) => return self.end(id, refusal, agent),
            }
        }
    }

    /// `false` if there is no call to answer now. An error ends the session.
    fn answer_next(
        &mut self,
        id: SessionId,
        may_grant: &mut bool,
        agent: &mut AnyAgent,
    ) -> Result<bool, Refusal> {
        let session = self.session(id);
        let is_greeting = matches!(session.phase, Phase::Greeting);
        let client = match &session.phase {
            Phase::Greeting => session.peer.client(),
            Phase::Serving(seat) if !session.is_routing() => Some(seat.tenant),
            _ => None,
        };
        let Some(client) = client else { return Ok(false) };
        // No byte of a stranger's reaches the parser.
        self.authenticate(client)?;
        let call = self.session(id).peer.next_call().map_err(|it| Reason::Malformed.because(it))?;
        let Some(call) = call else { return Ok(false) };
        self.session(id).deadline = self.now + self.options.lease;
        match (call, is_greeting) {
            (Message::Call(Call::Hello { version, library, resume }), true) => {
                self.check_client(version, library.as_ref())?;
                let welcome = self.welcome(id, client, resume, agent)?;
                self.reply(id, Ok(Answer::Welcome(welcome)));
            }
            (Message::Call(Call::Hello { .. }), false) | (_, true) => {
                return Err(Reason::Malformed.because("`hello` must come first, and only once"));
            }
            (Message::Call(Call::Apply(application)), _) => {
                match self.admit(id, application, agent) {
                    Ok(()) if std::mem::take(may_grant) => self.route(id, agent),
                    Ok(()) => {}
                    Err(refusal) => self.reply(id, Err(refusal)),
                }
            }
            (order, _) => match self.obey(id, order, agent) {
                Err(refusal) if refusal.reason == Reason::Malformed => return Err(refusal),
                outcome => self.reply(id, outcome.map(|value| Answer::Done { value })),
            },
        }
        Ok(true)
    }

    fn check_client(&self, version: u32, library: Option<&Attestation>) -> Result<(), Refusal> {
        if version != VERSION {
            let known = format!("the agent speaks version {VERSION} of the control protocol");
            return Err(Reason::Unsupported.because(known));
        }
        self.check_library(library)
    }

    /// Gives a session a new seat, or the one that it resumes.
    fn welcome(
        &mut self,
        id: SessionId,
        client: Fingerprint,
        resume: Option<Ticket>,
        agent: &mut AnyAgent,
    ) -> Result<Welcome, Refusal> {
        let (seat, ticket) = match resume {
            Some(ticket) => (self.take_seat(client, ticket)?, Some(ticket)),
            None => {
                self.check_connections(&self.tenants[&client])?;
                let mut ticket = agent.has_ledger().then_some(Ticket([0; 16]));
                ticket.iter_mut().for_each(|it| agent.random.fill_bytes(&mut it.0));
                let ticket_digest = ticket.map(|it| crate::digest(&it.0));
                (Seat { tenant: client, ticket_digest, holding: None }, ticket)
            }
        };
        let connection = seat.connection();
        self.session(id).phase = Phase::Serving(seat);
        connection.inspect(|it| self.log(id, format!("resumed connection {it}")));
        let tenant = &self.tenants[&client];
        let class = agent.traffic_class();
        Ok(Welcome {
            version: VERSION,
            tenant: tenant.name.clone(),
            node_ip: agent.ip_seen_by(Ipv4Addr::UNSPECIFIED),
            max_mtu: self.options.max_mtu,
            accelerators: tenant.allowed(agent.accelerators()),
            max_credits: self.slots_left(tenant).min(MAX_CREDITS),
            lease_ms: self.options.lease.as_millis() as u64,
            dscp: Some(class.dscp.get() as u8).filter(|&dscp| dscp != 0),
            priority: class.tagged.then_some(class.priority.get() as u8),
            ticket,
            resumed: connection.map(|it| agent.progress(it)),
        })
    }

    fn admit(
        &mut self,
        id: SessionId,
        application: Application,
        agent: &mut AnyAgent,
    ) -> Result<(), Refusal> {
        for former in self.check_application(id, &application, agent.ip())? {
            let refusal = Reason::Superseded.because("a later session has its queue pair");
            self.end(former, refusal, agent);
        }
        let stage = Stage::Routing(self.now + ROUTING_TIMEOUT);
        self.seat_mut(id).holding = Some(Holding { application, stage });
        Ok(())
    }

    /// Answers an admitted application, unless its next hop is still being asked for.
    pub(super) fn route(&mut self, id: SessionId, agent: &mut AnyAgent) {
        let Phase::Serving(Seat { holding: Some(holding), .. }) = &self.session(id).phase else {
            return;
        };
        let &Holding { mut application, stage: Stage::Routing(until), .. } = holding else {
            return;
        };
        let ip = application.endpoint.ip;
        let no_route = |cause| Reason::NoRoute.because(format!("no next hop to {ip}: {cause}"));
        let outcome = match self.next_hop(id, &application.endpoint) {
            Hop::Found(mac) => {
                application.endpoint.mac = mac;
                self.grant(id, &application, agent)
            }
            Hop::Asking(_) if self.now < until => return,
            Hop::Asking(neighbour) => Err(no_route(format!("{neighbour} does not answer ARP"))),
            Hop::None(cause) => Err(no_route(cause)),
        };
        let stage = outcome.as_ref().ok().map(|grant| Stage::Connected(grant.connection));
        // The client may destroy stripes that it was not granted, and its NIC reuse their numbers.
        application.stripes.take_if(|_| outcome.as_ref().is_ok_and(|it| it.stripes.is_none()));
        self.seat_mut(id).holding = stage.map(|stage| Holding { application, stage });
        self.session(id).deadline = self.now + self.options.lease;
        match self.enter(id, agent) {
            Ok(()) => self.reply(id, outcome.map(Answer::Grant)),
            Err(error) => self.end(id, error.into(), agent),
        }
    }

    fn grant(
        &mut self,
        id: SessionId,
        application: &Application,
        agent: &mut AnyAgent,
    ) -> Result<Grant, Refusal> {
        let mut withheld = self.assign_cores(id, agent)?;
        let (mut policy, tenant) = (self.options.policy.clone(), self.tenant_of(id));
        let chains = agent.withheld_chains(&withheld);
        withheld.extend(chains.into_iter().filter(|it| tenant.may_call(&it.0)));
        let mut allowed = tenant.allowed(agent.accelerators());
        allowed.retain(|name| withheld.iter().all(|it| it.0 != *name));
        policy.accelerators = Some(allowed);
        (policy.tenant, policy.limits) = (tenant.fingerprint, tenant.limits.clone());
        policy.tenant_name.clone_from(&tenant.name);
        agent.offer_probe().map_err(|cause| {
            Reason::Exhausted.because(format!("the set-up leaves no room for the probe: {cause}"))
        })?;
        // A grant that fails half-way leaves a connection to drain.
        self.tidy_at.get_or_insert(self.now);
        let grant = agent.grant(application, &policy)?;
        let (ip, credits) = (application.endpoint.ip, application.credits);
        self.journal.grants += 1;
        self.log(id, format!("connection {} to {ip}, {credits} credits", grant.connection));
        agent.declined.iter().for_each(|line| self.log(id, line));
        Ok(Grant { withheld, ..grant })
    }

    /// Does a call whose answer is `done`.
    fn obey(
        &mut self,
        id: SessionId,
        order: Message,
        agent: &mut AnyAgent,
    ) -> Result<Value, Refusal> {
        match order {
            Message::Control(call) => self.control(id, &call, agent),
            Message::Call(Call::Release) if !self.release(id, agent) => {
                Err(Reason::NodeFailed.because("the node has yet to revoke it"))
            }
            Message::Call(_) => Ok(Value::Null),
        }
    }

    /// Passes a call on to an accelerator's driver, if the session's tenant may use that.
    fn control(
        &self,
        id: SessionId,
        call: &Control,
        agent: &mut AnyAgent,
    ) -> Result<Value, Refusal> {
        match (agent.needed_for(call)?, self.seat(id).connection()) {
            (Some(name), _) if !self.tenant_of(id).may_call(name) => {
                let problem = format!("the tenant may not use the accelerator `{name}`");
                Err(Reason::Forbidden.because(problem))
            }
            (_, Some(connection)) => Ok(agent.control(connection, call)?),
            (Some(_), None) => Err(Reason::Invalid.because("the session has no connection")),
            (None, None) => Ok(Value::Null),
        }
    }

    fn reply(&mut self, id: SessionId, outcome: Result<Answer, Refusal>) {
        if let Err(refusal) = &outcome {
            self.note_refusal(id, "refused", refusal);
        }
        self.session(id).peer.say(&outcome.unwrap_or_else(Answer::Refused));
    }

    pub(super) fn tenant_of(&self, id: SessionId) -> &Tenant {
        &self.tenants[&self.seat(id).tenant]
    }

    pub(super) fn seat(&self, id: SessionId) -> &Seat {
        self.sessions[&id].seat().expect("calls come only from sessions that are served")
    }

    pub(super) fn seat_mut(&mut self, id: SessionId) -> &mut Seat {
        match &mut self.session(id).phase {
            Phase::Serving(seat) => seat,
            _ => unreachable!("calls come only from sessions that are served"),
        }
    }
}

impl From<AgentError> for Refusal {
    fn from(error: AgentError) -> Self {
        use AgentError::*;
        let reason = match error {
            Refused(refusal) => return refusal,
            OutOfQueuePairs(_) | OutOfSlots { .. } | StillBusy(_) => Reason::Exhausted,
            Credits(_) | OutOfRange(..) | UnknownAccelerator(_) => Reason::Invalid,
            _ => Reason::NodeFailed,
        };
        reason.because(error)
    }
}
