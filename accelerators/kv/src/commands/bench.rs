//! `dpu bench kv`: YCSB's workloads on the cache.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, value_parser};
use dpu_cli::console::{self, progress};
use dpu_cli::destination::{Destination, Timed};
use dpu_cli::files;
use dpu_cli::plot::Plot;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, require_accelerator, usage, values};
use dpu_hw::Node;
use dpu_kv_host::workload::ycsb::{Distribution, Trace, Workload};
use dpu_kv_host::workload::{Filling, KvBench, KvOutcome, KvWork};
use dpu_workload::Site;
use serde_json::{Value, json};

/// Batches are for small items, and one has room for only seven of YCSB's keys.
const BATCHED_KEY_BYTES: usize = 8;
const DEFAULT_RECORDS: u64 = 10_000;
/// In millions a second: from one a second to more than any link carries.
const RATES: RangeInclusive<f64> = 1e-6..=1000.0;

/// YCSB's workloads on the key-value cache, with every result checked
#[derive(clap::Args)]
#[command(group = ArgGroup::new("work").required(true))]
pub struct Arguments {
    /// YCSB's a (50% reads), b (95%), c (100%), d (95%, of the latest) or f (read-modify-write)
    #[arg(long, value_name = "LETTER", group = "work")]
    workload: Option<Workload>,
    /// Replay the output of YCSB's `basic` binding instead; - is standard input
    #[arg(long, value_name = "FILE", group = "work", conflicts_with = "ops")]
    trace: Option<PathBuf>,
    /// Instead, find how much of the memory holds keys and values before the first eviction
    #[arg(long, group = "work")]
    #[arg(conflicts_with_all = ["node", "records", "ops", "clients", "depth", "rate", "beside_aes", "batch"])]
    fill: bool,
    /// The records that are loaded first [default: 10000, and none for a trace]
    #[arg(long, value_name = "N")]
    records: Option<u64>,
    /// The operations of all clients together
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    ops: u64,
    /// The bytes in each value, up to 4096; or MIN..MAX, to draw them evenly
    #[arg(long, value_name = "BYTES", default_value = "64", value_parser = value_sizes)]
    value_size: RangeInclusive<usize>,
    /// The bytes in each key, which is then its record's number [default: YCSB's keys, or 8 with --batch]
    #[arg(long, value_name = "BYTES", conflicts_with = "trace")]
    key_size: Option<usize>,
    /// Which records are asked for: zipfian, as in YCSB's workloads, or uniform
    #[arg(long, value_name = "NAME", default_value = "zipfian", conflicts_with_all = ["trace", "fill"])]
    distribution: Distribution,
    /// Put up to this many reads that follow each other in one request, as far as it has room
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "rate")]
    batch: Option<u32>,
    /// The clients, each with its own connection
    #[arg(long, value_name = "N", default_value_t = 1)]
    clients: u32,
    /// The requests that each client keeps in flight
    #[arg(long, value_name = "N", default_value_t = 8)]
    depth: u32,
    /// Let operations arrive at random (Poisson), at this many million a second in all
    #[arg(long, value_name = "MILLIONS", value_parser = rate)]
    rate: Option<f64>,
    /// Let another tenant encrypt as fast as it can meanwhile
    #[arg(long, conflicts_with = "node")]
    beside_aes: bool,
    /// Draw the distribution of the clients' latency (SVG)
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { trace, plot, destination, .. } = arguments;
    let node = destination.node(common, dpu_kv_host::abi::NAME)?;
    let (inputs, outputs) = ([("--trace", trace.as_deref())], [("--plot", plot.as_deref())]);
    let style = destination.check_files(common, &inputs, &outputs)?;
    let (bench, work) = (arguments.bench(common)?, arguments.work()?);
    bench.check(work.as_ref(), node.as_ref().map(Node::sizes)).map_err(usage)?;
    let plot = Plot::create(plot)?;
    let ignored_lines = match &work {
        Some(KvWork::Trace(trace)) => Some(show_ignored(trace)),
        _ => None,
    };
    if let Some((node, neighbour)) = node.as_ref().zip(bench.neighbour.as_ref()) {
        require_accelerator(node, neighbour.accelerator)?;
    }

    let measure = |site: Site| {
        // The benchmark counts the bytes of values itself.
        let progress = &mut *progress("Measuring", None);
        Ok(match (site, &work) {
            (Site::Simulated(target), Some(work)) => bench.run(work, target, progress),
            (Site::Simulated(target), None) => bench.fill(target, progress),
            (site, Some(work)) => site.with_target(|it| bench.run_remotely(work, it, progress)),
            (_, None) => bail!("--fill needs a simulated node"),
        }?)
    };
    let (outcome, timed) = destination.run(common, node.as_ref(), || Box::new(drop), measure)?;
    let (clock, timed) = match timed {
        Timed::Measured(it) => (it.clock(), Timed::Measured(outcome.measured(it))),
        simulated => ("simulated", simulated),
    };
    let mut figures = timed.figures(outcome.totals, Some(outcome.mismatches));
    describe(&outcome, clock, &mut figures);
    if let Some(filling) = &outcome.filling {
        describe_filling(filling, &mut figures);
    }
    if let Some(count) = ignored_lines {
        figures.extend(json!({ "ignored_lines": count }));
        figures.add_rows([("Ignored lines", count.to_string())]);
    }
    figures.print(style)?;
    let KvOutcome { mismatches, gets, .. } = outcome;
    ensure!(mismatches == 0, "{mismatches} of {gets} GETs did not find what the key held");

    let kinds = [("GET", &outcome.get_latencies), ("SET", &outcome.set_latencies)];
    plot.distribution(&arguments.title(), &kinds)
}

