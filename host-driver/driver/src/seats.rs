//! Small numbers for tenants, by which hardware can tell them apart.

use std::collections::{BTreeMap, BTreeSet};

use dpu_protocol::{Reason, hexadecimal};
use serde::{Deserialize, Serialize};

use crate::{Caller, Outcome, TenantId};

/// A number for each tenant. It stays the tenant's until another needs it, which can be only after the
/// node holds no more of the tenant's requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seats(BTreeMap<u8, Seat>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Seat {
    #[serde(with = "hexadecimal")]
    tenant: TenantId,
    name: String,
    connections: BTreeSet<u16>,
}

/// The seat that a connection has been given.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Taken {
    /// Its tenant's number.
    pub number: u8,
    /// Whether that was nobody's before, or another tenant's.
    pub is_new: bool,
}

impl Seats {
    /// Seats a connection, on one of `count` seats. A tenant without connections loses its own to a
    /// newcomer, unless it `keeps` it.
    pub fn take(
        &mut self,
        caller: &Caller,
        count: usize,
        keeps: impl Fn(&TenantId) -> bool,
    ) -> Outcome<Taken> {
        self.leave(caller.connection);
        let known = self.of(&caller.tenant);
        let is_spare = |seat: &Seat| seat.connections.is_empty() && !keeps(&seat.tenant);
        let spare = (0..=u8::MAX).take(count).find(|it| self.0.get(it).is_none_or(is_spare));
        let problem = format!("it serves {count} tenants already");
        let number = known.or(spare).ok_or(Reason::Exhausted.because(problem))?;
        if known.is_none() {
            let (tenant, name) = (caller.tenant, caller.name.clone());
            self.0.insert(number, Seat { tenant, name, connections: BTreeSet::new() });
        }
        self.0.entry(number).and_modify(|seat| _ = seat.connections.insert(caller.connection));
        Ok(Taken { number, is_new: known.is_none() })
    }

    /// Notes that the node holds no more requests of a connection.
    pub fn leave(&mut self, connection: u16) {
        self.0.values_mut().for_each(|seat| _ = seat.connections.remove(&connection));
    }

    /// The same for all but these.
    pub fn keep_only(&mut self, connections: &[u16]) {
        self.0.values_mut().for_each(|it| it.connections.retain(|own| connections.contains(own)));
    }

    /// The number of a tenant that has one.
    pub fn of(&self, tenant: &TenantId) -> Option<u8> {
        self.iter().find(|it| it.1 == tenant).map(|it| it.0)
    }

    /// Each number, with its tenant and that tenant's name.
    pub fn iter(&self) -> impl Iterator<Item = (u8, &TenantId, &str)> {
        self.0.iter().map(|(&number, seat)| (number, &seat.tenant, seat.name.as_str()))
    }
}
