//! The editor's form for expectations, with one input for each bound.

use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
use jiff::{SignedDuration, SpanRelativeTo};

use crate::model::Span;
use crate::qoi::{self, Expectation};

/// The unit in which the user enters a bound.
#[derive(Clone, Copy)]
enum Unit {
    /// An interval, for a bound that is stored as a rate per minute.
    Period,
    Duration,
    Percent,
    Number,
}

impl Unit {
    fn write(self, bound: f64) -> String {
        match self {
            Self::Period => write_duration(60_000.0 / bound),
            Self::Duration => write_duration(bound * 1000.0),
            Self::Percent => ((bound * 1e8).round() / 1e6).to_string(),
            Self::Number => bound.to_string(),
        }
    }

    fn read(self, text: &str) -> Result<f64, String> {
        let number = || {
            text.trim_end_matches('%')
                .trim()
                .parse::<f64>()
                .map_err(|_| format!("“{text}” is not a number such as 12 or 0.8."))
        };
        match self {
            Self::Period => Ok(60_000.0 / read_duration(text)?.0.max(1) as f64),
            Self::Duration => Ok(read_duration(text)?.0 as f64 / 1000.0),
            Self::Percent if !text.ends_with('%') && number()? > 0.0 && number()? < 1.0 => {
                Err(format!("“{text}” is less than 1%. Write 95 for 95%."))
            }
            Self::Percent => Some(number()? / 100.0)
                .filter(|share| (0.0..=1.0).contains(share))
                .ok_or_else(|| format!("“{text}” is not from 0 to 100.")),
            Self::Number => number(),
        }
    }
}

fn write_duration(milliseconds: f64) -> String {
    let printer = SpanPrinter::new()
        .designator(Designator::Verbose)
        .spacing(Spacing::BetweenUnitsAndDesignators);
    printer.duration_to_string(&SignedDuration::from_millis(milliseconds.round() as i64))
}

/// Reads `1 minute` as well as `1m`.
fn read_duration(text: &str) -> Result<Span, String> {
    let span = text.to_lowercase().parse::<jiff::Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    // Parsing it again refuses what is negative or too long.
    (duration.ok())
        .and_then(|duration| format!("{}ms", duration.as_millis()).parse().ok())
        .ok_or_else(|| format!("“{text}” is not a duration such as 30 seconds or 5 minutes."))
}

/// The input for one bound of one property.
pub(super) struct BoundInput {
    pub name: String,
    pub label: String,
    pub example: &'static str,
    /// Whether it is shown without unfolding the rest.
    pub is_common: bool,
    property: String,
    is_min: bool,
    unit: Unit,
}

pub(super) fn bound_inputs(settings: &qoi::QoiSettings) -> Vec<BoundInput> {
    let input = |property: &str, is_min, label: &str, unit, example| BoundInput {
        name: format!(
            "expectation.{property}.{}",
            if is_min { "min" } else { "max" }
        ),
        label: label.to_owned(),
        example,
        is_common: ["age", "latency", "completeness"].contains(&property)
            || property == "sampling_rate" && is_min,
        property: property.to_owned(),
        is_min,
        unit,
    };
    use Unit::{Duration, Number, Percent, Period};
    let (min, max, rate) = (true, false, "sampling_rate");
    let mut bound_inputs = vec![
        input("age", max, "Data no older than", Duration, "5 minutes"),
        input(rate, min, "An update at least every", Period, "30 seconds"),
        input("latency", max, "I am told within", Duration, "1 minute"),
        input(
            "completeness",
            min,
            "Things reported, at least (%)",
            Percent,
            "95",
        ),
        input(
            rate,
            max,
            "Notices about one thing at most every",
            Period,
            "10 seconds",
        ),
        input(
            "alternatives",
            min,
            "Working sources, at least",
            Number,
            "2",
        ),
        input(
            "confidence",
            min,
            "Confidence that the source declares, at least (%)",
            Percent,
            "90",
        ),
        input(
            "accuracy",
            min,
            "Accuracy that the source declares, at least (%)",
            Percent,
            "90",
        ),
    ];
    for name in settings.property.keys() {
        bound_inputs.push(input(name, min, &format!("{name} at least"), Number, ""));
        bound_inputs.push(input(name, max, &format!("{name} at most"), Number, ""));
    }
    bound_inputs
}

