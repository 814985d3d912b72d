//! The figures of a run, for people and as JSON.

use std::time::Duration;

use anyhow::Result;
use dpu_sim::time::Picos;
use dpu_sim::{Report, Split};
use dpu_workload::{Measured, Totals};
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
    /// Those without a text are left out.
    pub rows: Vec<(&'static str, String)>,
}

impl Figures {
    /// Those of a simulated workload. Only a benchmark compares its results, and so has `mismatches`.
    pub fn simulated(finished: &Finished, totals: Totals, mismatches: Option<u64>) -> Self {
        let Finished { report, wall, .. } = finished;
        let (mut figures, gbps, mops) = Self::rates(totals, report.span.into());
        // Idle time that the simulator skipped does not count.
        let speed = report.evaluated_cycles as f64 / wall.as_secs_f64();
        let faults = report.network.link_faults();
        figures.extend(simulation_json(finished, report.span, &faults));
        figures.extend(json!({
            "cycles_per_wall_s": speed,
            "node_latency_ns": Value::from(report.node_latency),
            "client_latency_ns": Value::from(report.client_latency),
            "latency_split_ns": report.latency_split.as_ref().map(split_json),
        }));
        let Self { json, rows } = &mut figures;
        let micros = report.span.as_nanos() as f64 / 1000.0;
        rows.push(("Cycles", format!("{} ({micros:.3} µs, simulated)", report.cycles())));
        rows.push(("Goodput", format!("{gbps:.2} Gb/s, simulated")));
        if let Some(mismatches) = mismatches {
            json["mismatches"] = mismatches.into();
            json["fairness"] = report.fairness.into();
            rows.push(("Rate", format!("{mops:.4} million requests/s, simulated")));
            rows.extend(report.node_latency.map(|it| ("Node latency", format!("{it}, simulated"))));
            rows.extend(
                report.client_latency.map(|it| ("Client latency", format!("{it}, simulated"))),
            );
            rows.extend(report.latency_split.map(|it| ("Of that, mean", split_text(&it))));
            rows.extend(report.fairness.map(|it| ("Fairness", format!("{it:.3} (Jain)"))));
            rows.extend([("Mismatches", mismatches.to_string()), counters(report)]);
        }
        rows.push(("Link faults", nonzero(faults)));
        rows.push(("Wall clock", format!("{:.2} s, at {speed:.0} cycles/s", wall.as_secs_f64())));
        figures
    }

    /// The same on a running node.
    pub fn measured(measured: &Measured, totals: Totals, mismatches: Option<u64>) -> Self {
        let (&Measured { span, latency, is_simulated }, clock) = (measured, measured.clock());
        let (mut figures, gbps, mops) = Self::rates(totals, span);
        figures.extend(
            json!({ "simulated": is_simulated, "client_latency_ns": Value::from(latency) }),
        );
        let Self { json, rows } = &mut figures;
        match is_simulated {
            true => json["sim_ns"] = json!(span.as_nanos()),
            false => json["wall_s"] = json!(span.as_secs_f64()),
        }
        rows.push(("Time", format!("{span:.3?}, {clock}")));
        rows.push(("Goodput", format!("{gbps:.3} Gb/s, {clock}")));
        if let Some(mismatches) = mismatches {
            json["mismatches"] = mismatches.into();
            rows.push(("Rate", format!("{:.0} requests/s, {clock}", mops * 1e6)));
            rows.extend(latency.map(|it| ("Client latency", format!("{it}, {clock}"))));
            rows.push(("Mismatches", mismatches.to_string()));
        }
        figures
    }

    /// Those of a simulation that has exchanged `frames` with a peer outside for `span`.
    pub fn of_frames(finished: &Finished, span: Picos, frames: &[(&str, u64)]) -> Self {
        let mut figures = Self::of_service(finished, span);
        figures.json["frames"] = frames.iter().copied().collect();
        figures
    }

    /// Those of a simulation that has served others for `span`.
    pub fn of_service(finished: &Finished, span: Picos) -> Self {
        let Report { network, evaluated_cycles, .. } = &finished.report;
        let fates = [&network.link_faults()[..], &[("overflowed", network.rx_overflows)]].concat();
        let mut json = simulation_json(finished, span, &fates);
        json["evaluated_cycles"] = json!(evaluated_cycles);
        Self { json, rows: vec![counters(&finished.report), ("Link faults", nonzero(fates))] }
    }

    /// What every workload has, and then its Gb/s and its millions of requests a second.
    fn rates(Totals { bytes, requests }: Totals, span: Duration) -> (Self, f64, f64) {
        let per_nanosecond = |count: u64| count as f64 / span.as_nanos().max(1) as f64;
        let (gbps, mops) = (8.0 * per_nanosecond(bytes), 1000.0 * per_nanosecond(requests));
        let json =
            json!({ "bytes": bytes, "requests": requests, "goodput_gbps": gbps, "mops": mops });
        let plural = if requests == 1 { "" } else { "s" };
        let rows = vec![("Bytes", format!("{bytes} in {requests} request{plural}"))];
        (Self { json, rows }, gbps, mops)
    }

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
        let rows = self.rows.iter().filter(|(_, text)| !text.is_empty());
        let lines = Vec::from_iter(rows.map(|(label, text)| format!("{label:15} {text}")));
        style.print(self.json, lines.join("\n"))
    }
}

/// The keys of every simulation. `link` is what became of frames on their way.
pub fn simulation_json(finished: &Finished, span: Picos, link: &[(&str, u64)]) -> Value {
    json!({
        "simulated": true,
        "cycles": span.cycles(),
        "sim_ns": span.as_nanos(),
        "wall_s": finished.wall.as_secs_f64(),
        "counters": finished.report.counters,
        "link": Value::from_iter(link.iter().copied()),
    })
}

fn counters(report: &Report) -> (&'static str, String) {
    ("Counters", nonzero(report.counters.iter().map(|(name, &count)| (name.as_str(), count))))
}

fn split_json(split: &Split) -> Value {
    Value::from_iter(split.parts().map(|(name, part)| {
        let mut json = Value::from(part.latency);
        json["mean"] = part.mean.into();
        (name, json)
    }))
}

fn split_text(split: &Split) -> String {
    split.parts().map(|(name, part)| format!("{name} {:.0} ns", part.mean)).join(", ")
}

/// The counts that are not zero, four to a line.
pub fn nonzero<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let counts = counts.into_iter().filter(|&(_, count)| count > 0);
    let items: Vec<_> = counts.map(|(name, count)| format!("{name} {count}")).collect();
    let lines: Vec<_> = items.chunks(4).map(|line| line.join(", ")).collect();
    lines.join(&format!(",\n{:16}", ""))
}
