//! A tenant, and what it is allowed.

use std::collections::BTreeMap;

use dpu_driver::Limits;
use dpu_protocol::session::message::DEFAULT_CREDITS;
use dpu_protocol::{Fingerprint, check_name, hexadecimal};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Prefix;

/// The agent's record of a tenant. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub name: String,
    /// That of the certificate in its credentials.
    #[serde(with = "hexadecimal")]
    pub fingerprint: Fingerprint,
    /// The accelerators that it may call; `None` allows all.
    pub accelerators: Option<Vec<String>>,
    pub max_connections: u32,
    /// The most credits of all its connections together.
    pub max_slots: u32,
    /// Its limits in the accelerators. They take every other key, so the store checks those.
    #[serde(flatten, deserialize_with = "limits")]
    pub limits: Limits,
    /// The addresses that its clients may name, besides the one that a session comes from.
    pub addresses: Vec<Prefix>,
    pub revoked: bool,
}

impl Tenant {
    pub const DEFAULT_CONNECTIONS: u32 = 64;
    pub const DEFAULT_SLOTS: u32 = Self::slots_for(Self::DEFAULT_CONNECTIONS);

    /// A tenant with the default quotas, which has no credentials yet.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            fingerprint: [0; 32],
            accelerators: None,
            max_connections: Self::DEFAULT_CONNECTIONS,
            max_slots: Self::DEFAULT_SLOTS,
            limits: Limits::new(),
            addresses: Vec::new(),
            revoked: false,
        }
    }

    /// The slots that this many connections take with the library's default credits.
    pub const fn slots_for(connections: u32) -> u32 {
        connections.saturating_mul(DEFAULT_CREDITS as u32)
    }

    /// Names those of its accelerators that are not among the `present` ones of `node`, if any.
    pub fn absent_accelerators(&self, node: &str, present: &[String]) -> Option<String> {
        let absent = self.accelerators.iter().flatten().filter(|name| !present.contains(name));
        let absent = Vec::from_iter(absent.map(|name| format!("`{}`", name.escape_debug())));
        let (name, present) = (&self.name, present.join(", "));
        (!absent.is_empty()).then(|| {
            format!("{name} may call {}, which {node} lacks; it has {present}", absent.join(", "))
        })
    }

    /// Names go into logs, labels and file names as they are, so they must be plain.
    pub fn check_name(name: &str) -> Result<(), String> {
        check_name("tenant", name)
    }

    pub(super) fn may_call(&self, accelerator: &str) -> bool {
        self.accelerators.as_ref().is_none_or(|names| names.iter().any(|it| it == accelerator))
    }

    pub(super) fn allowed(&self, present: &[String]) -> Vec<String> {
        present.iter().filter(|name| self.may_call(name)).cloned().collect()
    }
}

/// A limit of `null` is the default.
fn limits<'de, D: Deserializer<'de>>(from: D) -> Result<Limits, D::Error> {
    let given = BTreeMap::<String, Value>::deserialize(from)?.into_iter();
    let limits = given.filter(|it| !it.1.is_null()).map(|(key, value)| match value.as_u64() {
        Some(limit) => Ok((key, limit)),
        None => Err(D::Error::custom(format!("{key:?} is unknown, or is not a whole number"))),
    });
    limits.collect()
}
