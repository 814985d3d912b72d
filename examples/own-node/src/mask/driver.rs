//! What runs inside the agent.

use std::collections::BTreeMap;

use dpu_direct::host::{Caller, Driver, Metrics, Outcome, Quota, Saved, TenantId, Value, Window};
use dpu_direct::{Control, Reason, Secret};

use super::{Entry, LOAD, Load};

pub const QUOTA: Quota = Quota::new("max_secrets", "The most connections that may have a secret");

/// The tenant of each connection that has a secret. The secrets themselves are only in the node.
#[derive(Default)]
pub struct Secrets(BTreeMap<u16, TenantId>);

impl Secrets {
    fn held_by(&self, tenant: &TenantId) -> u64 {
        self.0.values().filter(|holder| *holder == tenant).count() as u64
    }
}

impl Driver for Secrets {
    fn control(&mut self, window: &mut Window, caller: &Caller, call: &Control) -> Outcome<Value> {
        let secret = (*call.argument::<Secret>("secret")?).try_into();
        let secret = secret.map_err(|_| Reason::Invalid.because("a secret has 8 bytes"))?;
        let is_full = caller.limit(&QUOTA).is_some_and(|most| self.held_by(&caller.tenant) >= most);
        if is_full && !self.0.contains_key(&caller.connection) {
            return Err(Reason::Quota.because("the tenant has all the secrets that it may"));
        }
        self.0.insert(caller.connection, caller.tenant);
        let entry = Entry { secret, is_loaded: true };
        window.command(LOAD, Load { connection: caller.connection, entry })?;
        Ok(Value::Null)
    }

    fn disconnect(&mut self, window: &mut Window, connection: u16) -> Outcome {
        self.0.remove(&connection);
        window.command(LOAD, Load { connection, entry: Entry::default() })
    }

    fn save(&self) -> Option<Saved> {
        Some(Saved::of(&self.0))
    }

    fn adopt(&mut self, _: &mut Window, saved: &Saved, _: &[u16]) -> Outcome {
        saved.read().map(|holders| self.0 = holders)
    }

    fn metrics(&mut self, _: &mut Window, metrics: &mut Metrics) -> Outcome {
        metrics.by_tenant("mask_secrets", "Connections that have a secret", |it| self.held_by(it));
        Ok(())
    }
}
