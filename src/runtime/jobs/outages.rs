//! Checking which sources are out or have lost a field, and which are back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::engine::outages::{Outage, Visibility};
use crate::engine::{IngestOptions, SourceRecord, SourceUpdate, Update};
use crate::model::{Id, Time};
use crate::runtime::outages;
use crate::runtime::writer::{self, Writer};
use crate::store::Result;

const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(400);

pub(super) async fn run(writer: Writer) {
    loop {
        let began = Instant::now();
        if let Err(error) = check(&writer).await {
            tracing::error!(%error, "subscribers could not be told of a source's health");
        }
        // A check of a large redundant source reads all its things, and must not keep a core busy.
        tokio::time::sleep(
            (began.elapsed() * 4).clamp(MIN_CHECK_INTERVAL, Duration::from_secs(20)),
        )
        .await;
    }
}

pub(in crate::runtime) async fn check(writer: &Writer) -> Result<()> {
    let mut db = writer.store.read().await?;
    let (sources, stored) = (db.sources().await?, db.outages().await?);
    let subscriptions_version = db.catch_up().await?.subscriptions_version;
    let mut states = Vec::new();
    for source in &sources {
        states.push(outages::of_source(&mut db, source, writer.now()).await?);
    }
    let of_groups = db.group_outages().await?;
    drop(db);
    for (source, own) in sources.iter().zip(states) {
        if source.is_builtin() {
            // These outages are begun and ended by their reporter. New subscriptions learn of them here.
            let reported = stored
                .iter()
                .filter(|(one, _)| one.event_type == source.event_type);
            for (outage, checked) in reported {
                outages::begin(writer, outage, None, Some(*checked)).await?;
            }
            continue;
        }
        if source.is_configured() {
            check_groups(writer, source, &of_groups, &stored).await?;
        }
        for (outage, visibility) in own {
            let checked = stored.get(&outage).copied();
            match visibility {
                Visibility::Blind => {
                    check_outage(writer, source, outage, checked, subscriptions_version).await?
                }
                Visibility::Visible if checked.is_some() => outages::end(writer, &outage).await?,
                _ => {}
            }
        }
    }
    Ok(())
}

/// Notifies those whom a lasting outage newly affects, or forgets a lost column that nobody reads.
async fn check_outage(
    writer: &Writer,
    source: &SourceRecord,
    outage: Outage,
    checked: Option<Id>,
    subscriptions_version: Id,
) -> Result<()> {
    let column = outage.column(std::slice::from_ref(source));
    if checked == Some(outages::version(&outage, &column, subscriptions_version)) {
        return Ok(());
    }
    if !outages::is_unread(writer, &outage, &column).await? {
        return outages::begin(writer, &outage, outage.since(source), checked).await;
    }
    if checked.is_some() {
        outages::end(writer, &outage).await?;
    }
    forget_column(writer, source, outage).await
}

/// Begins and ends the outages of a source whose things have lost the value that names their group.
async fn check_groups(
    writer: &Writer,
    source: &SourceRecord,
    of_groups: &[(Outage, Time)],
    stored: &BTreeMap<Outage, Id>,
) -> Result<()> {
    let is_own = |outage: &Outage| {
        (&outage.source, &outage.event_type) == (&source.name, &source.event_type)
            && !outage.field.is_empty()
            && !source.columns.contains_key(&outage.field)
    };
    for (outage, since) in of_groups.iter().filter(|(outage, _)| is_own(outage)) {
        if *since + source.blind_after <= writer.now() {
            outages::begin(writer, outage, Some(*since), stored.get(outage).copied()).await?;
        }
    }
    for outage in stored.keys().filter(|outage| is_own(outage)) {
        if of_groups.iter().all(|(lasting, _)| lasting != outage) {
            outages::end(writer, outage).await?;
        }
    }
    Ok(())
}

async fn forget_column(writer: &Writer, source: &SourceRecord, outage: Outage) -> Result<()> {
    let options = IngestOptions::new(source.id, &source.event_type);
    let forget = SourceUpdate::ForgetColumn(outage.field);
    writer::apply(writer, &[Update::Source(&options, &forget)], None)
        .await
        .map(drop)
}
