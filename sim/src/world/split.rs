//! Where a request's time goes.

use super::report::{Latency, Samples};
use super::timeline::Stages;
use crate::time::Picos;

/// The parts of a request's latency. Their means add up to that of the client's latency, and the
/// last three to that of the node's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split<T = Part> {
    /// The client's RNIC and host memory, and its wait for the link.
    pub client: T,
    /// The link's delay both ways, and the bits of the final WRITE.
    pub wire: T,
    /// From the first bit in until the gate admits it, and from the final WRITE's posting until its
    /// first bit out.
    pub engine: T,
    /// From the gate to the accelerator, and from there to the engine.
    pub noc: T,
    /// From the request's first beat to the result's last. That includes its READs' round trips.
    pub accelerator: T,
}

/// One part of a [`Split`], over all requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// In nanoseconds.
    pub mean: f64,
    pub latency: Latency,
}

impl<T> Split<T> {
    /// The parts and their names, from the outside in.
    pub fn parts(&self) -> [(&'static str, &T); 5] {
        let Self { client, wire, engine, noc, accelerator } = self;
        [
            ("client", client),
            ("wire", wire),
            ("engine", engine),
            ("noc", noc),
            ("accelerator", accelerator),
        ]
    }
}

impl Split<Picos> {
    /// Splits a request's `latency`, if it was seen at every point.
    pub(super) fn of(stages: &Stages, latency: Picos, link_delay: Picos) -> Option<Self> {
        let times = stages.inside()?;
        let [inward, to_core, accelerator, from_core, outward] =
            std::array::from_fn(|index| times[index + 1] - times[index]);
        let outside = latency - (times[5] - times[0]).min(latency);
        let wire = (link_delay * 2 + stages.final_write_takes).min(outside);
        let (engine, noc) = (inward + outward, to_core + from_core);
        Some(Self { client: outside - wire, wire, engine, noc, accelerator })
    }
}

/// Gathers a [`Split`].
#[derive(Default)]
pub(super) struct Splits {
    samples: [Samples; 5],
    totals: [u128; 5],
    count: u64,
}

impl Splits {
    pub fn add(&mut self, split: &Split<Picos>) {
        for (index, (_, &time)) in split.parts().into_iter().enumerate() {
            self.samples[index].add(time);
            self.totals[index] += u128::from(time.0);
        }
        self.count += 1;
    }

    pub fn split(&self) -> Option<Split> {
        let part = |index: usize| {
            let mean = (self.totals[index] / u128::from(self.count.max(1))) as f64 / 1000.0;
            Some(Part { mean, latency: self.samples[index].latency()? })
        };
        Some(Split {
            client: part(0)?,
            wire: part(1)?,
            engine: part(2)?,
            noc: part(3)?,
            accelerator: part(4)?,
        })
    }
}
