use super::*;
use crate::engine::Phase;
use crate::model::{Id, Span, Time};
use crate::store::testing::on_both_databases;
use crate::store::{Page, ReportState, Store};

const OWNER: &[Id] = &[Id(1)];

/// Report 1000 + n reports incident 100 + n on the thing `disk_n`, by notice 300 + n.
/// Incidents 1 to 3 have closed, in reverse order; 4 is acknowledged and 6 is held.
const HISTORY: [&str; 10] = [
    "INSERT INTO owners (id, gather, frequency, time_zone) VALUES (1, 0, 0, 'UTC')",
    "INSERT INTO channels (id, owner, kind, name, address, state) VALUES (2, 1, 'email', 'Mail', 'a@example.org', 'active')",
    "INSERT INTO subscriptions (id, owner, version, name, xpath, namespaces, strict, channels, hold, repeat, restored,
         paused, unindexed, created_at) VALUES (3, 1, 3, 'Above 90%', '/*', '{}', 0, '2', 0, 0, 1, 0, 0, 0)",
    "INSERT INTO sources (id, name, event_type, mode, rank, status, error, status_since)
         VALUES (4, 'disks', 'Disk', 'state', 0, 'ok', '', 0)",
    "INSERT INTO things (id, source, key, leads, digest, seen_at, misses, xml) VALUES (5, 4, 'disk_5', 1, 0, 0, 0, '<now/>')",
    "INSERT INTO events (id, created_at, event_type, key, xml) SELECT 200 + n, n, 'Disk', 'disk_' || n, '<then/>' FROM numbers",
    "INSERT INTO incidents (id, owner, subscription, version, event_type, key, event, phase, channels, began_at, closed_at,
         acknowledged_at, acknowledged_by, acknowledged_comment)
     SELECT 100 + n, 1, 3, 3, 'Disk', 'disk_' || n, 200 + n,
         CASE WHEN n < 4 THEN 'closed' WHEN n < 6 THEN 'open' ELSE 'held' END, '2', n,
         CASE WHEN n < 4 THEN 20 - n END, CASE WHEN n = 4 THEN 9 END, '', '' FROM numbers",
    "INSERT INTO notices (id, channel, subscription, incident, event, kind, at, pace, report)
     SELECT 300 + n, 2, 3, 100 + n, 200 + n, 'matched', n, '/', 1000 + n FROM numbers",
    "INSERT INTO reports (id, owner, channel, created_at, notices, state, retries, retry_at, due_at, expedite_from)
     SELECT 1000 + n, 1, 2, n, 1, CASE WHEN n = 2 THEN 'failed' ELSE 'delivered' END, 0, 0, 0, 0 FROM numbers",
    "INSERT INTO attempts (id, report, at, delivered, detail) VALUES (400, 1002, 2, 0, 'Mailbox full')",
];

async fn run(store: &Store, statements: &[&str]) {
    let mut tx = store.write().await.unwrap();
    for sql in statements {
        let sql = format!("WITH numbers (n) AS (VALUES (1), (2), (3), (4), (5), (6)) {sql}");
        tx.run(&sql, &[]).await.unwrap();
    }
    tx.commit().await.unwrap();
}

fn page(after: Option<i64>, limit: i64) -> Page {
    Page {
        after: after.map(Id),
        limit,
    }
}

