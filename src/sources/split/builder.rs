//! Selects the payloads of a view's documents, and evaluates their keys, times and fields.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::envelopes::{Envelopes, Payload};
use super::expression::whole_document;
use super::rules::CompiledRules;
use super::stream::StreamReader;
use crate::model::Time;
use crate::sources::fingerprint::fingerprint;
use crate::sources::{Error, View};
use crate::xml::read::{KeptDocument, ParsedElement};
use crate::xml::write::{self, Placement};
use crate::xml::{Document, Node};
use crate::xpath::{self, Environment};

/// In bytes. PostgreSQL can't index a much longer key.
pub(in crate::sources) const MAX_KEY_BYTES: usize = 1024;

/// A view keeps this much of its parsed documents. The events of the others are parsed again for matching.
const MAX_KEPT_BYTES: usize = 8 << 20;

/// Builds one view from one or more documents.
pub(in crate::sources) struct ViewBuilder {
    compiled: Arc<CompiledRules>,
    environment: Environment,
    cancelled: CancellationToken,
    envelopes: Envelopes,
    /// The number of payloads so far, and so the position of the current one.
    position: usize,
    /// Reused buffers for the current payload's envelope attributes and XML.
    attributes: String,
    content: String,
    /// The first unreadable time, and how many there were.
    unreadable_times: Option<(String, usize)>,
    /// The first time that was read as Unix time, though it may be a year or a date.
    ambiguous_time: Option<String>,
    /// The root's name, if a document had elements but `split` selected none.
    unmatched_root: Option<String>,
    warnings: Vec<String>,
    kept_bytes: usize,
    pub(super) stream: StreamReader,
}

impl ViewBuilder {
    /// The builder fails as soon as `cancelled` fires.
    pub(super) fn new(
        compiled: Arc<CompiledRules>,
        now: Time,
        cancelled: CancellationToken,
    ) -> Self {
        Self {
            environment: Environment {
                now,
                steps: compiled.limits.steps,
            },
            cancelled,
            envelopes: Envelopes::new(&compiled.limits),
            position: 0,
            attributes: String::new(),
            content: String::new(),
            unreadable_times: None,
            ambiguous_time: None,
            unmatched_root: None,
            warnings: Vec::new(),
            kept_bytes: 0,
            stream: StreamReader::default(),
            compiled,
        }
    }

    pub fn add(&mut self, document: &Document) -> Result<(), Error> {
        let compiled = self.compiled.clone();
        let split = &compiled.split;
        let environment = whole_document(document, self.environment);
        if let Some(warning) = &compiled.warning {
            let text = warning.string(document.root(), environment)?;
            self.warnings.extend((!text.is_empty()).then_some(text));
        }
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
        let room = MAX_KEPT_BYTES - self.kept_bytes;
        let kept = KeptDocument::new(document, &payloads, placement(&self.compiled), room);
        self.kept_bytes += kept.as_ref().map_or(0, |kept| kept.size);
        (payloads.into_iter()).try_for_each(|payload| self.add_payload(payload, kept.as_ref()))
    }

    fn add_empty(&mut self, document: &Document) -> Result<(), Error> {
        let root = document.root_element();
        let name = root.tag_name().name();
        if let Some(expression) = &self.compiled.empty_view {
            let value = expression
                .xpath
                .evaluate(document.root(), self.environment)
                .map_err(|_| expression.over_budget())?;
            if !value.boolean() {
                return Err(Error::new(format_args!(
                    "the document, <{name}>, is not of the preset's format"
                )));
            }
        } else if root.first_element_child().is_some() {
            self.unmatched_root = Some(name.to_owned());
        }
        Ok(())
    }

    /// Evaluates the key expressions on a payload. The result is empty if none gives a key.
    pub fn key_of(&self, payload: Node) -> Result<String, Error> {
        if self.cancelled.is_cancelled() {
            return Err(Error::new("the poll was abandoned"));
        }
        for expression in &self.compiled.keys {
            let key = expression.string(payload, self.environment)?;
            if !key.is_empty() {
                return Ok(key);
            }
        }
        Ok(String::new())
    }

    /// The key of the event that the payload at `position` would go into, or why it would be refused.
    pub fn identify(
        &mut self,
        payload: Node,
        position: usize,
    ) -> Result<Result<String, String>, Error> {
        if self.compiled.rules.key.is_none() {
            self.write_payload(payload)?;
            return Ok(Ok(fingerprint([&self.attributes, &self.content])));
        }
        let key = self.key_of(payload)?;
        Ok(self.refusal(&key, payload, position).map_or(Ok(key), Err))
    }

    /// Takes the events so far, for a view that is built in parts. `limits.view_size` does not apply
    /// from here on.
    pub fn take_events(&mut self) -> View {
        let next = Envelopes::new(&self.compiled.limits.without_view_size());
        let mut view = std::mem::replace(&mut self.envelopes, next).finish(self.environment.now);
        view.stream = std::mem::take(&mut self.stream).finish(&mut self.warnings);
        self.kept_bytes = 0;
        view
    }

    /// Makes warnings count `total` payloads, although the unchanged ones were never added.
    pub fn set_payload_count(&mut self, total: usize) {
        self.position = total;
    }

