//! A filter that follows the stored subscriptions by their versions.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::Language;
use crate::filter::{Automaton, Scratch};
use crate::model::{Id, Time};
use crate::store::{Db, Expression, Result};
use crate::xml;

const ROWS_PER_READ: i64 = 5000;
const FILED_AT_ONCE: usize = 50;

#[derive(Default)]
pub(super) struct Matcher {
    pub automaton: Automaton,
    /// Again, those of its subscriptions that use `now()`.
    clocked: Automaton,
    scratch: Scratch,
    /// It has every change up to this version.
    version: Id,
    /// Stored subscriptions that no longer parse, as a prefix or a limit has changed, and why.
    pub unreadable: BTreeMap<Id, String>,
}

/// The subscriptions that an event matches, and those that ran out of steps on it. Both ascend.
#[derive(Default)]
pub(super) struct Verdict {
    pub matched: Vec<Id>,
    pub over_budget: Vec<Id>,
    /// The keys of the events that it updates or cancels: the `Follows` of its envelope.
    pub follows: Vec<String>,
    /// An aggregate of too few nodes, which is no proof of a recovery.
    pub is_partial: bool,
}

impl Matcher {
    /// One that leaves out the subscriptions that last changed at or before `version`.
    pub fn after(version: Id) -> Self {
        Self {
            version,
            ..Self::default()
        }
    }

    pub async fn follow(&mut self, db: &mut Db, until: Id, language: &Language) -> Result<()> {
        if until < self.version {
            tracing::warn!("the database has gone back in time, so the filter is loaded anew");
            *self = Self::default();
        }
        let mut position = (self.version, Id::LAST);
        while self.version < until {
            let changes = db
                .changed_subscriptions(position, until, ROWS_PER_READ)
                .await?;
            match changes.last() {
                Some(last) if changes.len() as i64 == ROWS_PER_READ => {
                    position = (last.version, last.id)
                }
                _ => self.version = until,
            }
            tokio::task::block_in_place(|| {
                for changes in changes.chunks(FILED_AT_ONCE) {
                    self.apply(changes, language);
                }
            });
        }
        Ok(())
    }

    /// No subscription may come twice.
    fn apply(&mut self, changes: &[Expression], language: &Language) {
        let mut active = Vec::with_capacity(changes.len());
        for change in changes {
            let id = change.id.0 as u64;
            self.unreadable.remove(&change.id);
            self.clocked.remove(id);
            let text = change.xpath.as_ref();
            match text.map(|text| language.parse(text, &change.namespaces, change.strict)) {
                Some(Ok(xpath)) => {
                    if change.clocked {
                        self.clocked.insert(id, &xpath);
                    }
                    active.push((id, xpath));
                }
                inactive => {
                    self.automaton.remove(id);
                    if let Some(Err(error)) = inactive {
                        let reason = format!("its expression no longer reads: {error}");
                        self.unreadable.insert(change.id, reason);
                    }
                }
            }
        }
        self.automaton
            .insert_all(active.iter().map(|(id, xpath)| (*id, xpath)));
    }

    /// `None` for an event that was stored under wider limits than today's, and so proves nothing.
    pub fn verdict(
        &mut self,
        event: &str,
        clocked_only: bool,
        language: &Language,
        now: Time,
    ) -> Option<Verdict> {
        let document = xml::read::parse(event, &language.limits)
            .inspect_err(|error| tracing::warn!(%error, "a stored event can't be matched"))
            .ok()?;
        let automaton = if clocked_only {
            &self.clocked
        } else {
            &self.automaton
        };
        let matches = automaton.matches(&document, language.environment(now), &mut self.scratch);
        let ascending = |ids: &[u64]| {
            let mut ids: Vec<Id> = ids.iter().map(|id| Id(*id as i64)).collect();
            ids.sort_unstable();
            ids
        };
        let envelope = document.root_element();
        let follows: BTreeSet<&str> = envelope
            .attribute("Follows")
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        let is_incomplete = || {
            envelope
                .children()
                .any(|payload| payload.attribute("Complete") == Some("false"))
        };
        Some(Verdict {
            follows: follows.into_iter().map(str::to_owned).collect(),
            is_partial: envelope.attribute("Type") == Some("Aggregate") && is_incomplete(),
            matched: ascending(matches.matched),
            over_budget: ascending(matches.over_budget),
        })
    }
}
