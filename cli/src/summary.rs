//! The figures of a simulation, for people and as JSON.

use anyhow::Result;
use dpu_sim::{Latency, Report, Split};
use dpu_workload::Totals;
use serde_json::{Value, json};

use super::console;
use super::error::usage;
use super::files::{self, Named};
use super::simulation::Finished;

/// The form and the place of a summary.
#[derive(Clone, Copy)]
pub enum Style {
    Json,
    Text,
    /// Text on standard error, because standard output carries a file.
    Aside,
}

impl Style {
    pub fn choose(json: bool, outputs: &[Named]) -> Result<Self> {
        let on_stdout = outputs.iter().find(|(_, name)| name.is_some_and(files::is_stdout));
        match (json, on_stdout) {
            (true, Some((role, _))) => {
                Err(usage(format!("--json and {role} cannot both use standard output")))
            }
            (true, None) => Ok(Self::Json),
            (false, Some(_)) => Ok(Self::Aside),
            (false, None) => Ok(Self::Text),
        }
    }

    pub fn print(self, json: Value, text: String) -> Result<()> {
        match self {
            Self::Json => console::print(json)?,
            Self::Text => console::print(text)?,
            Self::Aside => console::note(text),
        }
        Ok(())
    }
}

/// A result in both its forms, to which a command can add.
pub struct Figures {
    pub json: Value,
    pub rows: Vec<(&'static str, String)>,
}

impl Figures {
    /// Adds the keys of an object.
    pub fn extend(&mut self, more: Value) {
        if let (Value::Object(object), Value::Object(more)) = (&mut self.json, more) {
            object.extend(more);
        }
    }

    /// Adds rows after the rates and latencies.
    pub fn add_rows(&mut self, rows: impl IntoIterator<Item = (&'static str, String)>) {
        let place = self.rows.iter().take_while(|(label, _)| *label != "Mismatches").count();
        self.rows.splice(place..place, rows);
    }

    pub fn print(self, style: Style) -> Result<()> {
        style.print(self.json, table(&self.rows))
    }
}

pub struct Summary {
    pub finished: Finished,
    pub totals: Totals,
    /// Only a benchmark compares its results with a reference.
    pub mismatches: Option<u64>,
}

impl Summary {
    pub fn print(&self, style: Style) -> Result<()> {
        self.figures().print(style)
    }

    pub fn figures(&self) -> Figures {
        Figures { json: self.json(), rows: self.rows() }
    }

    fn json(&self) -> Value {
        let Finished { report, wall } = &self.finished;
        let latency = |it: Latency| json!({ "p50": it.p50, "p99": it.p99, "max": it.max });
        let mut object = json!({
            "simulated": true,
            "bytes": self.totals.bytes,
            "requests": self.totals.requests,
            "cycles": report.cycles(),
            "sim_ns": report.span.as_nanos(),
            "wall_s": wall.as_secs_f64(),
            "cycles_per_wall_s": self.cycles_per_wall_second(),
            "goodput_gbps": self.goodput_gbps(),
            "mops": self.mops(),
            "node_latency_ns": report.node_latency.map(latency),
            "client_latency_ns": report.client_latency.map(latency),
            "latency_split_ns": report.latency_split.as_ref().map(split_json),
            "counters": report.counters,
            "link": Value::from_iter(self.link_faults()),
        });
        if let Some(mismatches) = self.mismatches {
            object["mismatches"] = mismatches.into();
            object["fairness"] = report.fairness.into();
        }
        object
    }

    fn rows(&self) -> Vec<(&'static str, String)> {
        let Finished { report, wall } = &self.finished;
        let Totals { bytes, requests, .. } = self.totals;
        let plural = if requests == 1 { "" } else { "s" };
        let micros = report.span.as_nanos() as f64 / 1000.0;
        let mut rows = vec![
            ("Bytes", format!("{bytes} in {requests} request{plural}")),
            ("Cycles", format!("{} ({micros:.3} µs, simulated)", report.cycles())),
            ("Goodput", format!("{:.2} Gb/s, simulated", self.goodput_gbps())),
        ];
        if let Some(mismatches) = self.mismatches {
            let latency = |it: Latency| {
                format!("p50 {} ns, p99 {} ns, max {} ns, simulated", it.p50, it.p99, it.max)
            };
            rows.push(("Rate", format!("{:.4} million requests/s, simulated", self.mops())));
            rows.extend(report.node_latency.map(|it| ("Node latency", latency(it))));
            rows.extend(report.client_latency.map(|it| ("Client latency", latency(it))));
            rows.extend(report.latency_split.map(|it| ("Of that, mean", split_text(&it))));
            rows.extend(report.fairness.map(|it| ("Fairness", format!("{it:.3} (Jain)"))));
            rows.push(("Mismatches", mismatches.to_string()));
            let counters = report.counters.iter().map(|(name, &count)| (name.as_str(), count));
            rows.push(("Counters", nonzero(counters)));
        }
        if self.link_faults().iter().any(|&(_, count)| count > 0) {
            rows.push(("Link faults", nonzero(self.link_faults())));
        }
        let (seconds, speed) = (wall.as_secs_f64(), self.cycles_per_wall_second());
        rows.push(("Wall clock", format!("{seconds:.2} s, at {speed:.0} cycles/s")));
        rows
    }

    fn goodput_gbps(&self) -> f64 {
        8.0 * self.per_nanosecond(self.totals.bytes)
    }

    fn mops(&self) -> f64 {
        1000.0 * self.per_nanosecond(self.totals.requests)
    }

    fn per_nanosecond(&self, count: u64) -> f64 {
        count as f64 / self.finished.report.span.as_nanos().max(1) as f64
    }

    /// Idle time that the simulator skipped does not count.
    fn cycles_per_wall_second(&self) -> f64 {
        self.finished.report.evaluated_cycles as f64 / self.finished.wall.as_secs_f64()
    }

    fn link_faults(&self) -> [(&'static str, u64); 4] {
        self.finished.report.network.link_faults()
    }
}

fn split_json(split: &Split) -> Value {
    Value::from_iter(split.parts().map(|(name, part)| {
        let Latency { p50, p99, max, .. } = part.latency;
        (name, json!({ "mean": part.mean, "p50": p50, "p99": p99, "max": max }))
    }))
}

fn split_text(split: &Split) -> String {
    split.parts().map(|(name, part)| format!("{name} {:.0} ns", part.mean)).join(", ")
}

/// A line for each row that has a text.
pub fn table(rows: &[(&str, String)]) -> String {
    let rows = rows.iter().filter(|(_, text)| !text.is_empty());
    rows.map(|(label, text)| format!("{label:15} {text}")).collect::<Vec<_>>().join("\n")
}

/// What became of an outside peer's frames before they reached the node, or after they left it.
pub fn link_fates(report: &Report) -> [(&'static str, u64); 5] {
    let [lost, reordered, duplicated, corrupted] = report.network.link_faults();
    [lost, reordered, duplicated, corrupted, ("overflowed", report.network.rx_overflows)]
}

/// The counts that are not zero, four to a line.
pub fn nonzero<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let counts = counts.into_iter().filter(|&(_, count)| count > 0);
    let items: Vec<_> = counts.map(|(name, count)| format!("{name} {count}")).collect();
    let lines: Vec<_> = items.chunks(4).map(|line| line.join(", ")).collect();
    lines.join(&format!(",\n{:16}", ""))
}
