//! Figures in Prometheus's text format.

use std::fmt::{Display, Write};

use crate::TenantId;

/// The page at an agent's `/metrics`.
///
/// Each name gets `dpu_` in front, and all but letters and digits in it become `_`. One that ends
/// in `_total` is a counter, and any other a gauge. `help` is a sentence without its full stop.
pub struct Metrics {
    tenants: Vec<(TenantId, String)>,
    text: String,
}

impl Metrics {
    /// An empty page, for these tenants and their names.
    #[doc(hidden)]
    pub fn new(tenants: Vec<(TenantId, String)>) -> Self {
        Self { tenants, text: String::new() }
    }

    /// Adds a metric with one value.
    pub fn one(&mut self, name: &str, help: &str, value: u64) {
        self.add(name, help, [(String::new(), value)]);
    }

    /// Adds a metric with a value for each tenant that is not revoked.
    pub fn by_tenant(&mut self, name: &str, help: &str, value: impl Fn(&TenantId) -> u64) {
        let samples = Vec::from_iter(self.tenants.iter().map(|it| (it.1.clone(), value(&it.0))));
        self.by(name, help, "tenant", samples);
    }

    /// Adds a metric with a value for each value of a label, all of which are plain words.
    #[doc(hidden)]
    pub fn by(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (impl Display, u64)>,
    ) {
        let labelled = |(key, value)| (format!("{{{label}=\"{key}\"}}"), value);
        self.add(name, help, samples.into_iter().map(labelled));
    }

    #[doc(hidden)]
    pub fn into_text(self) -> String {
        self.text
    }

    fn add(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) {
        let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let help = help.replace('\\', "\\\\").replace('\n', "\\n");
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP dpu_{name} {help}.\n# TYPE dpu_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(self.text, "dpu_{name}{labels} {value}");
        }
    }
}
