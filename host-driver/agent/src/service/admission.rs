//! Who may have what: the service's rules, in one place.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use dpu_abi::raap::MAX_CREDITS;
use dpu_protocol::handshake::{Application, Endpoint};
use dpu_protocol::session::manifest::{Attestation, IntegrityError};
use dpu_protocol::{Fingerprint, Reason, Refusal};

use super::{Hop, Origin, Seat, Service, SessionId, Tenant};
use crate::AgentError;

/// The numbers of queue pairs that are neither for management nor for multicast.
pub(super) const ORDINARY_QPS: std::ops::Range<u32> = 2..0xff_ffff;

pub(super) fn revoked() -> Refusal {
    Reason::Revoked.because("the tenant has been revoked")
}

/// Whether the node, at its address, could have a connection to `ip`.
pub(super) fn is_peer(ip: Ipv4Addr, node_ip: Ipv4Addr) -> bool {
    matches!(ip.octets()[0], 1..=126 | 128..=223) && ip != node_ip
}

pub(super) fn is_one_port(mac: [u8; 6]) -> bool {
    mac != [0; 6] && mac[0] & 1 == 0
}

fn require(holds: bool, reason: Reason, cause: impl FnOnce() -> String) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(reason.because(cause())) }
}

impl Service {
    pub(super) fn authenticate(&self, client: Fingerprint) -> Result<(), Refusal> {
        match self.tenants.get(&client) {
            None => Err(Reason::UnknownTenant.because("no tenant has these credentials")),
            Some(tenant) if tenant.revoked => Err(revoked()),
            Some(_) => Ok(()),
        }
    }

    /// A manifest that is presented must be right, even if none is required.
    pub(super) fn check_library(&self, library: Option<&Attestation>) -> Result<(), Refusal> {
        let verdict = match library {
            Some(library) => library.verify(&self.options.signers),
            None if self.options.signers.is_empty() => Ok(()),
            None => Err(IntegrityError::Missing),
        };
        verdict.map_err(|cause| Reason::Integrity.because(cause))
    }

    /// Every session counts, so that the quota also bounds a tenant's share of the agent.
    pub(super) fn check_connections(&self, tenant: &Tenant) -> Result<(), Refusal> {
        let quota = tenant.max_connections;
        require(self.seats_of(tenant.fingerprint).count() < quota as usize, Reason::Quota, || {
            format!("the tenant is at its quota of {quota} connections")
        })
    }

    pub(super) fn slots_left(&self, tenant: &Tenant) -> usize {
        let held = self.seats_of(tenant.fingerprint).map(Seat::credits).sum();
        (tenant.max_slots as usize).saturating_sub(held)
    }

    /// Judges an application, and names the sessions that it supersedes.
    pub(super) fn check_application(
        &self,
        id: SessionId,
        application: &Application,
        node_ip: Ipv4Addr,
    ) -> Result<Vec<SessionId>, Refusal> {
        require(self.seat(id).holding.is_none(), Reason::Invalid, || {
            "the session has a connection already".into()
        })?;
        self.check_values(application, node_ip)?;
        let (tenant, ip) = (self.tenant_of(id), application.endpoint.ip);
        self.check_address(id, ip)?;

        // A NIC gives a number to one queue pair at a time, so if the holder is this tenant, that
        // one is dead. If it is another, who cannot be asked, it keeps what it has.
        let (mut superseded, mut left) = (Vec::new(), self.slots_left(tenant));
        for (&other, session) in &self.sessions {
            let Some(seat) = session.seat() else { continue };
            let Some(qpn) = application.rc_qpns().find(|&qpn| seat.has_target(ip, qpn)) else {
                continue;
            };
            require(seat.tenant == tenant.fingerprint, Reason::Forbidden, || {
                format!("queue pair {qpn:#x} at {ip} belongs to another tenant's connection")
            })?;
            superseded.push(other);
            left += seat.credits();
        }
        require(application.credits <= left, Reason::Quota, || {
            let (quota, wanted) = (tenant.max_slots, application.credits);
            format!("the tenant has {left} of its quota of {quota} slots left, not {wanted}")
        })?;
        Ok(superseded)
    }

    fn check_values(&self, application: &Application, node_ip: Ipv4Addr) -> Result<(), Refusal> {
        let Application { endpoint, credits, mtu, .. } = *application;
        let (Endpoint { ip, ud_qpn, .. }, max_mtu) = (endpoint, self.options.max_mtu);
        if !(1..=MAX_CREDITS).contains(&credits) {
            return Err(AgentError::Credits(credits).into());
        }
        require(mtu <= max_mtu, Reason::Invalid, || {
            format!("the node's MTU is at most {}, not {}", max_mtu.bytes(), mtu.bytes())
        })?;
        let are_ordinary =
            application.rc_qpns().chain([ud_qpn]).all(|it| ORDINARY_QPS.contains(&it));
        require(are_ordinary, Reason::Invalid, || {
            "a queue pair's number must be from 2 to 0xfffffe".into()
        })?;
        let are_distinct =
            BTreeSet::from_iter(application.rc_qpns()).len() == application.rc_qpns().count();
        require(are_distinct, Reason::Invalid, || "a queue pair is named twice".into())?;
        require(is_peer(ip, node_ip), Reason::Invalid, || {
            format!("{ip} cannot be a client's address")
        })
    }

    /// The node sends only to where the session comes from, or to where the operator allows.
    fn check_address(&self, id: SessionId, ip: Ipv4Addr) -> Result<(), Refusal> {
        let (origin, tenant) = (self.sessions[&id].origin.ip, self.tenant_of(id));
        let is_theirs = origin == ip
            || tenant.addresses.iter().any(|prefix| prefix.contains(ip))
            || origin.is_loopback() && self.host.owns(ip);
        require(is_theirs, Reason::Forbidden, || {
            format!(
                "the session comes from {origin}, and the tenant was not created with an \
                 `--address` that covers {ip}"
            )
        })
    }

    /// Where the node's frames for a client go. The client's word is the last resort.
    pub(super) fn next_hop(&mut self, id: SessionId, client: &Endpoint) -> Hop {
        self.hop_to(client.ip, self.sessions[&id].origin, Some(client.mac))
    }

    /// The same for any peer, which called from `origin` and may have `claimed` a MAC address.
    pub(super) fn hop_to(&mut self, ip: Ipv4Addr, origin: Origin, claimed: Option<[u8; 6]>) -> Hop {
        let seen = origin.mac.filter(|_| origin.ip == IpAddr::V4(ip));
        let known = self.fixed_hop(ip).or(seen).map(Hop::Found).or_else(|| self.host.next_hop(ip));
        match known.or(claimed.map(Hop::Found)) {
            Some(Hop::Found(mac)) if !is_one_port(mac) => {
                Hop::None("its Ethernet address is not that of one port".into())
            }
            Some(hop) => hop,
            None => Hop::None("the agent has no --interface, and no --next-hop for it".into()),
        }
    }

    /// The one that the operator has given.
    pub(super) fn fixed_hop(&self, ip: Ipv4Addr) -> Option<[u8; 6]> {
        let fixed = self.options.next_hops.iter().filter(|(prefix, _)| prefix.contains(ip));
        fixed.max_by_key(|(prefix, _)| prefix.length()).map(|&(_, mac)| mac)
    }
}
