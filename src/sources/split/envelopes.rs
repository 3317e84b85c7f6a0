//! Groups a view's payloads into one envelope for each thing, and enforces the size limits.

use std::hash::BuildHasher;

use hashbrown::hash_table::{Entry, HashTable};

use crate::engine;
use crate::model::{Limits, Time};
use crate::sources::Error;
use crate::sources::view::{Refusal, View, ViewEvent};
use crate::xml::Event;
use crate::xml::read::ParsedElement;

/// How much larger than `limits.view_size` a view's events may be in total. Namespaces, fields and
/// nested payloads are copied into each event, so a small view could otherwise fill the memory.
const MAX_GROWTH: usize = 4;

/// What an event counts besides its payloads, for its envelope and its entry in the view.
const BYTES_PER_EVENT: usize = 100;

pub(super) struct Payload<'a> {
    pub event_type: &'a str,
    pub key: String,
    /// The envelope's attributes other than Type and Key. Those of a thing's first payload are
    /// used.
    pub attributes: &'a str,
    pub content: &'a str,
    /// The nodes of `content`, if they are kept.
    pub nodes: Option<ParsedElement>,
    /// With its envelope, `content` would nest deeper than `limits.xml_depth`.
    pub is_too_deep: bool,
    pub time: Option<Time>,
}

pub(super) struct Envelopes {
    limits: Limits,
    /// The events, still without end tags. An empty `xml` marks a refused event.
    open: Vec<ViewEvent>,
    /// Indexes into `open`, by the hash of the key.
    by_key: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
    refused: Vec<Refusal>,
    copied_bytes: usize,
}

impl Envelopes {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            open: Vec::new(),
            by_key: HashTable::new(),
            hasher: Default::default(),
            refused: Vec::new(),
            copied_bytes: 0,
        }
    }

    pub fn refuse_without_key(&mut self, reason: String) {
        self.refused.push(Refusal { key: None, reason });
    }

    pub fn add(&mut self, mut payload: Payload) -> Result<(), Error> {
        let Limits {
            view_size,
            event_size,
            xml_depth,
            ..
        } = self.limits;
        self.copied_bytes += payload.key.len() + payload.attributes.len() + payload.content.len();
        if self.copied_bytes > view_size.0.saturating_mul(MAX_GROWTH) {
            return Err(Error::too_large(format_args!(
                "the events are together larger than {MAX_GROWTH} times {view_size} (limits.view_size)"
            )));
        }
        let Payload {
            content,
            is_too_deep,
            time,
            ..
        } = payload;
        let (nodes, next_index) = (payload.nodes.take(), self.open.len());
        let index = self.find_or_open(payload);
        // An event with several payloads is parsed for matching.
        let is_first_payload = index == next_index;
        self.open[index].payload_nodes = nodes.filter(|_| is_first_payload);
        let ViewEvent {
            event,
            time: newest,
            ..
        } = &mut self.open[index];
        let reason = if event.xml.is_empty() {
            return Ok(());
        } else if event.xml.len() + content.len() + Event::END_TAG.len() > event_size.0 {
            format!("the event is larger than {event_size} (limits.event_size)")
        } else if is_too_deep {
            format!("the event is deeper than {xml_depth} levels (limits.xml_depth)")
        } else {
            event.xml.push_str(content);
            *newest = time.max(*newest);
            return Ok(());
        };
        event.xml = String::new();
        self.refused.push(Refusal {
            key: Some(event.key.clone()),
            reason,
        });
        Ok(())
    }

    fn find_or_open(&mut self, payload: Payload) -> usize {
        let Payload {
            event_type,
            key,
            attributes,
            content,
            ..
        } = payload;
        let event = |index: &usize| &self.open[*index].event;
        let entry = self.by_key.entry(
            self.hasher.hash_one(&key),
            |index| event(index).key == key && event(index).event_type == event_type,
            |index| self.hasher.hash_one(&event(index).key),
        );
        if let Entry::Occupied(found) = entry {
            return *found.get();
        }
        entry.insert(self.open.len());
        self.copied_bytes += BYTES_PER_EVENT;
        let markup = r#"<Event Type="" Key=""></Event>"#;
        let parts = [markup, event_type, &key, attributes, content];
        let mut xml = String::with_capacity(parts.map(str::len).iter().sum());
        Event::write_start_tag(&mut xml, event_type, &key, attributes);
        let event = Event {
            event_type: event_type.to_owned(),
            key,
            xml,
        };
        self.open.push(ViewEvent {
            event,
            digest: 0,
            payload_nodes: None,
            time: None,
            time_is_assumed: false,
        });
        self.open.len() - 1
    }

    pub fn finish(self, now: Time) -> View {
        let mut events = self.open;
        events.retain(|item| !item.event.xml.is_empty());
        for ViewEvent {
            event,
            digest,
            time,
            time_is_assumed,
            ..
        } in &mut events
        {
            event.xml.push_str(Event::END_TAG);
            *digest = engine::digest(&event.xml);
            *time_is_assumed = *time == Some(now);
        }
        View {
            events,
            refused: self.refused,
            ..View::default()
        }
    }
}
