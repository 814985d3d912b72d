//! SVG charts: goodput over simulated time, distributions of latency, and sweeps of size.

use dpu_chart::{Axis, Chart, Line, Look, svg};

const LINE_RATE_GBPS: f64 = 100.0;

/// Draws `samples`: the end of each interval in nanoseconds, and the bytes delivered by then.
pub fn goodput(title: &str, samples: &[(u64, u64)]) -> String {
    let line = Line { points: rates(samples), ..Line::default() };
    let y = ("Simulated goodput (Gb/s)", LINE_RATE_GBPS);
    svg(&[chart(title, "Simulated time (µs)", y, [line])])
}

/// Each interval's Gb/s, at its start and at its end in microseconds.
fn rates(samples: &[(u64, u64)]) -> Vec<(f64, f64)> {
    let starts = [(0, 0)].iter().chain(samples);
    let steps =
        starts.zip(samples).filter(|(start, end)| end.0 > start.0).flat_map(|(start, end)| {
            let gbps = 8.0 * (end.1 - start.1) as f64 / (end.0 - start.0) as f64;
            [start.0, end.0].map(|nanos| (nanos as f64 / 1000.0, gbps))
        });
    steps.collect()
}

/// Draws named curves, whose points are a latency in nanoseconds and the share of requests within it.
pub fn distribution(title: &str, curves: &[(&str, &[(f64, f64)])]) -> String {
    let lines = curves.iter().enumerate().map(|(colour, &(name, points))| Line {
        name: name.into(),
        points: points.iter().map(|&(nanos, share)| (nanos / 1000.0, share)).collect(),
        colour,
        ..Line::default()
    });
    svg(&[chart(title, "Simulated latency (µs)", ("Share of requests", 1.0), lines)])
}

/// One line of a [`sweep`].
pub struct Series {
    pub name: String,
    /// Series with the same number share a colour; likewise a pattern of dashes.
    pub colour: usize,
    pub dashes: usize,
    /// A size in bytes, and a share from 0 to 1 for each chart.
    pub points: Vec<(u64, [f64; 2])>,
}

/// Draws shares by size, in two charts above one another. Each has a title and its axis's name.
pub fn sweep(charts: [(&str, &str); 2], series: &[Series]) -> String {
    let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    svg(&[0, 1].map(|index| {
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
    use super::*;

    #[test]
    fn each_interval_is_drawn_at_its_own_rate() {
        let points = rates(&[(1000, 12_500), (1000, 12_500), (2000, 12_500)]);
        assert_eq!(points, [(0.0, 100.0), (1.0, 100.0), (1.0, 0.0), (2.0, 0.0)]);
    }
}
