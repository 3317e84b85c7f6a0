//! Line charts as SVG text.
//!
//! A [`Plot`] is some lines in data coordinates, and two [`Axis`] values that map those onto a
//! rectangle. It can be written in two ways:
//!
//! - [`Plot::inline_svg`] is for a page. It stretches to its container and has no text, which would
//!   stretch too. The page's style sheet sets its colours, so it follows dark mode, and it has no
//!   `style` attribute for the content security policy to block.
//! - [`document`] is a file of its own: a grid of plots with a title, tick labels and a legend.
//!
//! ```text
//! let mut plot = Plot::new("load", Axis::linear(0.0, 60.0), Axis::linear(0.0, 8.0));
//! plot.lines.push(Line::steps("load", &[(0.0, 1.5), (20.0, 6.0)], 60.0));
//! plot.bands.push((5.0, 5.0)); // A threshold.
//! plot.inline_svg()
//! ```
//!
//! The filter's benchmark includes this file by its path, so it imports nothing from the crate.

use quick_xml::escape::escape;

/// The colours of a document's lines, which stay distinct under colour blindness.
const COLOURS: [&str; 4] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"];

/// A width and a height, in SVG units.
pub type Size = (f64, f64);

pub struct Axis {
    min: f64,
    max: f64,
    /// Applied to a value before it is placed between `min` and `max`.
    scale: fn(f64) -> f64,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn linear(min: f64, max: f64) -> Self {
        Self {
            min,
            max,
            scale: |value| value,
            ticks: Vec::new(),
        }
    }

    /// A logarithmic axis between two powers of ten, with a labelled tick at each power.
    pub fn log(min_power: i32, max_power: i32, label: impl Fn(i32) -> String) -> Self {
        let ticks = (min_power..=max_power).map(|power| (10_f64.powi(power), label(power)));
        Self {
            scale: f64::log10,
            ..Self::linear(10_f64.powi(min_power), 10_f64.powi(max_power)).with_ticks(ticks)
        }
    }

    pub fn with_ticks(mut self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        self.ticks.extend(ticks);
        self
    }

    /// Where a value lies, from 0 at `min` to 1 at `max`. A value outside lies at the nearer end.
    fn fraction(&self, value: f64) -> f64 {
        let [value, min, max] = [value, self.min, self.max].map(self.scale);
        match (value - min) / (max - min) {
            fraction if fraction > 0.0 => fraction.min(1.0),
            // Also NaN: the logarithm of a negative value, or an axis of no length.
            _ => 0.0,
        }
    }
}

pub struct Line {
    /// Shown in a document's legend.
    pub name: &'static str,
    pub points: Vec<(f64, f64)>,
}

impl Line {
    /// A step line: each value holds until the next point's x, and the last until `end`.
    pub fn steps(name: &'static str, points: &[(f64, f64)], end: f64) -> Self {
        let ends = points.iter().skip(1).map(|(x, _)| *x).chain([end]);
        let steps = points.iter().zip(ends);
        let points = steps
            .flat_map(|(&(x, y), end)| [(x, y), (end, y)])
            .collect();
        Self { name, points }
    }
}

pub struct Plot {
    /// The heading in a document, and the accessible name of an inline SVG.
    title: String,
    x: Axis,
    y: Axis,
    pub lines: Vec<Line>,
    /// Shaded ranges of y, each as its min and max. If those are equal, it is a threshold line.
    pub bands: Vec<(f64, f64)>,
    /// Labelled vertical lines, each at an x. Only a document shows them.
    pub markers: Vec<(f64, String)>,
}