impl Arguments {
    fn bench(&self, common: &Common) -> Result<KvBench> {
        let &Self { clients, depth, rate, beside_aes, distribution, .. } = self;
        let key_bytes = self.key_size.or(self.batch.and(self.workload).map(|_| BATCHED_KEY_BYTES));
        let batch = self.batch.unwrap_or(1) as usize;
        let records = self.records.or(self.workload.map(|_| DEFAULT_RECORDS)).unwrap_or(0);
        let (value_bytes, seed) = (self.value_size.clone(), self.destination.simulation.seed);
        let neighbour = beside_aes.then(|| common.neighbour("aes")).transpose()?;
        Ok(KvBench {
            records,
            value_bytes,
            key_bytes,
            distribution,
            batch,
            clients,
            depth,
            rate,
            neighbour,
            seed,
        })
    }

    /// `None` stands for `--fill`.
    fn work(&self) -> Result<Option<KvWork>> {
        let Some(path) = &self.trace else {
            return Ok(self.workload.map(|workload| KvWork::Core(workload, self.ops)));
        };
        let trace = Trace::parse(&files::read_text(path, Trace::MAX_BYTES)?);
        let trace = trace.with_context(|| format!("cannot replay {}", path.display()))?;
        Ok(Some(KvWork::Trace(trace)))
    }

    fn title(&self) -> String {
        let Self { clients, depth, .. } = self;
        match self.workload {
            Some(workload) => format!("YCSB-{workload:?}: clients {clients}, depth {depth}"),
            None if self.fill => "Reading a full cache".into(),
            None => format!("A YCSB trace: clients {clients}, depth {depth}"),
        }
    }
}

/// Shows where a trace has lines that are no operations, and gives their number.
fn show_ignored(trace: &Trace) -> usize {
    let ignored = trace.ignored();
    if ignored.lines > 0 {
        console::note(format!("note: ignored lines, which are no operations: {}", ignored.lines));
    }
    for (lines, start) in &ignored.stretches {
        console::note(match (lines.start(), lines.end()) {
            (first, last) if first == last => format!("  line {first}: {start}"),
            (first, last) => format!("  lines {first} to {last}: {start}"),
        });
    }
    ignored.lines
}

fn describe(outcome: &KvOutcome, clock: &str, figures: &mut Figures) {
    let &KvOutcome { operations, gets, hits, refused_sets, evictions, .. } = outcome;
    let (get, set) = (outcome.get_latencies.latency(), outcome.set_latencies.latency());
    let keys = outcome.keys;
    let mkeys = figures.json["mops"]
        .as_f64()
        .map(|mops| mops * keys as f64 / outcome.totals.requests as f64);
    figures.extend(json!({
        "operations": operations,
        "mkeys": mkeys,
        "gets": gets,
        "hits": hits,
        "hit_rate": outcome.hit_rate(),
        "refused_sets": refused_sets,
        "evictions": evictions,
        "get_latency_ns": Value::from(get),
        "set_latency_ns": Value::from(set),
        "client_latency_cdf": outcome.latencies.distribution(),
        "aes_goodput_gbps": outcome.neighbour_gbps,
    }));
    let latency = |it| format!("{it}, {clock}");
    let count = |count: u64| (count > 0).then(|| count.to_string());
    let rows = [
        (
            "Keys",
            mkeys
                .filter(|_| keys > outcome.totals.requests)
                .map(|it| format!("{it:.4} million/s, {clock}")),
        ),
        ("Hits", outcome.hit_rate().map(|it| format!("{:.2}% of {gets} GETs", 100.0 * it))),
        ("Client GETs", get.map(latency)),
        ("Client SETs", set.map(latency)),
        ("Evictions", evictions.and_then(count)),
        ("Refused SETs", count(refused_sets)),
        ("AES beside it", outcome.neighbour_gbps.map(|it| format!("{it:.2} Gb/s, {clock}"))),
    ];
    figures.add_rows(rows.into_iter().filter_map(|(label, text)| Some((label, text?))));
}

fn describe_filling(filling: &Filling, figures: &mut Figures) {
    let &Filling { records, bytes, capacity_bytes, .. } = filling;
    let share = bytes as f64 / capacity_bytes as f64;
    figures.extend(json!({
        "memory_used": share,
        "records": records,
        "stored_bytes": bytes,
        "capacity_bytes": capacity_bytes,
    }));
    let text =
        format!("{:.1}%: {bytes} of {capacity_bytes} bytes, {records} records", 100.0 * share);
    figures.add_rows([("Memory used", text)]);
}

fn value_sizes(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let [least, most] = [least, most.trim_start_matches('=')].map(values::size);
    let sizes = least? as usize..=most? as usize;
    if sizes.is_empty() { Err("the smaller size comes first".into()) } else { Ok(sizes) }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().parse().ok().filter(|it| RATES.contains(it));
    rate.ok_or("expected millions of operations a second, from 0.000001 to 1000")
}
