//! The event types that one user may see, and the fields of their things.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::engine::health;
use crate::explain::builder::Fields;
use crate::model::{Id, Mode, lock};
use crate::services::{Result, ServiceError, Services, access};
use crate::store::browse::ListedThing;
use crate::store::{Db, User};
use crate::xml;

/// Above this many things, replicas are counted too, because leaving them out means reading every
/// row.
const MAX_COUNTED_EXACTLY: i64 = 10_000;

/// Fields are inferred from a sample of about this many things, read in `SAMPLE_RUNS` runs spread
/// over the range of keys.
const SAMPLE_THINGS: i64 = 600;
const SAMPLE_RUNS: i64 = 20;
const SAMPLE_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct EventType {
    pub name: String,
    /// How many are stored. A thing that several large sources report is counted for each.
    pub things: i64,
    pub mode: Mode,
    /// The names of its sources.
    #[serde(rename = "sources")]
    pub source_names: Vec<String>,
    /// The ID of each source, and its number of things.
    #[serde(skip)]
    pub(super) sources: Vec<(Id, i64)>,
}

/// One user's view of the stored things, for the duration of a request.
pub(crate) struct Explorer<'a> {
    pub(super) services: &'a Services,
    pub(super) user: User,
    /// In the order of the configuration.
    pub types: Vec<EventType>,
    /// If set, scans visit only the things that one of these sources reports.
    pub(super) only_from: Option<Vec<Id>>,
    /// Inferred fields by type, since several parts of a page ask for them.
    fields: Mutex<HashMap<Option<String>, Arc<Fields>>>,
}

impl<'a> Explorer<'a> {
    pub async fn new(services: &'a Services, user: &User) -> Result<Self> {
        let mut db = services.store.read().await?;
        let mut sources = db.sources().await?;
        sources.retain(|source| access::may_read_type(user, &source.event_type));
        sources.sort_by_key(|source| source.event_type == health::EVENT_TYPE);
        let mut types: Vec<EventType> = Vec::new();
        for source in &sources {
            let name = &source.event_type;
            let is_redundant = sources
                .iter()
                .any(|other| other.id != source.id && other.event_type == *name);
            let mut things = db.count_things_of(source.id, false).await?;
            if is_redundant && things <= MAX_COUNTED_EXACTLY {
                things = db.count_things_of(source.id, true).await?;
            }
            if source.is_builtin() && user.access.iter().any(|one| !one.hidden.is_empty()) {
                let keys = db.all_thing_keys(source.id).await?;
                let is_readable = |key: &&String| access::may_read_thing(user, name, key);
                things = keys.iter().filter(is_readable).count() as i64;
            }
            match types.iter_mut().find(|known| known.name == *name) {
                Some(known) => {
                    known.things += things;
                    known.source_names.push(source.name.clone());
                    known.sources.push((source.id, things));
                }
                None => types.push(EventType {
                    name: name.clone(),
                    things,
                    mode: source.mode,
                    source_names: vec![source.name.clone()],
                    sources: vec![(source.id, things)],
                }),
            }
        }
        Ok(Self {
            services,
            user: user.clone(),
            types,
            only_from: None,
            fields: Mutex::default(),
        })
    }

    /// Limits scans as a subscription's `sources` would. No names mean any source.
    pub fn only_from(mut self, names: &[String]) -> Self {
        let all = self
            .types
            .iter()
            .flat_map(|known| known.source_names.iter().zip(&known.sources));
        let named = all
            .filter(|(name, _)| names.contains(name))
            .map(|(_, (id, _))| *id);
        self.only_from = (!names.is_empty()).then(|| named.collect());
        self
    }

    /// The type with this name, or all types for `None`.
    pub fn selected(&self, name: Option<&str>) -> impl Iterator<Item = &EventType> {
        self.types
            .iter()
            .filter(move |known| name.is_none_or(|name| known.name == name))
    }

