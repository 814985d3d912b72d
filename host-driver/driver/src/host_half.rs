//! What an accelerator declares to the host's software.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use dpu_abi::time::Waiting;
use hdl_gen::regmap::Ro;

use crate::{Driver, Quota};

/// A grant carries the messages of all errors, and must fit one message of the protocol.
const MAX_ERROR_BYTES: usize = 2000;
/// The keys of the quotas that the agent itself enforces.
const AGENTS_KEYS: [&str; 2] = ["max_connections", "max_slots"];

/// An accelerator's part in the host's software: its [`Driver`], and what the agent, the simulator
/// and the card's tools must know of it.
#[derive(Clone)]
#[must_use]
pub struct HostHalf {
    #[doc(hidden)]
    pub driver: Arc<dyn Fn() -> Box<dyn Driver> + Send + Sync>,
    #[doc(hidden)]
    pub calls: &'static [&'static str],
    #[doc(hidden)]
    pub releases: &'static [&'static str],
    #[doc(hidden)]
    pub quotas: &'static [Quota],
    #[doc(hidden)]
    pub errors: &'static [(u32, &'static str)],
    #[doc(hidden)]
    pub counters: Vec<(&'static str, Ro<u64>)>,
    #[doc(hidden)]
    pub waiting: Option<Ro<Waiting>>,
}

impl HostHalf {
    /// One whose driver `make` makes, and that so far declares nothing.
    pub fn new<D: Driver + 'static>(make: impl Fn() -> D + Send + Sync + 'static) -> Self {
        let driver = Arc::new(move || Box::new(make()) as _);
        let (calls, releases, quotas, errors) = Default::default();
        Self { driver, calls, releases, quotas, errors, counters: Vec::new(), waiting: None }
    }

    /// The names of the control calls that its driver answers.
    pub fn calls(self, calls: &'static [&'static str]) -> Self {
        Self { calls, ..self }
    }

    /// Those of its calls that only give something up. A tenant that has lost the accelerator can
    /// still make them, and for a session that has never had it they succeed without the driver.
    pub fn releases(self, releases: &'static [&'static str]) -> Self {
        Self { releases, ..self }
    }

    /// The quotas that its driver enforces, and that `dpu tenant` can then set.
    pub fn quotas(self, quotas: &'static [Quota]) -> Self {
        Self { quotas, ..self }
    }

    /// What the codes mean that the hardware gives with `Status::CoreError`. Every client is told,
    /// in whatever language it is written. A node's messages have about 2,000 bytes together.
    pub fn errors(self, errors: &'static [(u32, &'static str)]) -> Self {
        Self { errors, ..self }
    }

    /// Adds a counter. It is the metric `dpu_ACCELERATOR_NAME_total`, and `ACCELERATOR_NAME` among
    /// a simulation's counters.
    pub fn counter(mut self, name: &'static str, register: Ro<u64>) -> Self {
        self.counters.push((name, register));
        self
    }

    /// The register that tells how many requests only wait, and until when, by the time base that
    /// the accelerator is given. The simulator skips that time, and `dpu card dump` does not take
    /// them for stuck.
    pub fn waiting(self, register: Ro<Waiting>) -> Self {
        Self { waiting: Some(register), ..self }
    }
}

/// The host halves that a program has, by their accelerators' names.
#[derive(Clone, Default)]
pub struct HostHalves(Vec<(String, HostHalf)>);

impl HostHalves {
    /// Adds one, or says why it does not fit beside the others.
    pub fn add(&mut self, accelerator: &str, half: HostHalf) -> Result<(), String> {
        let is_plain =
            |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let keys = half.quotas.iter().map(|quota| quota.key);
        let mut names = half.counters.iter().map(|it| it.0).chain(keys.clone());
        if let Some(name) = names.clone().find(|name| !is_plain(name)) {
            return Err(format!("{name:?} is not lower-case letters, digits and underscores"));
        }
        let mut seen = BTreeSet::new();
        if let Some(name) = names.find(|&name| !seen.insert(name)) {
            return Err(format!("`{name}` is declared twice"));
        }
        let taken = Vec::from_iter(self.quotas().iter().map(|it| it.key).chain(AGENTS_KEYS));
        if let Some(key) = keys.clone().find(|it| !it.starts_with("max_") || taken.contains(it)) {
            return Err(format!("the quota `{key}` must start with `max_`, and be nobody else's"));
        }
        let errors = self.0.iter().flat_map(|it| it.1.errors).chain(half.errors);
        let bytes: usize =
            errors.map(|it| serde_json::json!([99, it.0, it.1]).to_string().len() + 1).sum();
        if bytes > MAX_ERROR_BYTES {
            return Err(format!(
                "the node's errors take {bytes} bytes, and may take {MAX_ERROR_BYTES}"
            ));
        }
        self.0.push((accelerator.into(), half));
        Ok(())
    }

    /// That of `accelerator`, if it has one.
    pub fn of(&self, accelerator: &str) -> Option<&HostHalf> {
        self.0.iter().find(|it| it.0 == accelerator).map(|it| &it.1)
    }

    /// The quotas of all.
    pub fn quotas(&self) -> Vec<Quota> {
        self.0.iter().flat_map(|it| it.1.quotas).copied().collect()
    }
}

impl fmt::Debug for HostHalves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|it| &it.0)).finish()
    }
}
