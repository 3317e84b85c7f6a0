//! Cutting a view into payloads, and wrapping these as events.

mod cutting;
mod envelopes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use roxmltree::{Document, Node};
use tokio_util::sync::CancellationToken;

use super::Error;
use super::time_format::TimeFormat;
use crate::model::{Limits, Time};
use crate::xml::{Event, write};
use crate::xpath::{Dialect, Environment, XPath};
pub(super) use cutting::{Cutting, LONGEST_KEY};

/// All that one poll or push says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    /// One for each key, in order of first appearance.
    pub events: Vec<Published>,
    pub refused: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// A backlog is waiting: poll again at once.
    pub more: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Published {
    pub event: Event,
    /// The newest `time` among its payloads, and never in the future.
    pub time: Option<Time>,
    /// The present stands in for a time that was unreadable, or in the future.
    pub time_is_assumed: bool,
}

/// A payload or an event that was left out, while the others went on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub key: Option<String>,
    pub reason: String,
}

/// How views are cut. Expressions other than `split` start at a payload, still in its view.
#[derive(Clone, Debug, Default)]
pub(crate) struct CutRules {
    pub split: String,
    /// Without it, a payload's key is its position, from 1.
    pub key: Option<String>,
    /// Without it, the payload's name.
    pub event_type: Option<String>,
    /// Tried where `key` gives nothing.
    pub spare_key: Option<String>,
    /// Without `key`, use a hash of the content rather than the position.
    pub key_by_content: bool,
    pub rename: Option<String>,
    pub time: Option<String>,
    pub time_format: Option<String>,
    /// A payload without a time is in order, and no cause for a warning.
    pub time_is_optional: bool,
    /// Further attributes of the envelope.
    pub fields: BTreeMap<String, String>,
    /// The envelope's namespace.
    pub namespace: Option<String>,
    /// What must be true of a document without payloads. Any other is some kind of error page.
    pub empty_view: Option<String>,
}

impl CutRules {
    /// Differs between rules that would cut one view differently. It is stored, so its form is fixed.
    pub(super) fn identity(&self) -> String {
        let Self {
            split,
            key,
            event_type,
            rename,
            time,
            time_format,
            fields,
            namespace,
            ..
        } = self;
        serde_json::json!([
            split,
            key,
            event_type,
            rename,
            time,
            time_format,
            fields,
            namespace
        ])
        .to_string()
    }
}

/// An expression, and the key of the configuration that it came from.
#[derive(Clone)]
pub(super) struct Rule {
    name: String,
    text: String,
    xpath: XPath,
}

impl Rule {
    pub fn new(name: &str, text: &str, dialect: &Dialect) -> Result<Self, Error> {
        Ok(Self {
            name: name.to_owned(),
            text: text.to_owned(),
            xpath: XPath::parse(text, dialect).map_err(|error| Error::of(name, error))?,
        })
    }

    /// The string value at `node`, trimmed.
    pub fn string(&self, node: Node, environment: Environment) -> Result<String, Error> {
        let value = self
            .xpath
            .evaluate(node, environment)
            .map_err(|_| self.over_budget())?;
        Ok(value.string().trim().to_owned())
    }

    fn over_budget(&self) -> Error {
        Error::of(
            &self.name,
            "takes too many steps on this view (limits.steps)",
        )
    }
}

/// [`CutRules`], checked and compiled.
#[derive(Clone)]
pub(crate) struct Cutter(Arc<Compiled>);

struct Compiled {
    rules: CutRules,
    split: Rule,
    keys: Vec<Rule>,
    time: Option<Rule>,
    time_format: Option<TimeFormat>,
    fields: Vec<(String, Rule)>,
    empty_view: Option<Rule>,
    limits: Limits,
}

impl Cutter {
    pub fn new(rules: CutRules, dialect: &Dialect) -> Result<Self, Error> {
        let optional = |name: &str, text: &Option<String>| {
            text.as_ref()
                .map(|text| Rule::new(name, text, dialect))
                .transpose()
        };
        if let Some(name) = rules.rename.as_ref().filter(|name| !write::is_name(name)) {
            let cause = format!(
                "{name:?} is not an XML name without a prefix; a payload keeps its namespace"
            );
            return Err(Error::of("rename", cause));
        }
        if let Some(uri) = &rules.namespace
            && (uri.is_empty()
                || uri.contains(char::is_whitespace)
                || RESERVED_NAMESPACES.contains(&uri.as_str()))
        {
            return Err(Error::of(
                "namespace",
                format_args!("{uri:?} can't name a namespace"),
            ));
        }
        if rules.time_format.is_some() && rules.time.is_none() {
            return Err(Error::of("time_format", "has no meaning without time"));
        }
        let keys = [
            optional("key", &rules.key)?,
            optional("key", &rules.spare_key)?,
        ];
        let fields = rules
            .fields
            .iter()
            .map(|(name, text)| field(name, text, dialect));
        Ok(Self(Arc::new(Compiled {
            split: Rule::new("split", &rules.split, dialect)?,
            keys: keys.into_iter().flatten().collect(),
            time: optional("time", &rules.time)?,
            time_format: rules
                .time_format
                .as_deref()
                .map(TimeFormat::new)
                .transpose()?,
            fields: fields.collect::<Result<_, _>>()?,
            empty_view: optional("preset", &rules.empty_view)?,
            limits: *dialect.limits,
            rules,
        })))
    }

    pub fn cut(&self, document: &Document, now: Time) -> Result<View, Error> {
        let mut cutting = Cutting::new(self, now, CancellationToken::new());
        cutting.add(document)?;
        Ok(cutting.finish())
    }
}

const RESERVED_NAMESPACES: [&str; 2] = [
    "http://www.w3.org/XML/1998/namespace",
    "http://www.w3.org/2000/xmlns/",
];

fn field(name: &str, text: &str, dialect: &Dialect) -> Result<(String, Rule), Error> {
    let place = format!("fields.{name}");
    match name {
        "Type" | "Key" => Err(Error::of(place, "the envelope has this attribute already")),
        _ if !write::is_name(name) => Err(Error::of(place, "is not an XML name without a prefix")),
        _ => Ok((name.to_owned(), Rule::new(&place, text, dialect)?)),
    }
}

/// The environment of an expression that searches a whole document: its budget grows with it.
pub(super) fn whole_document(document: &Document, environment: Environment) -> Environment {
    let allowance = 4 * document.input_text().len() as u64;
    Environment {
        steps: environment.steps.saturating_add(allowance),
        ..environment
    }
}