    pub fn named(&self, name: &str) -> Result<&EventType> {
        self.types
            .iter()
            .find(|known| known.name == name)
            .ok_or(ServiceError::NotFound("type"))
    }

    pub fn may_read(&self, event_type: &str, key: &str) -> bool {
        access::may_read_thing(&self.user, event_type, key)
    }

    pub fn things(&self, event_type: Option<&str>) -> u64 {
        self.selected(event_type)
            .map(|known| known.things.unsigned_abs())
            .sum()
    }

    pub async fn fields(&self, event_type: Option<&str>) -> Result<Arc<Fields>> {
        if let Some(fields) = self.cached_fields(event_type) {
            return Ok(fields);
        }
        let fields = Arc::new(self.infer_fields(event_type).await?);
        lock(&self.fields).insert(event_type.map(str::to_owned), fields.clone());
        Ok(fields)
    }

    /// A type's fields, if this request has inferred them already.
    pub fn cached_fields(&self, event_type: Option<&str>) -> Option<Arc<Fields>> {
        lock(&self.fields)
            .get(&event_type.map(str::to_owned))
            .cloned()
    }

    async fn infer_fields(&self, event_type: Option<&str>) -> Result<Fields> {
        let sources = self.selected(event_type).flat_map(|known| &known.sources);
        let sources: Vec<(Id, i64)> = sources.copied().filter(|(_, things)| *things > 0).collect();
        let mut db = self.services.store.read().await?;
        let mut things = Vec::new();
        for &(source, count) in &sources {
            let has_source = |known: &&EventType| known.sources.contains(&(source, count));
            let name = self
                .types
                .iter()
                .find(has_source)
                .map_or("", |one| &one.name);
            let sample = sample(&mut db, source, count, sources.len()).await?;
            things.extend((sample.into_iter()).filter(|thing| self.may_read(name, &thing.key)));
        }
        drop(db);
        // Only a field's first values are kept as examples, so they should not come from adjacent
        // keys.
        fastrand::Rng::with_seed(0).shuffle(&mut things);
        let mut fields = Fields::default();
        let leading = things.iter().filter(|thing| thing.xml.is_some()).count();
        fields.is_partial = (leading as u64) < self.things(event_type);
        tokio::task::block_in_place(|| {
            let events = things
                .iter()
                .filter_map(|thing| self.parse(thing.xml.as_ref()?));
            events.for_each(|event| fields.learn(&event));
        });
        Ok(fields)
    }

    /// `None` only if the limits have been lowered since the event was stored.
    pub(super) fn parse<'x>(&self, xml: &'x str) -> Option<crate::xml::Document<'x>> {
        xml::read::parse(xml, &self.services.language.limits).ok()
    }
}

/// A sample of a source's `count` things. The sample's size is divided among `source_count`
/// sources.
async fn sample(
    db: &mut Db,
    source: Id,
    count: i64,
    source_count: usize,
) -> Result<Vec<ListedThing>> {
    let mut things = db.things_after(source, "", 0, 1).await?;
    let mut bytes = xml_size(&things);
    let share = SAMPLE_BYTES / source_count;
    let wanted = (SAMPLE_THINGS / source_count as i64).min((share / bytes.max(1)) as i64);
    let runs = SAMPLE_RUNS.min(wanted);
    for _ in 0..runs {
        let Some(last) = things.last().filter(|_| bytes < 2 * share) else {
            break;
        };
        let skipped = (count - wanted - 1).max(0) / runs;
        let run = db
            .things_after(source, &last.key, skipped, wanted / runs)
            .await?;
        if run.is_empty() {
            break;
        }
        bytes += xml_size(&run);
        things.extend(run);
    }
    Ok(things)
}

/// The total length of the things' XML.
pub(super) fn xml_size(things: &[ListedThing]) -> usize {
    things
        .iter()
        .flat_map(|thing| &thing.xml)
        .map(String::len)
        .sum()
}
