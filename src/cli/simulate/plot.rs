//! The simulator's plot: relative error against epochs, on a logarithmic scale with a row for "exact" below it.

use crate::dias::simulation::{Accuracy, Phase};

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 100.0;
const BOTTOM: f64 = HEIGHT - 50.0;
/// One for each power of ten from 100% down. Smaller errors are drawn on the last but one.
const LEVELS: [&str; 8] = [
    "100%", "10%", "1%", "0.1%", "0.01%", "0.001%", "0.0001%", "exact",
];

/// A name, a colour and its figure.
type Series = (&'static str, &'static str, fn(&Accuracy) -> f64);

const SERIES: [Series; 4] = [
    ("count", "#0072b2", |epoch| epoch.count_error),
    ("sum", "#e69f00", |epoch| epoch.sum_error),
    ("average", "#009e73", |epoch| epoch.average_error),
    ("maximum", "#cc79a7", |epoch| epoch.max_error),
];

fn height_of_level(level: f64) -> f64 {
    TOP + (BOTTOM - TOP) * level / (LEVELS.len() - 1) as f64
}

fn height_of(error: f64) -> f64 {
    if error == 0.0 {
        return BOTTOM;
    }
    height_of_level((-error.log10()).clamp(0.0, (LEVELS.len() - 2) as f64))
}

fn text(x: f64, y: f64, attributes: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{text}</text>"#)
}

pub(super) fn svg(nodes: usize, phases: &[Phase]) -> String {
    let epochs: Vec<&Accuracy> = phases.iter().flat_map(|phase| &phase.epochs).collect();
    let x = |epoch: usize| LEFT + (RIGHT - LEFT) * epoch as f64 / epochs.len().max(1) as f64;
    let title = format!("DIAS with {nodes} nodes: mean relative error of the nodes' results");
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" font-family="sans-serif" font-size="12" fill="#222">"##
        ),
        format!(r#"<title>{title}</title><rect width="100%" height="100%" fill="white"/>"#),
        text(LEFT, 26.0, r#"font-size="15" font-weight="bold""#, &title),
        text(
            (LEFT + RIGHT) / 2.0,
            HEIGHT - 10.0,
            r#"text-anchor="middle""#,
            "epoch",
        ),
    ];
    for (level, label) in LEVELS.iter().enumerate() {
        let y = height_of_level(level as f64);
        parts.push(format!(
            r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e4e4e4"/>"##
        ));
        parts.push(text(LEFT - 8.0, y + 4.0, r#"text-anchor="end""#, label));
    }
    let steps = (0..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
    let step = steps
        .filter(|step| epochs.len() / step <= 12)
        .min()
        .unwrap_or(1);
    for epoch in (0..=epochs.len()).step_by(step) {
        parts.push(text(
            x(epoch),
            BOTTOM + 20.0,
            r#"text-anchor="middle""#,
            &epoch.to_string(),
        ));
    }
    let mut start = 0;
    for (index, phase) in phases.iter().enumerate() {
        // Labels take turns on two lines, so that those of short phases do not collide.
        let (x, y) = (x(start), TOP - 22.0 + 14.0 * (index % 2) as f64);
        parts.push(format!(
            r##"<path d="M{x:.1} {}V{BOTTOM}" stroke="#999" stroke-dasharray="3"/>"##,
            y - 10.0
        ));
        parts.push(text(x + 4.0, y, "", phase.disturbance.into_str()));
        start += phase.epochs.len();
    }
    for (index, (name, colour, error)) in SERIES.into_iter().enumerate() {
        let point = |(epoch, accuracy): (usize, &&Accuracy)| {
            format!("{:.1},{:.1} ", x(epoch + 1), height_of(error(accuracy)))
        };
        let points: String = epochs.iter().enumerate().map(point).collect();
        let key = LEFT + 100.0 * index as f64;
        parts.push(format!(
            r#"<g stroke="{colour}" stroke-width="1.5" fill="none"><polyline points="{points}"/><path d="M{key} 46h20"/></g>"#
        ));
        parts.push(text(key + 26.0, 50.0, "", name));
    }
    parts.push("</svg>\n".to_owned());
    parts.join("\n")
}
