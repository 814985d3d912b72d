//! What the runs of a check have shown.

use dpu_cli::summary::Figures;
use dpu_sim::time::Picos;
use serde_json::json;

use super::difference::Difference;

/// Whether something changes the result.
#[derive(Default)]
pub enum Effect {
    /// An earlier run failed.
    #[default]
    Untried,
    None,
    Changes(Difference),
}

#[derive(Default)]
pub struct Verdict {
    /// That of the first run, which has no stalls.
    pub result: Option<Vec<u8>>,
    /// The cycles in which that run waited for the core.
    pub cycles: Option<u64>,
    /// `None` if nothing was expected.
    pub is_expected: Option<bool>,
    /// The runs with stalls that gave the same result.
    pub stalled_runs: u32,
    pub initial_state: Effect,
    pub other_client: Effect,
    pub same_client: Effect,
    pub is_shared: bool,
    /// In which run, and why.
    pub failure: Option<String>,
    /// Where the result of that run went wrong, if it had one.
    pub wrong_byte: Option<usize>,
}

impl Effect {
    fn is_there(&self) -> Option<bool> {
        match self {
            Self::Untried => None,
            known => Some(matches!(known, Self::Changes(_))),
        }
    }

    fn words(&self, meaning: &str) -> String {
        match self {
            Self::Untried => String::new(),
            Self::None => "no effect".to_owned(),
            Self::Changes(difference) => format!("{meaning}:\n{:16}{difference}", ""),
        }
    }
}

impl Verdict {
    pub fn figures(&self, input_bytes: usize) -> Figures {
        let output_bytes = self.result.as_ref().map(Vec::len);
        let gbps = |bytes: usize| {
            Some(8000.0 * bytes as f64 / (self.cycles?.max(1) * Picos::CYCLE.0) as f64)
        };
        let (input_gbps, output_gbps) = (gbps(input_bytes), output_bytes.and_then(gbps));
        let json = json!({
            "simulated": true,
            "passed": self.failure.is_none(),
            "failure": self.failure,
            "first_wrong_byte": self.wrong_byte,
            "input_bytes": input_bytes,
            "output_bytes": output_bytes,
            "as_expected": self.is_expected,
            "cycles": self.cycles,
            "input_gbps": input_gbps,
            "output_gbps": output_gbps,
            "stalled_runs": self.stalled_runs,
            "depends_on_initial_state": self.initial_state.is_there(),
            "depends_on_other_client": self.other_client.is_there(),
            "depends_on_same_client": self.same_client.is_there(),
        });
        let result = output_bytes.map(|bytes| match self.is_expected {
            Some(true) => format!("{bytes} bytes, as expected"),
            Some(false) => format!("{bytes} bytes, not as expected"),
            None => format!("{bytes} bytes; --expect or --reference would check them"),
        });
        let rate = self.cycles.zip(input_gbps.zip(output_gbps)).map(|(cycles, (input, output))| {
            format!("{input:.2} Gb/s in and {output:.2} Gb/s out, over {cycles} cycles, simulated")
        });
        let stalls = (self.stalled_runs > 0)
            .then(|| format!("no effect in {} runs, and no broken handshake", self.stalled_runs));
        let leak = match self.is_shared {
            true => "the result depends on the request before",
            false => "the result depends on the request before, so the core must not be `shared`",
        };
        let rows = vec![
            ("Result", result.unwrap_or_default()),
            ("Rate", rate.unwrap_or_default()),
            ("Stalls", stalls.unwrap_or_default()),
            ("Initial state", self.initial_state.words("the core reads what nothing has set")),
            ("Other client", self.other_client.words(leak)),
            ("Same client", self.same_client.words("the result depends on the request before")),
            ("Verdict", if self.failure.is_none() { "passed" } else { "failed" }.to_owned()),
        ];
        Figures { json, rows }
    }
}
