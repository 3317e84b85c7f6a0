//! Expectations in the editor, as questions in plain words.

use crate::model::Span;
use crate::qoi::{self, Expectation};

/// How a bound is typed.
#[derive(Clone, Copy)]
enum Unit {
    /// The time between two of something whose bound counts them in a minute.
    Period,
    Duration,
    Percent,
    Number,
}

impl Unit {
    fn write(self, bound: f64) -> String {
        match self {
            Self::Period => Span((60_000.0 / bound).round() as i64).to_string(),
            Self::Duration => Span((bound * 1000.0).round() as i64).to_string(),
            Self::Percent => ((bound * 1e8).round() / 1e6).to_string(),
            Self::Number => bound.to_string(),
        }
    }

    fn read(self, text: &str) -> Result<f64, String> {
        let number = || {
            text.trim_end_matches('%')
                .trim()
                .parse::<f64>()
                .map_err(|_| format!("{text:?} is not a number"))
        };
        match self {
            Self::Period => Ok(60_000.0 / text.parse::<Span>()?.0.max(1) as f64),
            Self::Duration => Ok(text.parse::<Span>()?.0 as f64 / 1000.0),
            Self::Percent => Some(number()? / 100.0)
                .filter(|share| (0.0..=1.0).contains(share))
                .ok_or_else(|| format!("{text:?} is not from 0 to 100")),
            Self::Number => number(),
        }
    }
}

/// A bound that the editor asks for in words.
pub(super) struct Question {
    pub name: String,
    pub words: String,
    pub example: &'static str,
    property: String,
    is_min: bool,
    unit: Unit,
}

pub(super) fn questions(settings: &qoi::QoiSettings) -> Vec<Question> {
    let question = |property: &str, is_min, words: &str, unit, example| Question {
        name: format!("wish.{property}.{}", if is_min { "min" } else { "max" }),
        words: words.to_owned(),
        example,
        property: property.to_owned(),
        is_min,
        unit,
    };
    let mut questions = vec![
        question(
            "sampling_rate",
            true,
            "Sampled at least every",
            Unit::Period,
            "30s",
        ),
        question(
            "sampling_rate",
            false,
            "A thing's changes at most every",
            Unit::Period,
            "10s",
        ),
        question("age", false, "Data no older than", Unit::Duration, "5m"),
        question("latency", false, "Told within", Unit::Duration, "1m"),
        question(
            "completeness",
            true,
            "Covering at least (%)",
            Unit::Percent,
            "95",
        ),
        question("alternatives", true, "Sources, at least", Unit::Number, "2"),
        question(
            "confidence",
            true,
            "Confidence at least (%)",
            Unit::Percent,
            "90",
        ),
        question(
            "accuracy",
            true,
            "Accuracy at least (%)",
            Unit::Percent,
            "90",
        ),
    ];
    for name in settings.property.keys() {
        questions.push(question(
            name,
            true,
            &format!("{name} at least"),
            Unit::Number,
            "",
        ));
        questions.push(question(
            name,
            false,
            &format!("{name} at most"),
            Unit::Number,
            "",
        ));
    }
    questions
}

/// One expectation of the form: as it was saved, and what has been typed since. What no question
/// asks for, or nobody has touched, stays as it was.
#[derive(Default)]
pub(super) struct Wish {
    /// As JSON; empty for a new one.
    pub saved: String,
    typed: Vec<(String, String)>,
}

impl Wish {
    pub fn of(expectation: &Expectation) -> Self {
        Self {
            saved: serde_json::json!(expectation).to_string(),
            typed: Vec::new(),
        }
    }

    /// `wish` starts an expectation, and `wish.…` belongs to the last. Any other value is handed back.
    pub fn take(wishes: &mut Vec<Self>, name: &str, value: String) -> Option<String> {
        match wishes.last_mut() {
            _ if name == "wish" => wishes.push(Self {
                saved: value,
                typed: Vec::new(),
            }),
            Some(last) if name.starts_with("wish.") => last.typed.push((name.to_owned(), value)),
            _ => return Some(value),
        }
        None
    }

    pub fn is_blank(&self) -> bool {
        self.saved.is_empty()
            && self.typed.iter().all(|(name, text)| {
                text.trim().is_empty() || !name.ends_with(".min") && !name.ends_with(".max")
            })
    }

    pub fn answer(&self, question: &Question) -> String {
        self.typed(&question.name)
            .map_or_else(|| self.saved_answer(question), str::to_owned)
    }

    pub fn utility(&self) -> String {
        self.typed("wish.utility")
            .map_or_else(|| self.original().utility.to_string(), str::to_owned)
    }

    pub fn merges(&self) -> bool {
        self.flag("wish.merge", self.original().excess == qoi::Excess::Merge)
    }

    pub fn is_suspended(&self) -> bool {
        self.flag("wish.suspended", self.original().suspended)
    }

    /// `None` if it asks for nothing.
    pub fn expectation(&self, questions: &[Question]) -> Result<Option<Expectation>, String> {
        let mut expectation = self.original();
        for question in questions
            .iter()
            .filter(|question| self.answer(question) != self.saved_answer(question))
        {
            let answer = self.answer(question);
            let bound = Some(answer.trim())
                .filter(|text| !text.is_empty())
                .map(|text| question.unit.read(text));
            let bound = bound
                .transpose()
                .map_err(|cause| format!("{}: {cause}", question.words))?;
            let range = expectation
                .require
                .entry(question.property.clone())
                .or_default();
            *(if question.is_min {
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
            .map_err(|cause| format!("Utility: {cause}"))?;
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

    fn typed(&self, name: &str) -> Option<&str> {
        self.typed
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, text)| text.as_str())
    }

    /// A browser sends nothing for a box that is not ticked.
    fn flag(&self, name: &str, saved: bool) -> bool {
        if self.typed.is_empty() {
            saved
        } else {
            self.typed(name).is_some()
        }
    }

    fn saved_answer(&self, question: &Question) -> String {
        let range = self
            .original()
            .require
            .remove(&question.property)
            .unwrap_or_default();
        (if question.is_min {
            range.min
        } else {
            range.max
        })
        .map(|bound| question.unit.write(bound))
        .unwrap_or_default()
    }
}
