//! Looking at the stored things on a user's behalf: their types and fields, searches, previews.
//!
//! No request reads them all. It stops after [`BUDGET`], and hands out a token to go on from.

mod preview;
mod scan;
mod search;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) use preview::{Example, Preview};
pub(super) use search::Found;

use super::App;
use super::problem::Problem;
use crate::engine::health;
use crate::explain::builder::Fields;
use crate::model::{Id, Mode, lock};
use crate::store::browse::StoredThing;
use crate::store::{Db, User};
use crate::xml;

pub(super) const BUDGET: Duration = Duration::from_millis(80);

/// Telling which of a source's things it leads takes a look at each.
const MAX_COUNTED_EXACTLY: i64 = 10_000;

/// Fields are learned from about this many things, in this many runs spread over their keys.
const SAMPLE_THINGS: i64 = 600;
const SAMPLE_RUNS: i64 = 20;
const SAMPLE_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize, utoipa::ToSchema)]
pub(super) struct EventType {
    pub name: String,
    /// How many are stored. Large sources that report the same thing each count it.
    pub things: i64,
    pub mode: Mode,
    /// Each with its number of things.
    #[serde(skip)]
    sources: Vec<(Id, i64)>,
}

/// What one user may see.
pub(super) struct Survey<'a> {
    app: &'a App,
    /// In the order of the configuration.
    pub types: Vec<EventType>,
    /// By type, as several parts of a page ask for them.
    learned: Mutex<HashMap<Option<String>, Arc<Fields>>>,
}

impl<'a> Survey<'a> {
    pub async fn new(app: &'a App, user: &User) -> Result<Self, Problem> {
        let mut db = app.store.read().await?;
        let mut sources = db.sources().await?;
        sources.retain(|source| user.admin || source.event_type != health::EVENT_TYPE);
        sources.sort_by_key(|source| source.event_type == health::EVENT_TYPE);
        let mut types: Vec<EventType> = Vec::new();
        for source in &sources {
            let name = &source.event_type;
            let has_rivals = sources
                .iter()
                .any(|other| other.id != source.id && other.event_type == *name);
            let mut things = db.count_things_of(source.id, false).await?;
            if has_rivals && things <= MAX_COUNTED_EXACTLY {
                things = db.count_things_of(source.id, true).await?;
            }
            match types.iter_mut().find(|known| known.name == *name) {
                Some(known) => {
                    known.things += things;
                    known.sources.push((source.id, things));
                }
                None => types.push(EventType {
                    name: name.clone(),
                    things,
                    mode: source.mode,
                    sources: vec![(source.id, things)],
                }),
            }
        }
        Ok(Self {
            app,
            types,
            learned: Mutex::default(),
        })
    }

    /// The type of that name, or all.
    pub fn chosen(&self, name: Option<&str>) -> impl Iterator<Item = &EventType> {
        self.types
            .iter()
            .filter(move |known| name.is_none_or(|name| known.name == name))
    }

    pub fn named(&self, name: &str) -> Result<&EventType, Problem> {
        self.types
            .iter()
            .find(|known| known.name == name)
            .ok_or_else(|| Problem::not_found("type"))
    }

    pub fn things(&self, event_type: Option<&str>) -> u64 {
        self.chosen(event_type)
            .map(|known| known.things.unsigned_abs())
            .sum()
    }

    pub async fn fields(&self, event_type: Option<&str>) -> Result<Arc<Fields>, Problem> {
        if let Some(fields) = self.learned_fields(event_type) {
            return Ok(fields);
        }
        let fields = Arc::new(self.learn_fields(event_type).await?);
        lock(&self.learned).insert(event_type.map(str::to_owned), fields.clone());
        Ok(fields)
    }

    /// The same, if they have been asked for before.
    pub fn learned_fields(&self, event_type: Option<&str>) -> Option<Arc<Fields>> {
        lock(&self.learned)
            .get(&event_type.map(str::to_owned))
            .cloned()
    }

    async fn learn_fields(&self, event_type: Option<&str>) -> Result<Fields, Problem> {
        let sources = self.chosen(event_type).flat_map(|known| &known.sources);
        let sources: Vec<(Id, i64)> = sources.copied().filter(|(_, things)| *things > 0).collect();
        let mut db = self.app.store.read().await?;
        let mut things = Vec::new();
        for &(source, count) in &sources {
            things.extend(sample(&mut db, source, count, sources.len()).await?);
        }
        drop(db);
        // Only a field's first values are kept, and those should not be neighbours.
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

    /// A stored event is unreadable only if the limits have been lowered since.
    fn parse<'x>(&self, xml: &'x str) -> Option<roxmltree::Document<'x>> {
        xml::read::parse(xml, &self.app.services.language.limits).ok()
    }
}

/// Some of a source's `count` things, where `sharers` sources share the sample.
async fn sample(
    db: &mut Db,
    source: Id,
    count: i64,
    sharers: usize,
) -> Result<Vec<StoredThing>, Problem> {
    let mut things = db.things_after(source, "", 0, 1).await?;
    let mut bytes = scan::size(&things);
    let share = SAMPLE_BYTES / sharers;
    let wanted = (SAMPLE_THINGS / sharers as i64).min((share / bytes.max(1)) as i64);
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
        bytes += scan::size(&run);
        things.extend(run);
    }
    Ok(things)
}

/// It grants nothing, so it needs no signature: whoever alters one only spoils their own answer.
fn write_token(state: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(state).unwrap_or_default())
}

fn read_token<T: DeserializeOwned + Default>(token: Option<&str>) -> Result<T, Problem> {
    let read = |token| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok();
    token
        .map_or(Some(T::default()), read)
        .ok_or_else(Problem::bad_cursor)
}
