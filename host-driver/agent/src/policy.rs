//! What the agent allows a connection.

use std::time::Duration;

use dpu_abi::registers::QpPolicy;
use dpu_abi::sizes::Mtu;
use dpu_abi::time::ticks;
use dpu_driver::{Limits, TenantId};
use dpu_protocol::hexadecimal;
use hdl_gen::U;
use serde::{Deserialize, Serialize};

use super::AgentError;

/// What a connection may call, and how patient the node is with its client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// The accelerators that it may call; by default `None`, which allows all.
    pub accelerators: Option<Vec<String>>,
    /// Whose it is; by default one tenant's, who has all such connections.
    #[serde(with = "hexadecimal")]
    pub tenant: TenantId,
    /// What that tenant is called; by default `default`.
    pub tenant_name: String,
    /// The tenant's limits in the accelerators, where they are not the defaults.
    pub limits: Limits,
    /// The time without progress after which the node resends; 64 µs by default. Each further
    /// time-out in a row is longer, by up to 67 ms.
    pub timeout: Duration,
    /// How many time-outs in a row it survives: at most 31, the default, which last 1.5 s.
    pub retry_limit: u8,
    /// How many RNR NAKs in a row it survives: by default 6, since 7 would mean no limit.
    pub rnr_retry_limit: u8,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            accelerators: None,
            tenant: TenantId::default(),
            tenant_name: "default".into(),
            limits: Limits::new(),
            timeout: Duration::from_micros(64),
            retry_limit: 31,
            rnr_retry_limit: 6,
        }
    }
}

impl Policy {
    pub(super) fn for_queue_pair(&self, mtu: Mtu) -> Result<QpPolicy, AgentError> {
        let ticks = ticks(self.timeout);
        Ok(QpPolicy {
            mtu,
            timeout: U::checked(ticks)
                .filter(|_| ticks > 0)
                .ok_or(AgentError::OutOfRange("the node's time-out", "above 0 and at most 17 s"))?,
            retry_limit: U::checked(self.retry_limit.into())
                .ok_or(AgentError::OutOfRange("the retry limit", "at most 31"))?,
            rnr_retry_limit: U::checked(self.rnr_retry_limit.into())
                .ok_or(AgentError::OutOfRange("the RNR retry limit", "at most 7"))?,
        })
    }

    /// The name and index of each allowed accelerator, among those that a node has.
    pub(super) fn allowed(&self, present: &[String]) -> Result<Vec<(String, u8)>, AgentError> {
        let wanted = self.accelerators.as_deref().unwrap_or(present);
        if let Some(absent) = wanted.iter().find(|name| !present.contains(name)) {
            return Err(AgentError::UnknownAccelerator(absent.clone()));
        }
        Ok(present.iter().cloned().zip(0..).filter(|(name, _)| wanted.contains(name)).collect())
    }
}
