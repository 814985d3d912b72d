//! Each request's stages as a Chrome trace, which Perfetto opens.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dpu_client_core::Ack;
use serde_json::{Value, json};

use super::{Result, Split, WorldError};
use crate::network::client_host;
use crate::time::Picos;

/// When a request passed the node's port, by the first bit of each frame, and the points of its trace.
#[derive(Clone, Copy, Default)]
pub(super) struct Stages {
    pub arrived: Option<Picos>,
    pub first_read: Option<Picos>,
    pub last_data: Option<Picos>,
    pub final_write: Option<Picos>,
    /// How long the final WRITE is on the wire.
    pub final_write_takes: Picos,
    pub admitted: Option<Picos>,
    pub delivered: Option<Picos>,
    pub answered: Option<Picos>,
    pub posted: Option<Picos>,
}

impl Stages {
    /// Whose turn it is between each two times of [`inside`](Self::inside).
    const BLOCKS: [&str; 5] = ["engine", "NoC", "accelerator", "NoC", "engine"];

    /// When it entered the node and each block, and when it left; if all of that was seen.
    pub fn inside(&self) -> Option<[Picos; 6]> {
        let Self { arrived, admitted, delivered, answered, posted, final_write, .. } = *self;
        Some([arrived?, admitted?, delivered?, answered?, posted?, final_write?])
            .filter(|times| times.is_sorted())
    }
}

/// A trace that is written as requests end. A client is a process, and its requests share as few
/// threads as keep them from overlapping.
pub(super) struct Timeline {
    path: PathBuf,
    /// The first error ends the trace, and is kept for [`finish`](Self::finish).
    file: io::Result<BufWriter<File>>,
    separator: &'static str,
    /// For each client, when the latest request of each thread ended.
    lanes: BTreeMap<usize, Vec<Picos>>,
}

impl Timeline {
    pub fn create(path: &Path) -> Result<Self> {
        let mut file = BufWriter::new(File::create(path).map_err(WorldError::file(path))?);
        let file = write!(file, r#"{{"displayTimeUnit":"ns","traceEvents":["#).map(|()| file);
        Ok(Self { path: path.into(), file, separator: "", lanes: BTreeMap::new() })
    }

    /// Adds a request that has ended `now`, as one slice with a slice inside it up to each stage.
    /// If it made no READ, its time in the node has a slice for each block.
    pub fn add(
        &mut self,
        client: usize,
        ack: &Ack,
        stages: &Stages,
        split: Option<Split<Picos>>,
        now: Picos,
    ) {
        let posted = now - ack.latency.into();
        // Perfetto gives process and thread 0 a special meaning.
        let (pid, tid) = (client + 1, self.take_lane(client, posted, now) + 1);
        let slice = |name: &str, start: Picos, end: Picos| {
            let (start, end) = (start.as_nanos(), end.as_nanos());
            let (ts, dur) = (micros(start), micros(end - start));
            json!({ "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur })
        };
        let mut request = slice(&format!("request {}", ack.id.index()), posted, now);
        request["args"] = match &ack.result {
            Ok(bytes) => json!({ "bytes": bytes }),
            Err(error) => json!({ "error": error.to_string() }),
        };
        for (name, time) in split.iter().flat_map(Split::parts) {
            request["args"][format!("{name}_ns")] = time.as_nanos().into();
        }
        self.write(&request);

        let milestones = [
            ("arrived", stages.arrived),
            ("first READ", stages.first_read),
            ("last data in", stages.last_data.map(|it| it.min(stages.final_write.unwrap_or(now)))),
            ("final WRITE out", stages.final_write),
            ("completed", Some(now)),
        ];
        let (mut from, mut start) = ("posted", posted);
        for (to, time) in milestones {
            let Some(end) = time.map(|time| time.clamp(start, now)) else { continue };
            self.write(&slice(&format!("{from} → {to}"), start, end));
            (from, start) = (to, end);
        }
        if let Some(times) = stages.inside().filter(|_| stages.first_read.is_none()) {
            for (block, span) in Stages::BLOCKS.into_iter().zip(times.windows(2)) {
                self.write(&slice(block, span[0].clamp(posted, now), span[1].clamp(posted, now)));
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        let closed =
            self.file.and_then(|mut file| writeln!(file, "\n]}}").and_then(|()| file.flush()));
        closed.map_err(WorldError::file(&self.path))
    }

    fn take_lane(&mut self, client: usize, start: Picos, end: Picos) -> usize {
        if !self.lanes.contains_key(&client) {
            let args = json!({ "name": format!("client {}", client_host(client).ip) });
            self.write(
                &json!({ "ph": "M", "name": "process_name", "pid": client + 1, "args": args }),
            );
        }
        let lanes = self.lanes.entry(client).or_default();
        let lane = lanes.iter().position(|&free_at| free_at <= start).unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), end);
        lanes[lane] = end;
        lane
    }

    fn write(&mut self, event: &Value) {
        let separator = std::mem::replace(&mut self.separator, ",");
        if let Ok(file) = &mut self.file
            && let Err(error) = write!(file, "{separator}\n{event}")
        {
            self.file = Err(error);
        }
    }
}

fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}
