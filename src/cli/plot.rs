//! An SVG chart of goodput over simulated time.

use std::fmt::Write;

const WIDTH: f64 = 800.0;
const HEIGHT: f64 = 400.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 32.0;
const TOP: f64 = 48.0;
const BOTTOM: f64 = HEIGHT - 56.0;
const LINE_RATE_GBPS: f64 = 100.0;

/// Draws `samples`: the end of each interval in nanoseconds, and the bytes delivered by then.
/// `title` must be free of markup.
pub fn goodput(title: &str, samples: &[(u64, u64)]) -> String {
    let starts = [(0, 0)].iter().chain(samples);
    let intervals: Vec<_> = (starts.zip(samples).filter(|(start, end)| end.0 > start.0))
        .map(|(start, end)| {
            let gbps = 8.0 * (end.1 - start.1) as f64 / (end.0 - start.0) as f64;
            (start.0 as f64 / 1000.0, end.0 as f64 / 1000.0, gbps)
        })
        .collect();
    let last_micros = intervals.last().map_or(1.0, |interval| interval.1);
    let peak_gbps = intervals.iter().map(|interval| interval.2).fold(LINE_RATE_GBPS, f64::max);
    let x = |micros: f64| LEFT + (RIGHT - LEFT) * micros / last_micros;
    let y = |gbps: f64| BOTTOM - (BOTTOM - TOP) * gbps / peak_gbps;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {HEIGHT}' \
         font-family='sans-serif' font-size='13' text-anchor='middle'>\n\
         <title>{title}</title>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    let centre = (LEFT + RIGHT) / 2.0;
    label(&mut svg, centre, 26.0, "font-size='16'", title);
    label(&mut svg, centre, HEIGHT - 12.0, "", "Simulated time (µs)");
    let upright = "transform='rotate(-90)'";
    label(&mut svg, -(TOP + BOTTOM) / 2.0, 20.0, upright, "Simulated goodput (Gb/s)");
    for gbps in ticks(peak_gbps) {
        let _ = writeln!(svg, "<path d='M{LEFT} {:.1}H{RIGHT}' stroke='#ddd'/>", y(gbps));
        label(&mut svg, LEFT - 8.0, y(gbps) + 4.0, "text-anchor='end'", &gbps.to_string());
    }
    for micros in ticks(last_micros) {
        let _ = writeln!(svg, "<path d='M{:.1} {BOTTOM}v5' stroke='#888'/>", x(micros));
        label(&mut svg, x(micros), BOTTOM + 20.0, "", &micros.to_string());
    }
    let steps = (intervals.iter()).map(|&(start, end, gbps)| {
        format!("{:.1},{2:.1} {:.1},{2:.1} ", x(start), x(end), y(gbps))
    });
    let points: String = steps.collect();
    svg + &format!(
        "<polyline points='{points}' fill='none' stroke='#1565c0' stroke-width='2'/>\n</svg>\n"
    )
}

fn label(svg: &mut String, x: f64, y: f64, attributes: &str, text: &str) {
    let _ = writeln!(svg, "<text x='{x:.1}' y='{y:.1}' {attributes}>{text}</text>");
}

/// At most nine round values, from zero up to `limit`.
fn ticks(limit: f64) -> impl Iterator<Item = f64> {
    let decade = 10f64.powf((limit / 8.0).log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|it| it * decade).find(|it| limit / it <= 8.0);
    let step = step.unwrap_or(10.0 * decade);
    // Rounded, so that three steps of 0.1 print as 0.3.
    (0..=(limit / step) as u32).map(move |index| (f64::from(index) * step * 1e6).round() / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round() {
        assert!(ticks(100.0).eq([0.0, 20.0, 40.0, 60.0, 80.0, 100.0]));
        assert!(ticks(0.45).eq([0.0, 0.1, 0.2, 0.3, 0.4]));
    }

    #[test]
    fn each_interval_is_drawn_at_its_own_rate() {
        let svg = goodput("", &[(1000, 12_500), (2000, 12_500)]);
        assert!(svg.contains("points='64.0,48.0 416.0,48.0 416.0,344.0 768.0,344.0 '"), "{svg}");
    }
}