    /// Why a payload with this key is refused, if it is.
    fn refusal(&self, key: &str, payload: Node, position: usize) -> Option<String> {
        let expression = self.compiled.rules.key.as_ref()?;
        let fault = match key.len() {
            0 => format!("an empty key ({expression}){}", fields_of(payload)),
            1..=MAX_KEY_BYTES => return None,
            _ => format!("a key of more than {MAX_KEY_BYTES} bytes ({expression})"),
        };
        let name = payload.tag_name().name();
        Some(format!("record {position}, <{name}>, has {fault}"))
    }

    /// Fills `attributes` and `content`.
    fn write_payload(&mut self, payload: Node) -> Result<(), Error> {
        self.write_attributes(payload)?;
        self.content.clear();
        write::subtree(&mut self.content, payload, placement(&self.compiled));
        Ok(())
    }

    fn add_payload(
        &mut self,
        payload: Node,
        kept: Option<&Arc<KeptDocument>>,
    ) -> Result<(), Error> {
        let name = payload.tag_name().name();
        self.position += 1;
        let mut key = self.key_of(payload)?;
        if key.len() > MAX_KEY_BYTES && self.compiled.stream.rules.identifies_entries {
            // Entries are told apart even where their keys agree.
            key.truncate(key.floor_char_boundary(MAX_KEY_BYTES));
        }
        if let Some(reason) = self.refusal(&key, payload, self.position) {
            self.envelopes.refuse_without_key(reason);
            return Ok(());
        }
        self.write_payload(payload)?;
        let time = self.time_of(payload)?;
        let rules = &self.compiled.rules;
        let key = match rules.key {
            Some(_) => key,
            None if rules.key_by_content => fingerprint([&self.attributes, &self.content]),
            None => self.position.to_string(),
        };
        let stream = (&self.compiled.stream, self.compiled.time_format.as_ref());
        let key = self.stream.add(payload, key, stream, self.environment)?;
        self.envelopes.add(Payload {
            event_type: rules
                .event_type
                .as_deref()
                .or(rules.rename.as_deref())
                .unwrap_or(name),
            key,
            attributes: &self.attributes,
            content: &self.content,
            nodes: kept.and_then(|kept| ParsedElement::new(kept, payload)),
            is_too_deep: payload.has_depth(self.compiled.limits.xml_depth),
            time,
        })
    }

    fn write_attributes(&mut self, payload: Node) -> Result<(), Error> {
        self.attributes.clear();
        for (name, expression) in &self.compiled.fields {
            let value = expression.string(payload, self.environment)?;
            if !value.is_empty() {
                write::attribute(&mut self.attributes, name, &value);
            }
        }
        (self.stream).write_link(&mut self.attributes, payload, &self.compiled.stream);
        if let Some(uri) = &self.compiled.rules.namespace {
            write::attribute(&mut self.attributes, "xmlns", uri);
        }
        Ok(())
    }

    fn time_of(&mut self, payload: Node) -> Result<Option<Time>, Error> {
        let Some(expression) = &self.compiled.time else {
            return Ok(None);
        };
        let text = expression.string(payload, self.environment)?;
        if text.is_empty() && self.compiled.rules.time_is_optional {
            return Ok(None);
        }
        let time = match &self.compiled.time_format {
            Some(format) => format.read(&text).ok(),
            None => xpath::read_unambiguous_time(&text).or_else(|| {
                let time = xpath::read_time(&text)?;
                (self.ambiguous_time).get_or_insert_with(|| text.trim().chars().take(60).collect());
                Some(time)
            }),
        };
        if time.is_none() {
            let first = || (text.chars().take(60).collect(), 0);
            self.unreadable_times.get_or_insert_with(first).1 += 1;
        }
        let now = self.environment.now;
        Ok(Some(time.map_or(now, |time| time.min(now))))
    }

    pub fn finish(mut self) -> View {
        let mut view = self.envelopes.finish(self.environment.now);
        self.warnings.dedup();
        view.warnings.extend(self.warnings);
        view.stream = self.stream.finish(&mut view.warnings);
        if let Some((first, count)) = self.unreadable_times {
            let total = self.position;
            view.warnings.push(format!(
                "time: unreadable in {count} of {total} records, and taken as now; the first is {first:?}; check time_format"
            ));
        }
        if let Some(number) = self.ambiguous_time {
            view.warnings.push(format!(
                "time: {number:?} is read as Unix time, but may be a year or a date; check time_format"
            ));
        }
        if let Some(root) = self.unmatched_root.filter(|_| self.position == 0) {
            let split = &self.compiled.split.text;
            view.warnings.push(format!(
                "split: {split} selects nothing in the document, <{root}>"
            ));
        }
        view
    }
}

fn placement(compiled: &CompiledRules) -> Placement<'_> {
    Placement {
        rename: compiled.rules.rename.as_deref(),
        under_default_namespace: compiled.rules.namespace.is_some(),
    }
}

/// Lists a payload's fields for the message about an empty key, which is usually a typo.
fn fields_of(payload: Node) -> String {
    const MAX_FIELDS: usize = 8;

    let attributes = payload
        .attributes()
        .map(|attribute| format!("@{:.40}", attribute.name()));
    let elements = payload.children().filter(Node::is_element);
    let elements = elements.map(|element| format!("{:.40}", element.tag_name().name()));
    let mut fields: Vec<String> = attributes.chain(elements).take(MAX_FIELDS + 1).collect();
    if let Some(more) = fields.get_mut(MAX_FIELDS) {
        *more = "…".to_owned();
    }
    fields.dedup();
    match fields.is_empty() {
        true => String::new(),
        false => format!("; it has {}", fields.join(", ")),
    }
}
