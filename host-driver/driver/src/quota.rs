//! Limits that the operator gives each tenant, and that a driver enforces.

use std::collections::BTreeMap;

/// One tenant's limits by their quotas' keys, where they are not the defaults.
pub type Limits = BTreeMap<String, u64>;

/// Something of which each tenant may have only so much.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// Its key in `tenants.json`: `max_`, and then lower-case letters, digits and underscores.
    pub key: &'static str,
    /// What it limits, as a line of help.
    pub meaning: &'static str,
    /// The limit of a tenant that has been given none.
    pub default: Option<u64>,
}

impl Quota {
    /// A quota that by default sets no limit.
    pub const fn new(key: &'static str, meaning: &'static str) -> Self {
        Self { key, meaning, default: None }
    }

    /// The same with a default.
    pub const fn by_default(self, limit: u64) -> Self {
        Self { default: Some(limit), ..self }
    }

    #[doc(hidden)]
    pub fn limit_in(&self, limits: &Limits) -> Option<u64> {
        limits.get(self.key).copied().or(self.default)
    }
}
