//! SVG charts: goodput over simulated time, distributions of latency, and sweeps of size.

use std::path::PathBuf;

use anyhow::Result;
use dpu_chart::{Axis, Chart, Line, Look, svg};
use dpu_sim::Samples;
use dpu_workload::Sample;

use crate::files::Output;

const LINE_RATE_GBPS: f64 = 100.0;

/// The file of `--plot`. Without one, nothing is drawn.
pub struct Plot(Option<Output>);

/// One line of a [sweep](Plot::sweep).
pub struct Series {
    pub name: String,
    /// Series with the same number share a colour; likewise a pattern of dashes.
    pub colour: usize,
    pub dashes: usize,
    /// A size in bytes, and a share from 0 to 1 for each chart.
    pub points: Vec<(u64, [f64; 2])>,
}

impl Plot {
    pub fn create(name: &Option<PathBuf>) -> Result<Self> {
        name.as_deref().map(Output::create).transpose().map(Self)
    }

    pub fn goodput(self, title: &str, samples: &[Sample]) -> Result<()> {
        let line = Line { points: rates(samples), ..Line::default() };
        let y = ("Simulated goodput (Gb/s)", LINE_RATE_GBPS);
        self.draw(&[chart(title, "Simulated time (µs)", y, [line])])
    }

    /// Draws a curve for each named kind of request that there was.
    pub fn distribution(self, title: &str, kinds: &[(&str, &Samples)]) -> Result<()> {
        let curves = kinds.iter().map(|(name, latencies)| (*name, latencies.distribution()));
        let curves = curves.filter(|(_, points)| !points.is_empty()).enumerate();
        let lines = curves.map(|(colour, (name, points))| Line {
            name: name.into(),
            points: points.iter().map(|&(nanos, share)| (nanos as f64 / 1000.0, share)).collect(),
            colour,
            ..Line::default()
        });
        self.draw(&[chart(title, "Simulated latency (µs)", ("Share of requests", 1.0), lines)])
    }

    /// Draws shares by size, in two charts above one another. Each has a title and its axis's name.
    pub fn sweep(self, charts: [(&str, &str); 2], series: &[Series]) -> Result<()> {
        let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        self.draw(&[0, 1].map(|index| {
            let lines = series.iter().map(|it| Line {
                name: it.name.clone(),
                points: it.points.iter().map(|it| (mebibytes(it.0), 100.0 * it.1[index])).collect(),
                colour: it.colour,
                dashes: it.dashes,
                look: Look::Dotted,
            });
            chart(charts[index].0, "Message size (MiB)", (charts[index].1, 100.0), lines)
        }))
    }

    fn draw(self, charts: &[Chart]) -> Result<()> {
        self.0.map_or(Ok(()), |file| file.write(svg(charts)).and_then(|()| file.commit()))
    }
}

/// Each interval's Gb/s, at its start and at its end in microseconds.
fn rates(samples: &[Sample]) -> Vec<(f64, f64)> {
    let ends = samples.iter().map(|it| (it.time.as_nanos(), it.bytes));
    let intervals = [(0, 0)].into_iter().chain(ends.clone()).zip(ends);
    let steps = intervals.filter(|(start, end)| end.0 > start.0).flat_map(|(start, end)| {
        let gbps = 8.0 * (end.1 - start.1) as f64 / (end.0 - start.0) as f64;
        [start.0, end.0].map(|nanos| (nanos as f64 / 1000.0, gbps))
    });
    steps.collect()
}

/// Both axes start at zero, and the vertical one reaches at least `top`.
fn chart(
    title: &str,
    x: &str,
    (y, top): (&str, f64),
    lines: impl IntoIterator<Item = Line>,
) -> Chart {
    let axis = |name: &str, end| Axis { name: name.into(), spans: vec![0.0, end], marks: vec![] };
    Chart { title: title.into(), x: axis(x, 0.0), y: axis(y, top), lines: Vec::from_iter(lines) }
}

#[cfg(test)]
mod tests {
    use dpu_sim::time::Picos;

    use super::*;

    #[test]
    fn each_interval_is_drawn_at_its_own_rate() {
        let sample = |nanos| Sample { time: Picos::from_nanos(nanos), bytes: 12_500 };
        let points = rates(&[1000, 1000, 2000].map(sample));
        assert_eq!(points, [(0.0, 100.0), (1.0, 100.0), (1.0, 0.0), (2.0, 0.0)]);
    }
}
