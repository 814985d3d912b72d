//! Watches the node's output while a workload waits for acks.

use dpu_client_core::Ack;
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, World, WorldError};

use crate::Progress;

const FIRST_INTERVAL: Picos = Picos::from_nanos(2000);
/// At this many samples, every other one goes and the interval doubles.
const MAX_SAMPLES: usize = 128;
/// A little more than the longest frame takes.
const FRAME_TIME: Picos = Picos::from_nanos(400);
/// A fraction of a second of wall-clock time, when the node is busy.
const PROGRESS_INTERVAL: Picos = Picos::from_nanos(20_000);

/// How much the node had written by some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The time since the first request was posted.
    pub time: Picos,
    /// The payload of the node's WRITEs, resends aside.
    pub bytes: u64,
}

/// Reports progress, and keeps a bounded number of evenly spaced [`Sample`]s.
pub(super) struct Meter<'a> {
    progress: Progress<'a>,
    start: Picos,
    written_before: u64,
    interval: Picos,
    due: Picos,
    samples: Vec<Sample>,
}

impl<'a> Meter<'a> {
    pub fn new(progress: Progress<'a>) -> Self {
        let (interval, due) = (FIRST_INTERVAL, FIRST_INTERVAL);
        Self { progress, start: Picos(0), written_before: 0, interval, due, samples: Vec::new() }
    }

    pub fn start(&mut self, world: &World) {
        (self.start, self.written_before) = (world.now(), world.written_bytes());
    }

    /// Runs until some client has an ack, or gives `None` if no request is outstanding.
    pub fn next_ack(&mut self, world: &mut World) -> Result<Option<(ClientId, Ack)>, WorldError> {
        while world.outstanding() > 0 {
            let before = self.sample(world);
            let ack = world.next_ack(self.patience(before.time))?;
            let after = self.sample(world);
            let has_written = after.bytes > before.bytes;
            if has_written {
                (self.progress)(after.bytes);
            }
            // A frame's bytes are counted at its first bit. Only then, or in a pause, is it known
            // what has left; a sample at another time could seem to beat the line rate.
            if (has_written && before.time >= self.due) || after.time >= self.due + FRAME_TIME {
                self.keep(Sample { time: after.time, bytes: before.bytes });
            }
            if ack.is_some() {
                return Ok(ack);
            }
        }
        Ok(None)
    }

    /// The samples, of which the last is of this moment.
    pub fn finish(mut self, world: &World) -> Vec<Sample> {
        let last = self.sample(world);
        self.samples.retain(|sample| sample.time + FRAME_TIME < last.time);
        self.samples.push(last);
        self.samples
    }

    fn sample(&self, world: &World) -> Sample {
        Sample {
            time: world.now() - self.start,
            bytes: world.written_bytes() - self.written_before,
        }
    }

    fn patience(&self, time: Picos) -> Picos {
        if time >= self.due {
            return Picos::CYCLE;
        }
        // Growing with the run, so that a long idle time takes few steps.
        (self.due - time).min(PROGRESS_INTERVAL.max(Picos(time.0 / 1024)))
    }

    fn keep(&mut self, sample: Sample) {
        self.samples.push(sample);
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.iter().copied().skip(1).step_by(2).collect();
            self.interval = self.interval * 2;
        }
        self.due = sample.time + self.interval;
    }
}
