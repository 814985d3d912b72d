//! Every tenant that there has been, and the text in which a list of them is kept.

use std::collections::{BTreeMap, BTreeSet};

use dpu_driver::Quota;
use serde::{Deserialize, Serialize};

use super::Tenant;

const VERSION: u32 = 1;
pub(super) const MAX_LIST_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
struct List<T> {
    version: u32,
    tenants: T,
}

/// Tenants in the order of their creation. None ever leaves, and none that is revoked comes back,
/// so a list that is incomplete or out of date can neither end a tenant nor revive one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Roster(Vec<Tenant>);

impl Roster {
    /// With the revoked ones whose names have passed on.
    pub fn all(&self) -> &[Tenant] {
        &self.0
    }

    pub fn active(&self) -> impl Iterator<Item = &Tenant> {
        self.0.iter().filter(|tenant| !tenant.revoked)
    }

    /// One for each name: the tenant that has it, or else the last that had it.
    pub fn by_name(&self) -> Vec<Tenant> {
        let places = || self.0.iter().enumerate();
        let ranked = places().filter(|it| it.1.revoked).chain(places().filter(|it| !it.1.revoked));
        let holders = BTreeMap::from_iter(ranked.map(|(place, tenant)| (key(tenant), place)));
        let places = BTreeSet::from_iter(holders.into_values());
        places.into_iter().map(|place| self.0[place].clone()).collect()
    }

    pub fn find(&self, name: &str) -> Option<Tenant> {
        self.by_name().into_iter().find(|tenant| tenant.name.eq_ignore_ascii_case(name))
    }

    /// Takes up the limits, the revocations and the new tenants of `listed`. An entry cannot take a
    /// name from a tenant that is not revoked.
    pub fn absorb(&mut self, listed: &[Tenant]) {
        let places = self.0.iter().enumerate().map(|(place, it)| (it.fingerprint, place));
        let places = BTreeMap::from_iter(places);
        for tenant in listed.iter().filter(|it| it.revoked) {
            places.get(&tenant.fingerprint).inspect(|&&place| self.0[place].revoked = true);
        }
        let mut names = BTreeSet::from_iter(self.active().map(key));
        for tenant in listed {
            match places.get(&tenant.fingerprint).map(|&place| &mut self.0[place]) {
                Some(known) if known.revoked => {}
                Some(known) if key(known) == key(tenant) => *known = tenant.clone(),
                Some(known) if names.insert(key(tenant)) => {
                    names.remove(&key(known));
                    *known = tenant.clone();
                }
                Some(known) => *known = Tenant { name: known.name.clone(), ..tenant.clone() },
                None if tenant.revoked || names.insert(key(tenant)) => self.0.push(tenant.clone()),
                None => {}
            }
        }
    }

    /// Where `listed`, which has been absorbed, could not have its way.
    pub fn disagreements(&self, listed: &[Tenant]) -> Vec<String> {
        let on_list = BTreeSet::from_iter(listed.iter().map(|it| it.fingerprint));
        let active = BTreeSet::from_iter(self.active().map(|it| it.fingerprint));
        let missing = self.active().filter(|it| !on_list.contains(&it.fingerprint));
        let void = listed.iter().filter(|it| !it.revoked && !active.contains(&it.fingerprint));
        let missing = names(missing).map(|names| {
            format!("lacks tenants that stay until `dpu tenant revoke` ends them: {names}")
        });
        let void = names(void).map(|names| {
            format!("has entries whose credentials are revoked or replaced, and stay so: {names}")
        });
        missing.into_iter().chain(void).collect()
    }
}

fn key(tenant: &Tenant) -> String {
    tenant.name.to_ascii_lowercase()
}

fn names<'a>(tenants: impl Iterator<Item = &'a Tenant>) -> Option<String> {
    const MOST_SHOWN: usize = 8;
    let names = Vec::from_iter(tenants.map(|it| it.name.as_str()));
    match names.split_at(names.len().min(MOST_SHOWN)) {
        ([], _) => None,
        (shown, []) => Some(shown.join(", ")),
        (shown, rest) => Some(format!("{} and {} more", shown.join(", "), rest.len())),
    }
}

pub(super) fn to_text(tenants: &[Tenant]) -> Result<String, String> {
    let list = List { version: VERSION, tenants };
    let text = serde_json::to_string_pretty(&list).expect("tenants have a JSON form") + "\n";
    check_size(&text).map(|()| text)
}

/// An empty text lists nobody.
pub(super) fn parse(text: &str, quotas: &[Quota]) -> Result<Vec<Tenant>, String> {
    check_size(text)?;
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let List::<Option<serde::de::IgnoredAny>> { version, .. } =
        serde_json::from_str(text).map_err(|it| it.to_string())?;
    if version != VERSION {
        return Err(format!("it has version {version}, and this program knows version {VERSION}"));
    }
    let List::<Vec<Tenant>> { tenants, .. } =
        serde_json::from_str(text).map_err(|it| it.to_string())?;
    let (mut names, mut fingerprints) = (BTreeSet::new(), BTreeSet::new());
    for tenant @ Tenant { name, fingerprint, revoked, limits, .. } in &tenants {
        Tenant::check_name(name).map_err(|rule| format!("{name:?}: {rule}"))?;
        // A restriction that this program does not know must not be dropped in silence.
        if let Some(key) = limits.keys().find(|key| quotas.iter().all(|it| it.key != *key)) {
            return Err(format!(
                "`{name}` has {key:?}, which is no quota that this program knows; correct the key, \
                 or use the program that has its accelerator"
            ));
        }
        if !(*revoked || names.insert(key(tenant))) || !fingerprints.insert(fingerprint) {
            return Err(format!("`{name}` has another tenant's name or fingerprint"));
        }
    }
    Ok(tenants)
}

fn check_size(text: &str) -> Result<(), String> {
    match text.len() <= MAX_LIST_BYTES {
        true => Ok(()),
        false => Err(format!("the list of tenants may have at most {MAX_LIST_BYTES} bytes")),
    }
}
