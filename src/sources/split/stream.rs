//! Reads from a view's payloads what a stream needs to tell news from the rest.

use std::collections::HashMap;

use url::Url;

use super::expression::Expression;
use super::time_format::TimeFormat;
use crate::engine::{EventName, StreamFacts};
use crate::model::{Id, Time};
use crate::sources::Error;
use crate::sources::feed::{self, Entry, cap};
use crate::xml::{Node, write};
use crate::xpath::{Environment, Value, read_unambiguous_time};

/// PostgreSQL can't index a much longer name.
const MAX_NAME_BYTES: usize = 1024;
const MAX_REFERENCES: usize = 1000;

/// What a preset's payloads are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Content {
    #[default]
    Plain,
    /// Entries of Atom, RSS or JSON Feed.
    Entries,
    CapAlerts,
}

/// The part of the split rules that does not shape events.
#[derive(Clone, Debug, Default)]
pub(crate) struct StreamRules {
    pub content: Content,
    pub is_stream: bool,
    pub until: Option<String>,
    /// The view is a poll's, so it lists entries again that are not news.
    pub is_polled: bool,
    /// Entries are keyed by the preset, and can be told apart where their keys agree.
    pub identifies_entries: bool,
}

pub(super) struct CompiledStreamRules {
    pub rules: StreamRules,
    pub until: Option<Expression>,
    /// The field `Follows`.
    pub follows: Option<Expression>,
}

/// What a view's events have besides their XML, by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StreamView {
    pub facts: HashMap<String, StreamFacts>,
    /// For a polled feed: each entry, with the key that the source's expression gave it.
    pub entries: HashMap<String, (Entry, String)>,
    /// The entries should be recognized among the stored ones, whatever their keys.
    pub identifies_entries: bool,
}

#[derive(Default)]
pub(super) struct StreamReader {
    view: StreamView,
    /// Where the current document was read, without credentials.
    pub document_url: Option<Url>,
    /// The first `until` that was no time.
    unreadable_until: Option<String>,
}

impl StreamReader {
    /// A relative link can't be followed once its entry has left the feed, so the envelope gets the
    /// whole URL.
    pub fn write_link(&self, attributes: &mut String, payload: Node, stream: &CompiledStreamRules) {
        if stream.rules.content == Content::Entries
            && !attributes.contains(" Link=\"")
            && let Some(link) = feed::absolute_link(payload, self.document_url.as_ref())
        {
            write::attribute(attributes, "Link", link.as_str());
        }
    }

    /// Returns the payload's key, which differs from `key` if another entry has that.
    pub fn add(
        &mut self,
        payload: Node,
        mut key: String,
        (stream, time_format): (&CompiledStreamRules, Option<&TimeFormat>),
        environment: Environment,
    ) -> Result<String, Error> {
        let rules = &stream.rules;
        let is_entry = rules.content == Content::Entries && rules.is_stream && rules.is_polled;
        let has_name = stream.until.is_some() || stream.follows.is_some();
        if !is_entry && !has_name {
            return Ok(key);
        }
        if is_entry {
            let (entry, own_key) = (Entry::read(payload), key.clone());
            let other = self.view.entries.get(&key);
            if rules.identifies_entries
                && other.is_some_and(|(other, _)| !entry.is_version_of(other))
            {
                key = feed::distinct_key(&key, &entry, 0);
            }
            self.view.identifies_entries = rules.identifies_entries;
            self.view
                .entries
                .entry(key.clone())
                .or_insert((entry, own_key));
        }
        let until = match &stream.until {
            Some(expression) => self.latest_time(expression, payload, time_format, environment)?,
            None => None,
        };
        let follows = stream
            .follows
            .as_ref()
            .map(|one| one.string(payload, environment));
        let follows = follows.transpose()?.unwrap_or_default();
        let mut facts = StreamFacts {
            is_news: until.is_none_or(|until| until > environment.now),
            is_entry,
            name: has_name.then(|| key.clone()),
            supersedes: follows.split_whitespace().map(str::to_owned).collect(),
            sent: None,
            until,
        };
        if rules.content == Content::CapAlerts {
            cap::describe(payload, &mut facts);
        }
        facts.name.take_if(|name| name.len() > MAX_NAME_BYTES);
        facts.supersedes.retain(|name| name.len() <= MAX_NAME_BYTES);
        facts.supersedes.sort_unstable();
        facts.supersedes.dedup();
        facts.supersedes.truncate(MAX_REFERENCES);
        self.view.facts.entry(key.clone()).or_insert(facts);
        Ok(key)
    }

    /// Of several nodes, the latest time counts.
    fn latest_time(
        &mut self,
        expression: &Expression,
        payload: Node,
        format: Option<&TimeFormat>,
        environment: Environment,
    ) -> Result<Option<Time>, Error> {
        let value = expression.xpath.evaluate(payload, environment);
        let texts = match value.map_err(|_| expression.over_budget())? {
            Value::Nodes(nodes) => {
                Vec::from_iter(nodes.iter().map(|node| node.text().into_owned()))
            }
            scalar => vec![scalar.string().into_owned()],
        };
        let read = |text: &str| {
            let time = format
                .and_then(|format| format.read(text).ok())
                .or_else(|| read_unambiguous_time(text));
            if time.is_none() && self.unreadable_until.is_none() {
                self.unreadable_until = Some(text.chars().take(60).collect());
            }
            time
        };
        let filled = texts
            .iter()
            .map(|text| text.trim())
            .filter(|text| !text.is_empty());
        Ok(filled.filter_map(read).max())
    }

    /// An event that the same view supersedes is not current, so a baseline does not tell it.
    pub fn finish(mut self, warnings: &mut Vec<String>) -> StreamView {
        warnings.extend(
            self.unreadable_until
                .map(|text| format!("until: {text:?} is no time; check time_format")),
        );
        let mut followers: HashMap<String, Vec<EventName>> = HashMap::new();
        for (key, facts) in &self.view.facts {
            for record in facts.names(Id::default(), key).filter(|one| one.supersedes) {
                followers
                    .entry(record.name.clone())
                    .or_default()
                    .push(record);
            }
        }
        for (key, facts) in self.view.facts.iter_mut().filter(|_| !followers.is_empty()) {
            let is_replaced = |own: EventName| {
                let mut later = followers.get(&own.name).into_iter().flatten();
                later.any(|one| one.replaces(&own))
            };
            let is_superseded = facts.names(Id::default(), key).take(1).any(is_replaced);
            facts.until.take_if(|_| is_superseded);
        }
        self.view
    }
}
