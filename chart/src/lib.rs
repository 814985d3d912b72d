//! Line charts as SVG, for `dpu bench --plot` and for the manual. `plotters` draws them.

use std::error::Error;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::data::float::pretty_print_float;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use serde::Deserialize;

const WIDTH: u32 = 900;
const HEIGHT: u32 = 420;
const LEGEND_WIDTH: u32 = 260;
const FONT: (&str, u32) = ("sans-serif", 16);
const COLOURS: [u32; 6] = [0x1565c0, 0xc62828, 0x2e7d32, 0x6a1b9a, 0xef6c00, 0x555555];
/// The lengths of a dash and of a gap.
const DASHES: [Option<(u32, u32)>; 4] = [None, Some((8, 4)), Some((3, 3)), Some((14, 6))];

#[derive(Deserialize)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
}

/// A linear axis, which spans all points.
#[derive(Deserialize)]
pub struct Axis {
    pub name: String,
    /// Values that it spans too, such as zero.
    pub spans: Vec<f64>,
    /// Values with names, which are marked in place of round numbers.
    pub marks: Vec<(f64, String)>,
}

#[derive(Default, Deserialize)]
pub struct Line {
    /// The legend lists it, unless this is empty.
    pub name: String,
    pub points: Vec<(f64, f64)>,
    /// Lines with the same number share a colour; likewise a pattern of dashes, of which 0 is none.
    pub colour: usize,
    pub dashes: usize,
    pub look: Look,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Look {
    #[default]
    Plain,
    /// Each point has a dot.
    Dotted,
    /// It is as thick as a bar.
    Bar,
}

/// Draws charts above one another.
pub fn svg(charts: &[Chart]) -> String {
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT * charts.len() as u32));
    let areas = page.into_drawing_area().split_evenly((charts.len(), 1));
    for (chart, area) in charts.iter().zip(areas) {
        chart.draw(&area).expect("drawing into a string cannot fail");
    }
    svg
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

impl Chart {
    fn draw(&self, area: &Area) -> Result<(), Box<dyn Error>> {
        area.fill(&WHITE)?;
        let area = area.margin(10, 10, 10, 10).titled(&text(&self.title), (FONT.0, 20))?;
        let named: Vec<_> = self.lines.iter().filter(|line| !line.name.is_empty()).collect();
        let (plot, legend) =
            area.split_horizontally(WIDTH - if named.is_empty() { 20 } else { LEGEND_WIDTH });
        let points = || self.lines.iter().flat_map(Line::finite_points);
        let (x, y) = (self.x.fit(points().map(|it| it.0)), self.y.fit(points().map(|it| it.1)));
        let mut chart = ChartBuilder::on(&plot)
            .margin_top(16)
            .margin_right(24)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(x, y)?;
        (chart.configure_mesh().max_light_lines(0).label_style(FONT))
            .x_desc(text(&self.x.name))
            .y_desc(text(&self.y.name))
            .x_label_formatter(&|value| self.x.label(*value))
            .y_label_formatter(&|value| self.y.label(*value))
            .draw()?;
        for line in &self.lines {
            let pixels = line.finite_points().map(|point| chart.backend_coord(&point));
            line.draw(&area.use_screen_coord(), pixels.collect())?;
        }
        // The legend of `plotters` would lie on top of the lines.
        let step = (HEIGHT as i32 - 60) / named.len().max(16) as i32;
        for (row, line) in (1..).zip(named) {
            line.stroke(&legend, vec![(0, row * step), (32, row * step)])?;
            legend.draw(&Text::new(text(&line.name), (38, row * step - 5), FONT))?;
        }
        Ok(())
    }
}

impl Line {
    fn finite_points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points.iter().copied().filter(|(x, y)| x.is_finite() && y.is_finite())
    }

    fn style(&self) -> ShapeStyle {
        let [_, red, green, blue] = COLOURS[self.colour % COLOURS.len()].to_be_bytes();
        RGBColor(red, green, blue).stroke_width(if self.look == Look::Bar { 16 } else { 2 })
    }

    fn draw(&self, area: &Area, pixels: Vec<(i32, i32)>) -> Result<(), Box<dyn Error>> {
        for &pixel in pixels.iter().filter(|_| self.look == Look::Dotted) {
            area.draw(&Circle::new(pixel, 3, self.style().filled()))?;
        }
        self.stroke(area, pixels)
    }

    fn stroke(&self, area: &Area, pixels: Vec<(i32, i32)>) -> Result<(), Box<dyn Error>> {
        Ok(match DASHES[self.dashes % DASHES.len()] {
            Some((dash, gap)) => {
                area.draw(&DashedPathElement::new(pixels, dash, gap, self.style()))
            }
            None => area.draw(&PathElement::new(pixels, self.style())),
        }?)
    }
}

impl Axis {
    fn fit(&self, values: impl Iterator<Item = f64>) -> Scale {
        let values = values.chain(self.spans.iter().copied()).map(|it| (it, it));
        let (least, most) = values.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let range = least..if most > least { most } else { least + 1.0 };
        Scale(range.into(), self.marks.iter().map(|mark| mark.0).collect())
    }

    fn label(&self, value: f64) -> String {
        let mark = self.marks.iter().find(|mark| mark.0 == value);
        mark.map_or_else(|| pretty_print_float(value, false), |mark| text(&mark.1))
    }
}

/// An axis's range and marks. `plotters` has this pair for integers only.
struct Scale(RangedCoordf64, Vec<f64>);

impl Ranged for Scale {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        self.0.map(value, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if self.1.is_empty() { self.0.key_points(hint) } else { self.1.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.0.range()
    }
}

/// `plotters` escapes markup, but lets through the characters that XML forbids.
fn text(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(name: &str, points: &[(f64, f64)]) -> String {
        let axis = |marks| Axis { name: name.into(), spans: vec![], marks };
        let (x, y) = (axis(vec![(1.0, name.into())]), axis(vec![]));
        let line = Line { name: name.into(), points: points.into(), ..Line::default() };
        svg(&[Chart { title: name.into(), x, y, lines: vec![line] }])
    }

    #[test]
    fn every_name_stays_text() {
        let svg = draw("<a>&\0\u{ffff}b", &[(0.0, 0.0), (2.0, 1.0)]);
        assert_eq!(svg.matches("&lt;a&gt;&amp;  b").count(), 5, "{svg}");
    }

    #[test]
    fn points_that_span_nothing_or_are_not_numbers_still_give_a_chart() {
        assert!(draw("", &[]).ends_with("</svg>\n"));
        let odd = [(1.0, 5.0), (f64::NAN, 0.0), (2.0, f64::INFINITY)];
        assert_eq!(draw("", &odd), draw("", &odd[..1]));
    }
}