impl Plot {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self {
            title: title.into(),
            x,
            y,
            lines: Vec::new(),
            bands: Vec::new(),
            markers: Vec::new(),
        }
    }

    /// An `<svg>` element with a `<rect>` for each band and a `<polyline>` for each line.
    pub fn inline_svg(&self) -> String {
        format!(
            r#"<svg viewBox="0 0 300 100" preserveAspectRatio="none" role="img" aria-label="{}">{}</svg>"#,
            escape(&self.title),
            self.shapes((300.0, 100.0))
        )
    }

    fn shapes(&self, (width, height): Size) -> String {
        let y = |value| height * (1.0 - self.y.fraction(value));
        let bands = self.bands.iter().map(|&(min, max)| {
            let (top, height) = (y(max), (y(min) - y(max)).max(1.0));
            format!(r#"<rect y="{top:.1}" width="{width}" height="{height:.1}" opacity="0.14"/>"#)
        });
        let lines = self.lines.iter().zip(COLOURS.iter().cycle());
        let lines = lines.map(|(line, colour)| {
            let point =
                |&(at, value)| format!("{:.1},{:.1} ", width * self.x.fraction(at), y(value));
            let points: String = line.points.iter().map(point).collect();
            format!(r#"<polyline points="{points}" fill="none" stroke="{colour}"/>"#)
        });
        bands.chain(lines).collect()
    }

    /// The heading, grid lines, tick labels and markers of a document's plot.
    fn decorations(&self, (width, height): Size, has_y_labels: bool) -> String {
        let mut svg = text(0.0, -8.0, r#"font-weight="bold""#, &self.title);
        for (value, label) in &self.y.ticks {
            let y = height * (1.0 - self.y.fraction(*value));
            svg += &format!(r##"<path d="M0 {y:.1}h{width}" stroke="#e3e6ea"/>"##);
            if has_y_labels {
                svg += &text(-8.0, y + 4.0, r#"text-anchor="end""#, label);
            }
        }
        for (value, label) in &self.x.ticks {
            let x = width * self.x.fraction(*value);
            svg += &text(x, height + 16.0, r#"text-anchor="middle""#, label);
        }
        // Marker labels alternate between two rows, so that close ones do not overlap.
        for ((value, label), y) in self.markers.iter().zip([-22.0, -8.0].iter().cycle()) {
            let (x, top) = (width * self.x.fraction(*value), y - 10.0);
            svg += &format!(
                r##"<path d="M{x:.1} {top}V{height}" stroke="#999" stroke-dasharray="3"/>"##
            );
            svg += &text(x + 4.0, *y, "", label);
        }
        svg
    }
}

/// An SVG file with `plots` of one `size` in rows of `columns`. The plots must agree on their y axis
/// and on the order of their lines, since only the first of a row has y labels, and the legend is
/// that of the first plot. `x_label` goes under them all.
pub fn document(title: &str, x_label: &str, plots: &[Plot], size: Size, columns: usize) -> String {
    const LEFT: f64 = 70.0;
    const TOP: f64 = 96.0;
    let (column_width, row_height) = (size.0 + 26.0, size.1 + 56.0);
    let width = LEFT + column_width * columns as f64;
    let height = TOP + row_height * plots.len().div_ceil(columns) as f64 - 10.0;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="12" fill="#222">
<title>{}</title><rect width="100%" height="100%" fill="white"/>"##,
        escape(title)
    );
    svg += &text(LEFT, 26.0, r#"font-size="15" font-weight="bold""#, title);
    let middle = (LEFT + width) / 2.0;
    svg += &text(middle, height - 10.0, r#"text-anchor="middle""#, x_label);
    let lines = plots.iter().take(1).flat_map(|plot| &plot.lines);
    let legend = lines.zip(COLOURS.iter().cycle()).map(|(line, colour)| {
        let name = escape(line.name);
        format!(r#"<tspan dx="18" fill="{colour}">●</tspan> {name}"#)
    });
    let (x, legend) = (LEFT - 18.0, legend.collect::<String>());
    svg += &format!(r#"<text x="{x}" y="50" font-size="14">{legend}</text>"#);
    for (index, plot) in plots.iter().enumerate() {
        let (column, row) = (index % columns, index / columns);
        svg += &format!(
            r#"<g transform="translate({} {})">{}<g stroke-width="2">{}</g></g>"#,
            LEFT + column_width * column as f64,
            TOP + row_height * row as f64,
            plot.decorations(size, column == 0),
            plot.shapes(size)
        );
    }
    svg + "\n</svg>\n"
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = escape(content);
    format!("\n<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{content}</text>")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_axis_places_any_value_between_its_ends() {
        let log = super::Axis::log(1, 3, |power| power.to_string());
        let values = [100.0, 1e9, 0.0, -1.0, f64::NAN];
        assert_eq!(
            values.map(|value| log.fraction(value)),
            [0.5, 1.0, 0.0, 0.0, 0.0]
        );
        assert_eq!(super::Axis::linear(2.0, 2.0).fraction(2.0), 0.0);
    }

    #[test]
    fn both_outputs_have_steps_thresholds_and_escaped_text() {
        use super::*;

        let name = r#"<"a" & b>"#;
        let mut plot = Plot::new(name, Axis::linear(0.0, 3.0), Axis::linear(0.0, 4.0));
        plot.lines
            .push(Line::steps(name, &[(0.0, 1.0), (1.0, 4.0)], 3.0));
        plot.bands.push((2.0, 2.0));
        plot.markers.push((1.0, name.to_owned()));
        let inline = plot.inline_svg();
        for svg in [inline, document(name, name, &[plot], (300.0, 100.0), 1)] {
            assert!(roxmltree::Document::parse(&svg).is_ok(), "{svg}");
            assert!(svg.contains("&lt;&quot;a&quot; &amp; b&gt;"), "{svg}");
            assert!(
                svg.contains("0.0,75.0 100.0,75.0 100.0,0.0 300.0,0.0"),
                "{svg}"
            );
            assert!(
                svg.contains(r#"<rect y="50.0" width="300" height="1.0""#),
                "{svg}"
            );
        }
    }
}