async fn incidents_are_grouped_listed_and_counted_over_time(store: Store) {
    run(&store, &HISTORY).await;
    let mut db = store.read().await.unwrap();
    let mut groups = db.incident_groups(OWNER, None).await.unwrap();
    groups.sort_by_key(|group| group.phase);
    let counts = groups
        .iter()
        .map(|group| (group.phase, group.count, group.acknowledged));
    assert_eq!(
        Vec::from_iter(counts),
        [(Phase::Held, 1, 0), (Phase::Open, 2, 1)]
    );
    let open = db
        .incidents_in_group(&groups[1], None, page(Some(105), 9))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(open.iter().map(|incident| incident.id.0)),
        [104]
    );
    assert_eq!(
        db.unacknowledged_incidents(OWNER, Id(3), Id::LAST, 9)
            .await
            .unwrap(),
        [Id(105)]
    );
    for (after, wanted) in [(None, [101, 102]), (Some(101), [102, 103])] {
        let closed = db
            .closed_incidents(OWNER, None, page(after, 2))
            .await
            .unwrap();
        assert_eq!(
            Vec::from_iter(closed.iter().map(|incident| incident.id.0)),
            wanted
        );
    }
    assert_eq!(db.first_incident_time(OWNER).await.unwrap(), Some(Time(1)));
    let buckets = db
        .incidents_over_time(OWNER, Time(0), Span(9), Time(18))
        .await
        .unwrap();
    let counts = buckets
        .iter()
        .map(|bucket| (bucket.start.0, bucket.began, bucket.closed));
    assert_eq!(Vec::from_iter(counts), [(0, 5, 0), (9, 0, 1), (18, 0, 2)]);
    assert!(db.any_incident(&[Id(9)], Id(106)).await.unwrap().is_none());
}

async fn an_incident_has_its_events_and_notices(store: Store) {
    let reminders =
        "INSERT INTO notices (id, channel, subscription, incident, event, kind, at, pace)
                     SELECT 500 + n, 2, 3, 105, 205, 'reminder', 10 + n, '60ms/' FROM numbers";
    run(&store, &[&HISTORY[..], &[reminders]].concat()).await;
    let mut db = store.read().await.unwrap();
    let notices = db.notices_of_incident(Id(105), 2).await.unwrap();
    let notices = notices.iter().map(|notice| {
        (
            notice.id.0,
            notice.pace.0.frequency.map(|frequency| frequency.period()),
        )
    });
    assert_eq!(
        Vec::from_iter(notices),
        [(305, None), (505, Some(Span(60))), (506, Some(Span(60)))]
    );
    assert_eq!(db.event_time(Id(205)).await.unwrap(), Some(Time(5)));
    assert_eq!(db.event_copy(Id(205)).await.unwrap().unwrap().key, "disk_5");
    assert_eq!(
        db.small_event_copies(&[Id(205)]).await.unwrap()[&Id(205)].xml,
        "<then/>"
    );
    let present = db.small_present_events(&[Id(104), Id(105)]).await.unwrap();
    assert_eq!(
        (present.len(), present[&Id(105)].xml.as_str()),
        (1, "<now/>")
    );
    assert_eq!(
        db.reports_by_id(&[Id(1002)]).await.unwrap()[0].state,
        ReportState::Failed
    );
}

async fn find(store: &Store, search: &Search, page: Page) -> (Vec<i64>, Option<i64>) {
    let found = store
        .read()
        .await
        .unwrap()
        .search_reports(OWNER, search, page)
        .await
        .unwrap();
    let ids = found.reports.iter().map(|listed| listed.report.id.0);
    (ids.collect(), found.next.map(|id| id.0))
}

fn text(text: &str) -> Search {
    Search {
        text: text.to_owned(),
        ..Search::default()
    }
}

