//! Evaluating expressions with `previous()` and `ago()` before the write lock is taken.
//!
//! This predicts each thing's previous event, which spares the batch a second round. If another batch
//! commits in between, the engine finds no result for the true previous event, and asks for one.

use std::collections::HashMap;

use super::handle::Writer;
use crate::engine::evaluation::{Expression, ExpressionRequests, Matches, Scope};
use crate::engine::history::WantedEarlierEvents;
use crate::engine::{Evaluations, EventText, Snapshot, Update, UpdateKind};
use crate::runtime::evaluator::Evaluator;
use crate::store::{Db, Result};

/// Does nothing unless the filter has left candidates among the matches.
pub(super) async fn evaluate_past(
    writer: &Writer,
    evaluator: &Evaluator,
    updates: &[Update<'_>],
    evaluations: &mut Evaluations,
) -> Result<()> {
    if !evaluations.matches.values().any(Matches::has_candidates) {
        return Ok(());
    }
    let (mut db, now) = (writer.store.read().await?, writer.now());
    let mut latest = stored_events(&mut db, updates, evaluations).await?;
    let (mut requests, mut wanted) = (ExpressionRequests::new(), WantedEarlierEvents::new());
    for update in updates {
        let (thing, event, previous) = match update {
            Update::Thing(options, thing) if let UpdateKind::Event { text, .. } = &thing.kind => {
                let previous = latest.insert(thing.key.to_owned(), text.borrowed());
                ((&*options.event_type, thing.key), text, Some(previous))
            }
            Update::Recheck(thing, _) if let Some(text) = &thing.event => {
                ((&*thing.event_type, &*thing.key), text, None)
            }
            _ => continue,
        };
        for scope in [Scope::All, Scope::TimeDependent, Scope::CatchingUp] {
            let Some(matches) = evaluations.matches.get(&(event.digest, scope)) else {
                continue;
            };
            let mut request = |event: &EventText, expression: Option<Expression>| {
                let entry = requests.entry(event.digest);
                entry
                    .or_insert_with(|| (event.xml.to_string(), Default::default()))
                    .1
                    .extend(expression);
            };
            let mut candidates = Vec::from_iter(&matches.state_candidates);
            if !candidates.is_empty() {
                request(event, Some(Expression::StateCandidates(scope)));
            }
            if let Some(previous) = previous
                .as_ref()
                .filter(|_| !matches.change_candidates.is_empty())
            {
                let digest = previous.as_ref().map(|previous| previous.digest);
                request(event, Some(Expression::ChangeCandidates(digest)));
                previous.iter().for_each(|previous| request(previous, None));
                candidates.extend(&matches.change_candidates);
            }
            let moments = candidates.into_iter().flat_map(|one| &one.moments);
            for span in moments.filter_map(|moment| moment.span()) {
                let entry = wanted.entry((event.digest, span));
                entry.or_insert_with(|| (thing.0.to_owned(), thing.1.to_owned()));
            }
        }
    }
    let mut snapshot = Snapshot::default();
    (db.load_earlier_events(&mut snapshot.earlier_events, wanted, now)).await?;
    drop(db);
    (evaluator.evaluate_expressions(requests, snapshot, now, evaluations)).await
}

/// By key, the stored events of the things whose new events are candidates for a change. The updates
/// are all of one source.
async fn stored_events<'a>(
    db: &mut Db,
    updates: &[Update<'_>],
    evaluations: &Evaluations,
) -> Result<HashMap<String, EventText<'a>>> {
    let (mut source, mut keys) = (Default::default(), Vec::new());
    for update in updates {
        if let Update::Thing(options, thing) = update
            && let UpdateKind::Event { text, .. } = &thing.kind
            && let Some(matches) = evaluations.matches.get(&(text.digest, Scope::All))
            && !matches.change_candidates.is_empty()
        {
            source = options.source;
            keys.push(thing.key);
        }
    }
    keys.sort_unstable();
    keys.dedup();
    let stored = db.leading_events(source, &keys).await?.into_iter();
    let by_key = |(key, digest, xml): (String, _, String)| {
        let xml = xml.into();
        (key, EventText { xml, digest })
    };
    Ok(stored.map(by_key).collect())
}