/// One expectation in the form: its saved value and the submitted inputs. A bound that has no
/// input, or whose input is unchanged, keeps its exact saved value.
#[derive(Default)]
pub(super) struct ExpectationForm {
    /// As JSON; empty for a new one.
    pub saved: String,
    submitted: Vec<(String, String)>,
}

impl ExpectationForm {
    pub fn of(expectation: &Expectation) -> Self {
        Self {
            saved: serde_json::json!(expectation).to_string(),
            submitted: Vec::new(),
        }
    }

    /// Consumes a form field, or returns its value if it is not an expectation's. `expectation`
    /// starts a new one, and `expectation.…` belongs to the latest.
    pub fn take(expectations: &mut Vec<Self>, name: &str, value: String) -> Option<String> {
        match expectations.last_mut() {
            _ if name == "expectation" => expectations.push(Self {
                saved: value,
                submitted: Vec::new(),
            }),
            Some(last) if name.starts_with("expectation.") => {
                last.submitted.push((name.to_owned(), value))
            }
            _ => return Some(value),
        }
        None
    }

    pub fn is_blank(&self) -> bool {
        self.saved.is_empty()
            && self.submitted.iter().all(|(name, text)| {
                text.trim().is_empty() || !name.ends_with(".min") && !name.ends_with(".max")
            })
    }

    pub fn value(&self, input: &BoundInput) -> String {
        self.submitted(&input.name)
            .map_or_else(|| self.saved_value(input), str::to_owned)
    }

    /// Whether any of the settings that are folded away is set.
    pub fn has_uncommon(&self, inputs: &[BoundInput]) -> bool {
        let is_set = |input: &BoundInput| !input.is_common && !self.value(input).is_empty();
        inputs.iter().any(is_set) || self.utility() != "1" || self.merges() || self.is_suspended()
    }

    pub fn utility(&self) -> String {
        self.submitted("expectation.utility")
            .map_or_else(|| self.original().utility.to_string(), str::to_owned)
    }

    pub fn merges(&self) -> bool {
        self.flag(
            "expectation.merge",
            self.original().excess == qoi::Excess::Merge,
        )
    }

    pub fn is_suspended(&self) -> bool {
        self.flag("expectation.suspended", self.original().suspended)
    }

    /// `None` if no bound is set.
    pub fn expectation(&self, bound_inputs: &[BoundInput]) -> Result<Option<Expectation>, String> {
        let mut expectation = self.original();
        for input in bound_inputs
            .iter()
            .filter(|input| self.value(input) != self.saved_value(input))
        {
            let value = self.value(input);
            let bound = Some(value.trim())
                .filter(|text| !text.is_empty())
                .map(|text| input.unit.read(text));
            let bound = bound
                .transpose()
                .map_err(|cause| format!("{}: {cause}", input.label))?;
            let range = expectation
                .require
                .entry(input.property.clone())
                .or_default();
            *(if input.is_min {
                &mut range.min
            } else {
                &mut range.max
            }) = bound;
        }
        expectation
            .require
            .retain(|_, range| range.min.or(range.max).is_some());
        expectation.utility = Unit::Number
            .read(&self.utility())
            .map_err(|cause| format!("Priority: {cause}"))?;
        expectation.excess = if self.merges() {
            qoi::Excess::Merge
        } else {
            qoi::Excess::Drop
        };
        expectation.suspended = self.is_suspended();
        Ok(Some(expectation).filter(|expectation| !expectation.require.is_empty()))
    }

    fn original(&self) -> Expectation {
        let blank = || Expectation {
            utility: 1.0,
            require: Default::default(),
            excess: qoi::Excess::Drop,
            suspended: false,
        };
        serde_json::from_str(&self.saved).unwrap_or_else(|_| blank())
    }

    fn submitted(&self, name: &str) -> Option<&str> {
        self.submitted
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, text)| text.as_str())
    }

    /// A checkbox's value. Browsers send nothing for one that is unchecked.
    fn flag(&self, name: &str, saved: bool) -> bool {
        if self.submitted.is_empty() {
            saved
        } else {
            self.submitted(name).is_some()
        }
    }

    fn saved_value(&self, input: &BoundInput) -> String {
        let range = self
            .original()
            .require
            .remove(&input.property)
            .unwrap_or_default();
        (if input.is_min { range.min } else { range.max })
            .map(|bound| input.unit.write(bound))
            .unwrap_or_default()
    }
}