async fn a_search_takes_its_text_literally(store: Store) {
    let unmet = [
        "UPDATE notices SET kind = 'expectation' WHERE id = 301",
        "UPDATE events SET key = 'unsatisfied' WHERE id = 201",
    ];
    run(&store, &[&HISTORY[..], &unmet].concat()).await;
    let failed = Search {
        state: Some(ReportState::Failed),
        channel: Some(Id(2)),
        ..Search::default()
    };
    for (search, wanted) in [
        (Search::default(), (vec![1006, 1005], Some(1005))),
        (text("90%"), (vec![1006, 1005], Some(1005))),
        (text(" DISK_3 "), (vec![1003], None)),
        (text("new mail DISK_3"), (vec![1003], None)),
        (text("restored disk_3"), (vec![], None)),
        (text("not met"), (vec![1001], None)),
        (text("failed"), (vec![1002], None)),
        (text("mailbox"), (vec![1002], None)),
        (failed, (vec![1002], None)),
        (text("d%3"), (vec![], None)),
        (text("d_sk"), (vec![], None)),
        (text("\\"), (vec![], None)),
    ] {
        assert_eq!(
            find(&store, &search, page(None, 2)).await,
            wanted,
            "{search:?}"
        );
    }
    let mut db = store.read().await.unwrap();
    for (text, count) in [("", 1), ("disk_2", 1), ("mailbox", 1), ("disk_3", 0)] {
        assert_eq!(
            db.search_notices(Id(1002), text, Page::ALL)
                .await
                .unwrap()
                .len(),
            count
        );
    }
}

async fn a_long_search_stops_and_resumes_without_a_gap(store: Store) {
    run(
        &store,
        &[
            &HISTORY[..],
            &["UPDATE reports SET notices = 50000 WHERE id = 1004"],
        ]
        .concat(),
    )
    .await;
    assert_eq!(
        find(&store, &text("disk_3"), page(None, 9)).await,
        (vec![], Some(1004))
    );
    assert_eq!(
        find(&store, &text("disk_4"), page(None, 9)).await,
        (vec![1004], Some(1004))
    );
    assert_eq!(
        find(&store, &text("disk_3"), page(Some(1004), 9)).await,
        (vec![1003], None)
    );
}

async fn the_history_of_several_owners_is_merged_in_order(store: Store) {
    let give_odd_rows_to_a_team = [
        "INSERT INTO owners (id, gather, frequency, time_zone) VALUES (7, 0, 0, 'UTC')",
        "UPDATE incidents SET owner = 7 WHERE id % 2 = 1",
        "UPDATE reports SET owner = 7 WHERE id % 2 = 1",
    ];
    run(&store, &[&HISTORY[..], &give_odd_rows_to_a_team].concat()).await;
    let mut db = store.read().await.unwrap();
    let both = &[Id(1), Id(7)];
    for (owners, wanted) in [(&both[..], [1006, 1005]), (OWNER, [1006, 1004])] {
        let found = db
            .search_reports(owners, &text("disk"), page(None, 2))
            .await
            .unwrap();
        let ids = found.reports.iter().map(|listed| listed.report.id.0);
        assert_eq!(Vec::from_iter(ids), wanted);
        assert_eq!(found.next, Some(Id(wanted[1])));
    }
    let closed = db
        .closed_incidents(both, None, page(None, 2))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(closed.iter().map(|incident| incident.id.0)),
        [101, 102]
    );
    assert_eq!(db.first_incident_time(both).await.unwrap(), Some(Time(1)));
    let buckets = db
        .incidents_over_time(both, Time(0), Span(9), Time(18))
        .await
        .unwrap();
    let counts = buckets.iter().map(|bucket| (bucket.began, bucket.closed));
    assert_eq!(Vec::from_iter(counts), [(5, 0), (0, 1), (0, 2)]);
}

async fn a_subscription_without_a_type_depends_on_that_of_its_incidents(store: Store) {
    run(&store, &HISTORY).await;
    let mut db = store.read().await.unwrap();
    assert_eq!(db.count_dependents("Disk").await.unwrap(), (1, 1));
    assert_eq!(db.count_dependents("Host").await.unwrap(), (0, 0));
}

on_both_databases!(
    a_subscription_without_a_type_depends_on_that_of_its_incidents,
    the_history_of_several_owners_is_merged_in_order,
    incidents_are_grouped_listed_and_counted_over_time,
    an_incident_has_its_events_and_notices,
    a_search_takes_its_text_literally,
    a_long_search_stops_and_resumes_without_a_gap,
);
