//! Cutting a view into payloads, and wrapping these as events.

mod envelopes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use roxmltree::{Document, Node};
use tokio_util::sync::CancellationToken;

use super::time_format::TimeFormat;
use super::{Error, poll};
use crate::model::{Limits, Time};
use crate::xml::write::{self, Placement};
use crate::xml::{self, Event};
use crate::xpath::{self, Dialect, Environment, XPath};
use envelopes::{Envelopes, Payload};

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

/// A view in the making, from one document or several.
pub(super) struct Cutting {
    cutter: Arc<Compiled>,
    environment: Environment,
    abandoned: CancellationToken,
    envelopes: Envelopes,
    /// Of the latest payload, from 1.
    position: usize,
    /// Scratch space for the latest payload's envelope attributes and its own XML.
    attributes: String,
    content: String,
    /// The first such text, and how many there were.
    unreadable_times: Option<(String, usize)>,
    /// The root of a document that held elements, yet no payload.
    barren_root: Option<String>,
}

impl Cutting {
    /// Fails from the moment that `abandoned` is cancelled.
    pub fn new(cutter: &Cutter, now: Time, abandoned: CancellationToken) -> Self {
        let cutter = cutter.0.clone();
        Self {
            environment: Environment {
                now,
                steps: cutter.limits.steps,
            },
            abandoned,
            envelopes: Envelopes::new(&cutter.limits),
            position: 0,
            attributes: String::new(),
            content: String::new(),
            unreadable_times: None,
            barren_root: None,
            cutter,
        }
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let text = xml::read::decode(bytes)?;
        self.add(&xml::read::parse(&text, &self.cutter.limits)?)
    }

    pub fn add(&mut self, document: &Document) -> Result<(), Error> {
        let cutter = self.cutter.clone();
        let split = &cutter.split;
        let environment = whole_document(document, self.environment);
        let selected = split
            .xpath
            .evaluate(document.root(), environment)
            .map_err(|_| split.over_budget())?;
        let payloads = selected.elements().ok_or_else(|| {
            Error::of(
                "split",
                format_args!("{} selects something other than elements", split.text),
            )
        })?;
        if payloads.is_empty() {
            return self.add_empty(document);
        }
        payloads
            .into_iter()
            .try_for_each(|payload| self.add_payload(payload))
    }

    fn add_empty(&mut self, document: &Document) -> Result<(), Error> {
        let root = document.root_element();
        let name = root.tag_name().name();
        if let Some(rule) = &self.cutter.empty_view {
            let value = rule
                .xpath
                .evaluate(document.root(), self.environment)
                .map_err(|_| rule.over_budget())?;
            if !value.boolean() {
                return Err(Error::new(format_args!(
                    "the document, <{name}>, is not of the preset's format"
                )));
            }
        } else if root.first_element_child().is_some() {
            self.barren_root = Some(name.to_owned());
        }
        Ok(())
    }

    /// A payload's key by the rules' expressions: empty if they give none.
    pub fn key_of(&self, payload: Node) -> Result<String, Error> {
        if self.abandoned.is_cancelled() {
            return Err(Error::new("the poll was abandoned"));
        }
        for rule in &self.cutter.keys {
            let key = rule.string(payload, self.environment)?;
            if !key.is_empty() {
                return Ok(key);
            }
        }
        Ok(String::new())
    }

    fn add_payload(&mut self, payload: Node) -> Result<(), Error> {
        let name = payload.tag_name().name();
        self.position += 1;
        let key = self.key_of(payload)?;
        if let Some(expression) = self.cutter.rules.key.as_ref().filter(|_| key.is_empty()) {
            let reason = format!(
                "payload {}, <{name}>, has an empty key ({expression})",
                self.position
            );
            self.envelopes.refuse_unnamed(reason);
            return Ok(());
        }
        self.write_attributes(payload)?;
        let time = self.time_of(payload)?;
        let rules = &self.cutter.rules;
        let placement = Placement {
            rename: rules.rename.as_deref(),
            under_default_namespace: rules.namespace.is_some(),
        };
        self.content.clear();
        let depth = write::subtree(&mut self.content, payload, placement);
        let key = match rules.key {
            Some(_) => key,
            None if rules.key_by_content => poll::fingerprint([&self.attributes, &self.content]),
            None => self.position.to_string(),
        };
        self.envelopes.add(Payload {
            event_type: rules
                .event_type
                .as_deref()
                .or(placement.rename)
                .unwrap_or(name),
            key,
            attributes: &self.attributes,
            content: &self.content,
            depth,
            time,
        })
    }

    fn write_attributes(&mut self, payload: Node) -> Result<(), Error> {
        self.attributes.clear();
        for (name, rule) in &self.cutter.fields {
            let value = rule.string(payload, self.environment)?;
            if !value.is_empty() {
                write::attribute(&mut self.attributes, name, &value);
            }
        }
        if let Some(uri) = &self.cutter.rules.namespace {
            write::attribute(&mut self.attributes, "xmlns", uri);
        }
        Ok(())
    }

    fn time_of(&mut self, payload: Node) -> Result<Option<Time>, Error> {
        let Some(rule) = &self.cutter.time else {
            return Ok(None);
        };
        let text = rule.string(payload, self.environment)?;
        if text.is_empty() && self.cutter.rules.time_is_optional {
            return Ok(None);
        }
        let time = match &self.cutter.time_format {
            Some(format) => format.read(&text).ok(),
            None => xpath::read_time(&text),
        };
        if time.is_none() {
            let first = || (text.chars().take(60).collect(), 0);
            self.unreadable_times.get_or_insert_with(first).1 += 1;
        }
        let now = self.environment.now;
        Ok(Some(time.map_or(now, |time| time.min(now))))
    }

    pub fn finish(self) -> View {
        let mut view = self.envelopes.seal();
        if let Some((first, count)) = self.unreadable_times {
            let total = self.position;
            view.warnings.push(format!(
                "time: unreadable in {count} of {total} payloads, and taken as now; the first is {first:?}"
            ));
        }
        if let Some(root) = self.barren_root.filter(|_| self.position == 0) {
            let split = &self.cutter.split.text;
            view.warnings.push(format!(
                "split: {split} selects nothing in the document, <{root}>"
            ));
        }
        view
    }
}
