//! A source of events that Pathbell makes itself, such as aggregates.

use super::outages;
use super::writer::{self, Writer};
use crate::engine::outages::Outage;
use crate::engine::{IngestOptions, ThingUpdate, Update, UpdateKind};
use crate::store::Result;
use crate::xml::Event;

/// Each of its events is the present state of a thing.
pub(crate) struct OwnSource {
    writer: Writer,
    options: IngestOptions,
}

impl OwnSource {
    pub(super) async fn register(writer: Writer, event_type: &str) -> Result<Self> {
        let mut tx = writer.store.write().await?;
        let id = tx.register_own_source(event_type, writer.now()).await?;
        tx.commit().await?;
        let options = IngestOptions::new(id, event_type);
        Ok(Self { writer, options })
    }

    pub async fn publish(&self, events: &[Event]) -> Result<()> {
        let things = events
            .iter()
            .map(|one| ThingUpdate::event(&one.key, &one.xml));
        apply(&self.writer, &self.options, &Vec::from_iter(things)).await
    }

    /// Says which of the source's things are now out, such as incomplete aggregates. The subscribers
    /// of its type are sent `blind` and `resumed` accordingly.
    pub async fn report_outages(&self, names: &[&str]) -> Result<()> {
        let event_type = &self.options.event_type;
        let stored = self.writer.store.read().await?.outages().await?;
        for outage in stored.keys().filter(|one| one.event_type == *event_type) {
            if !names.contains(&outage.source.as_str()) {
                outages::end(&self.writer, outage).await?;
            }
        }
        for name in names {
            let outage = Outage {
                event_type: event_type.clone(),
                source: (*name).to_owned(),
                field: String::new(),
            };
            outages::begin(&self.writer, &outage, None, stored.get(&outage).copied()).await?;
        }
        Ok(())
    }

    /// Removes all the source's things except those with these keys.
    pub async fn retain(&self, keys: &[&str]) -> Result<()> {
        remove_things(&self.writer, &self.options, keys).await
    }
}

/// Removes all things of a source except those with the `kept` keys.
pub(super) async fn remove_things(
    writer: &Writer,
    options: &IngestOptions,
    kept: &[&str],
) -> Result<()> {
    let mut keys = (writer.store.read().await?.all_thing_keys(options.source)).await?;
    keys.retain(|key| !kept.contains(&key.as_str()));
    let things = ThingUpdate::for_each_key(&keys, UpdateKind::Removed);
    apply(writer, options, &things).await
}

async fn apply(writer: &Writer, options: &IngestOptions, things: &[ThingUpdate<'_>]) -> Result<()> {
    let updates = Vec::from_iter(things.iter().map(|thing| Update::Thing(options, thing)));
    writer::apply(writer, &updates, None).await.map(drop)
}
