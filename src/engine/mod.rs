//! Every rule about things, the health of sources, incidents and notices. Nothing here does I/O
//! or reads the clock.
//!
//! The center is one function, [`decide`](decide()). It takes a batch of [`Update`]s and a
//! [`Snapshot`] of the stored records that they concern, and returns a [`Changeset`] to write:
//!
//! ```text
//! update      host "db1" now has <Host load="9"/>
//! snapshot    db1 had another digest, and has no incident; subscription 7 notifies channel 3
//! evaluations the new event matches subscription 7
//! changeset   store the event, open an incident, and add a "matched" notice for channel 3
//! ```
//!
//! `decide` runs under the database's write lock, so it never evaluates a user's expression. It
//! looks the results up in [`Evaluations`], which [`evaluation`] computes beforehand without the
//! lock. If it needs a record or a result that it was not given, it returns the list as
//! [`Missing`], and the caller supplies those and calls again.
//!
//! | To change | Look in |
//! |---|---|
//! | When a thing counts as changed or gone, and which source leads it | `decide/things.rs`, [`replica`] |
//! | Which subscriptions a change concerns | `decide/incidents.rs` |
//! | Whether an event of a stream is news, and what it supersedes | `decide/streams.rs` |
//! | What one incident notifies, and when | [`incident`] |
//! | Groups of things, and their incidents | [`group`], `decide/members.rs`, `decide/group_incidents.rs` |
//! | Severity, and what holds an incident back | [`levels`], [`inhibition`] |
//! | When a source is failing or silent, and who is told | [`source`], [`health`], [`outages`] |
//! | When waiting notices become a report | [`reporting`] |
//!
//! A rule that needs more stored data adds it to [`Snapshot`] and [`Wanted`]. One that needs
//! another expression adds it to [`evaluation::Expression`].

mod access;
pub(crate) mod backtest;
mod changeset;
mod decide;
mod detail;
pub(crate) mod evaluation;
mod flap_state;
pub(crate) mod group;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod incident;
pub(crate) mod inhibition;
mod language;
pub(crate) mod levels;
mod memory_store;
pub(crate) mod outages;
pub(crate) mod quotas;
pub(crate) mod replica;
pub(crate) mod reporting;
mod rule;
mod snapshot;
pub(crate) mod source;
mod stream;
#[cfg(test)]
mod tests;
mod update;

pub(crate) use access::{Access, GONE_TYPE, Groups, ReadScope, Readers};
pub(crate) use changeset::{Changeset, FlapRecord, Ids, NewNotice, Pause};
pub(crate) use decide::{Missing, decide};
pub(crate) use detail::{Acknowledged, Detail, WithdrawalReason};
pub(crate) use evaluation::{Evaluations, WHOLE_EVENT};
pub(crate) use flap_state::FlapState;
pub(crate) use incident::{
    Acknowledgement, Ending, Incident, IncidentRecord, Latest, Phase, WatchedValue,
};
pub(crate) use language::Language;
pub(crate) use replica::{Key, Replica};
pub(crate) use reporting::{Frequency, Profile, ReportPace};
pub(crate) use rule::{Escalation, Flapping, OnGone, Repeat, Rule, Throttle};
pub(crate) use snapshot::{ActiveMute, Snapshot, StoredEvent, TypeSnapshot, Wanted, WantedKeys};
pub(crate) use source::{SourceRecord, SourceUpdate, ViewSummary};
pub(crate) use stream::{EventName, StreamFacts, predates_baseline};
pub(crate) use update::{
    Digest, EventText, IngestOptions, Recheck, StoredThing, ThingUpdate, Update, UpdateKind, digest,
};
