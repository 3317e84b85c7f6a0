//! The walk over a view's payloads.

use std::sync::Arc;

use roxmltree::{Document, Node};
use tokio_util::sync::CancellationToken;

use super::envelopes::{Envelopes, Payload};
use super::{Compiled, Cutter, View, whole_document};
use crate::model::Time;
use crate::sources::{Error, poll};
use crate::xml;
use crate::xml::write::{self, Placement};
use crate::xpath::{self, Environment};

/// In bytes. PostgreSQL can't index a much longer one.
pub(in crate::sources) const LONGEST_KEY: usize = 1024;

/// A view in the making, from one document or several.
pub(in crate::sources) struct Cutting {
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
        if let Some(expression) = &self.cutter.rules.key
            && !(1..=LONGEST_KEY).contains(&key.len())
        {
            let fault = match key.is_empty() {
                true => format!("an empty key ({expression}){}", fields_of(payload)),
                false => format!("a key of more than {LONGEST_KEY} bytes ({expression})"),
            };
            let reason = format!("payload {}, <{name}>, has {fault}", self.position);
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
        let mut view = self.envelopes.seal(self.environment.now);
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

/// What a key could be made of, since an empty one is mostly a misspelt one.
fn fields_of(payload: Node) -> String {
    const MOST: usize = 8;

    let attributes = payload
        .attributes()
        .map(|attribute| format!("@{:.40}", attribute.name()));
    let elements = payload.children().filter(Node::is_element);
    let elements = elements.map(|element| format!("{:.40}", element.tag_name().name()));
    let mut fields: Vec<String> = attributes.chain(elements).take(MOST + 1).collect();
    if let Some(more) = fields.get_mut(MOST) {
        *more = "…".to_owned();
    }
    fields.dedup();
    match fields.is_empty() {
        true => String::new(),
        false => format!("; it has {}", fields.join(", ")),
    }
}
