//! Chooses the one tenant of each core that is not shared, and remembers the choice.
//!
//! The node knows whose data a core holds, and that decides while it holds any. A clean core is for
//! the tenants whose list of accelerators names it, or else for all; of those, the first to connect
//! has it for as long as it stays one of them.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use dpu_protocol::handshake::Withheld;
use dpu_protocol::session::FileError;
use dpu_protocol::{Fingerprint, hexadecimal};
use serde::{Deserialize, Serialize};

use super::{Service, SessionId, Store, Tenant};
use crate::{AgentError, AnyAgent, Mark, PrivateCore};

const FILE: &str = "cores.json";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

/// The choices so far. Without a store they last as long as the service.
#[derive(Default)]
pub(super) struct Holders {
    store: Option<Store>,
    by_core: BTreeMap<String, Holder>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    cores: BTreeMap<String, Holder>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Holder {
    /// For people to read. A tenant that is created again under it is another.
    tenant: String,
    #[serde(with = "hexadecimal")]
    fingerprint: Fingerprint,
}

impl Holders {
    pub fn open(store: Store) -> Result<Self, FileError> {
        let path = store.path(FILE);
        let Record { version, cores } = match hdl_files::read_text(&path, MAX_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Record { version: VERSION, cores: BTreeMap::new() }
            }
            read => serde_json::from_slice(&read.map_err(FileError::at(&path))?)
                .map_err(|cause| FileError::invalid(&path, cause))?,
        };
        if version != VERSION {
            let cause =
                format!("it has version {version}, and this program knows version {VERSION}");
            return Err(FileError::invalid(&path, cause));
        }
        Ok(Self { store: Some(store), by_core: cores })
    }

    /// Makes `tenant` the holder of `core`, once that is on disk. Gives whether it is news.
    fn choose(&mut self, core: &str, tenant: &Tenant) -> Result<bool, FileError> {
        if self.by_core.get(core).is_some_and(|it| it.fingerprint == tenant.fingerprint) {
            return Ok(false);
        }
        let mut record = Record { version: VERSION, cores: self.by_core.clone() };
        let holder = Holder { tenant: tenant.name.clone(), fingerprint: tenant.fingerprint };
        record.cores.insert(core.to_owned(), holder);
        let text = serde_json::to_string_pretty(&record).expect("holders have a JSON form") + "\n";
        self.store.as_ref().map_or(Ok(()), |store| store.keep(FILE, text.as_bytes()))?;
        self.by_core = record.cores;
        Ok(true)
    }
}

impl Service {
    /// Gives a session's tenant the cores that it may have, and tells why it gets no others.
    pub(super) fn assign_cores(
        &mut self,
        id: SessionId,
        agent: &mut AnyAgent,
    ) -> Result<Vec<(String, Withheld)>, AgentError> {
        let (tenant, mut withheld) = (self.tenant_of(id).clone(), Vec::new());
        for core in agent.private_cores()?.into_iter().filter(|it| tenant.may_call(&it.name)) {
            let outcome = self.judge(&core, &tenant).and_then(|()| {
                let chosen = self.holders.choose(&core.name, &tenant);
                chosen
                    .map_err(|it| (Withheld::Unrecorded, format!("cannot record the choice: {it}")))
            });
            let name = core.name;
            match outcome {
                Ok(false) => {}
                Ok(true) => {
                    self.log(id, format!("`{name}` is not shared, and now serves this tenant"));
                }
                Err((reason, details)) => {
                    let line = format!("it may not call `{name}`, which is not shared: {details}");
                    self.log(id, line);
                    withheld.push((name, reason));
                }
            }
        }
        Ok(withheld)
    }

    /// Why `tenant` may not have `core`: what its client is told, and what the operator is.
    fn judge(&self, core: &PrivateCore, tenant: &Tenant) -> Result<(), (Withheld, String)> {
        if core.user == Some(Mark::of_tenant(&tenant.fingerprint)) {
            return Ok(());
        }
        let allowed = self.tenants.values().filter(|it| !it.revoked && it.may_call(&core.name));
        let (named, others): (Vec<_>, Vec<_>) = allowed.partition(|it| it.accelerators.is_some());
        if let Some(first) = named.first().filter(|_| tenant.accelerators.is_none()) {
            return Err((
                Withheld::Reserved,
                format!("it is among the accelerators of {}", first.name),
            ));
        }
        let chosen = self.holders.by_core.get(&core.name).map(|it| it.fingerprint);
        let rivals = if named.is_empty() { others } else { named };
        if let Some(holder) =
            rivals.iter().find(|it| Some(it.fingerprint) == chosen && **it != tenant)
        {
            return Err((
                Withheld::Taken,
                format!("it serves {}, who connected first", holder.name),
            ));
        }
        let Some(mark) = core.user else { return Ok(()) };
        let former = self.tenants.values().find(|it| Mark::of_tenant(&it.fingerprint) == mark);
        let former = match former {
            Some(it) if it.revoked => format!("the revoked tenant {}", it.name),
            Some(it) => it.name.clone(),
            None if mark.is_tenant() => "another tenant".to_owned(),
            None => "a set-up's fixed queue pairs".to_owned(),
        };
        let details = format!("it may hold data of {former}, until the FPGA is programmed again");
        Err((Withheld::Uncleared, details))
    }
}
