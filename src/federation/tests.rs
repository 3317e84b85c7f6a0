use std::path::Path;

use super::local::{Contribution, LocalValues, state_of};
use super::*;
use crate::dias;
use crate::engine::Language;
use crate::engine::{Changeset, Replica};
use crate::model::{Id, Limits, Mode, Namespaces, Span, Time, lock};
use crate::store::Store;
use crate::store::testing::on_both_databases;

const LOAD: &str = "[[aggregate]]\nname = 'load'\ntype = 'Host'\nvalue = '//@load'\n";

fn settings(text: &str) -> Result<FederationSettings, String> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Sections {
        federation: FederationConfig,
        aggregate: Vec<AggregateConfig>,
    }
    let sections: Sections = toml::from_str(text).map_err(|error| error.message().to_owned())?;
    let language = Language {
        namespaces: Namespaces::new(),
        limits: Limits::default(),
    };
    FederationSettings::new(
        &sections.federation,
        &sections.aggregate,
        language,
        "http://127.0.0.1:8080",
        Path::new("."),
    )
    .map_err(|error| error.to_string())
}

#[test]
fn a_mistake_is_refused_with_its_setting() {
    let federation = |keys: &str| format!("[federation]\n{keys}");
    let load = |keys: &str| format!("{LOAD}{keys}");
    #[rustfmt::skip]
    let cases = [
        (federation("peers = ['https://a.example']"), "federation.secret: peers need"),
        (federation("secret = ' '"), "federation.secret: peers need"),
        (federation("peers = ['https://u:hunter2@a.example']"), "federation.peers[0]: write a scheme"),
        (federation("node = ''"), "a name has 1 to 100 bytes"),
        (federation("round = '0s'"), "federation.round: must be at least 10ms"),
        (federation("grace = '2s'"), "federation.grace: must be at least three rounds, which is 3s"),
        (federation("view = 0"), "federation.view: must be 4 to 200"),
        (federation("secret = 'x'\nca_file = 'Cargo.toml'"), "federation.ca_file: ./Cargo.toml: no line says"),
        (load(LOAD), "aggregate \"load\": two aggregates have this name"),
        (load("states = { step = 0 }"), "states: step must be a number above 0"),
        (load("hysteresis = 0.5"), "hysteresis: must be"),
        (load("expect_nodes = 0"), "expect_nodes: must be at least 1"),
        (load("weight = '//p:size'"), "aggregate \"load\": weight: "),
        (LOAD.replace("value = '//@load'", ""), "value: say what to take"),
        (LOAD.replace("type = 'Host'", ""), "type: name the type"),
        (LOAD.replace("Host", "Aggregate"), "can't be aggregated again"),
        (LOAD.replace("'load'", "'publishers'"), "a built-in aggregate has it"),
        (LOAD.replace("'load'", "'a/b'"), "name: it can't hold a /"),
    ];
    for (text, error) in cases {
        let found = settings(&text).err().unwrap_or_default();
        assert!(
            found.contains(error) && !found.contains("hunter2"),
            "{text}: {found}"
        );
    }
}

#[test]
fn a_ca_file_may_have_a_byte_order_mark() {
    let made = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}", made.cert.pem())).unwrap();
    let path = file.path().display();
    let text = format!("[federation]\nsecret = 'x'\nca_file = '{path}'");
    assert_eq!(settings(&text).err(), None);
}

#[test]
fn with_no_sections_a_node_is_alone_with_the_builtin_aggregates() {
    let snapshot = Federation::new(settings("").unwrap()).snapshot();
    assert_eq!(snapshot.node.as_str(), "127.0.0.1:8080");
    assert!(!snapshot.is_federated);
    assert!(snapshot.aggregates.is_empty());
    let named = Federation::new(settings("[federation]\nnode = 'bari'").unwrap())
        .snapshot()
        .aggregates;
    let names: Vec<&str> = named
        .iter()
        .map(|aggregate| aggregate.name.as_str())
        .collect();
    assert_eq!(names, ["publishers", "subscribers", "event_rate"]);
}

#[test]
fn a_node_skips_its_own_address_and_warns_of_likely_mistakes() {
    let peers = "peers = ['http://127.0.0.1:8080/', 'https://a.example']";
    let settings = settings(&format!("[federation]\nsecret = 'short'\n{peers}")).unwrap();
    assert_eq!(settings.seeds, ["https://a.example".into()]);
    assert!(
        settings.warnings[0].starts_with("federation.secret")
            && settings.warnings[1].starts_with("public_url")
    );
}

#[test]
fn a_node_answers_once_it_has_measured_and_then_lists_the_peer() {
    let site = |keys: &str| {
        Federation::new(settings(&format!("[federation]\nsecret = 'x'\n{keys}")).unwrap())
    };
    let (bari, pisa) = (
        site("node = 'bari'\npeers = ['https://pisa.example']"),
        site("node = 'pisa'"),
    );
    let round = || {
        let mut caller = lock(&bari.state);
        for outgoing in dias::begin_round(&mut caller.node) {
            if let Ok(Some(answer)) = pisa.receive(outgoing.message) {
                dias::receive(&mut caller.node, answer);
            }
        }
    };
    round();
    assert!(pisa.snapshot().peers.is_empty());
    lock(&pisa.state).contributions = Some(Default::default());
    let listed = || -> Vec<_> {
        let peers = pisa.snapshot().peers.into_iter();
        peers
            .map(|peer| (peer.name.to_string(), peer.is_present))
            .collect()
    };
    (0..3).for_each(|_| round());
    assert_eq!(listed(), [("bari".to_owned(), true)]);
    lock(&bari.state).node.leave();
    round();
    assert_eq!(listed(), [("bari".to_owned(), false)]);
}

/// Stores hosts as (ID, digest, load), and removes others.
async fn change(store: &Store, hosts: &[(i64, i64, u32)], removed: &[Id]) {
    let mut tx = store.write().await.unwrap();
    let source = tx
        .register_source("hosts", "Host", Mode::State, 0, Time(0))
        .await
        .unwrap()
        .id;
    // The store treats an ID that it has not given out as that of a new row.
    while tx.next_id() < Id(3) {}
    let written = hosts.iter().map(|&(id, digest, load)| {
        let replica = Replica {
            id: Id(id),
            source,
            key: id.to_string().into(),
            leads: true,
            digest,
            ..Replica::default()
        };
        (replica, format!("<Host load='{load}'/>").into())
    });
    let changeset = Changeset {
        written_replicas: written.collect(),
        removed_replicas: removed.to_vec(),
        change_counts: [(source, hosts.len() + removed.len())].into(),
        ..Changeset::default()
    };
    tx.write_changeset(&changeset, Time(0)).await.unwrap();
    tx.commit().await.unwrap();
}

/// Waits for a contribution whose value differs from `last`.
async fn next_load(local: &mut LocalValues, last: Option<f64>) -> Contribution {
    for _ in 0..1000 {
        let load = local.measure().await.unwrap()[&"load".to_owned().try_into().unwrap()];
        if load.measured != last {
            return load;
        }
        tokio::time::sleep(Span(10).duration()).await;
    }
    panic!("the load stayed {last:?}");
}

async fn only_things_with_a_new_digest_are_read_again(store: Store) {
    let mut local = LocalValues::new(
        &settings(&format!("{LOAD}reduce = 'sum'")).unwrap(),
        store.clone(),
    );
    change(&store, &[(1, 1, 1), (2, 1, 20), (3, 1, 300)], &[]).await;
    assert_eq!(next_load(&mut local, None).await.measured, Some(321.0));
    change(&store, &[(1, 1, 9), (2, 2, 50)], &[Id(3)]).await;
    let load = next_load(&mut local, Some(321.0)).await;
    assert_eq!((load.measured, load.things), (Some(51.0), 2));
    change(&store, &[], &[Id(1), Id(2)]).await;
    assert_eq!(
        next_load(&mut local, Some(51.0)).await,
        Contribution::default()
    );
}

async fn the_global_state_is_known_for_each_type(store: Store) {
    let federation = Federation::new(settings("").unwrap());
    change(&store, &[(1, 1, 1)], &[]).await;
    let own = LocalValues::new(&federation.settings, store)
        .measure()
        .await
        .unwrap();
    let mut state = lock(&federation.state);
    state.node.select(state_of(&own));
    let hosts = state.global_state(Some("Host")).unwrap();
    assert_eq!(hosts, [Some(1.0), Some(0.0), None]);
    assert_eq!(state.global_state(None), Some(hosts));
    assert_eq!(state.global_state(Some("Site")), None);
}

async fn a_source_that_is_out_marks_the_sites_value_after_its_blind_after(store: Store) {
    change(&store, &[(1, 1, 1), (2, 1, 2)], &[]).await;
    let groups = store.read().await.unwrap().source_groups("Host").await;
    assert_eq!(groups.unwrap(), [["hosts"]]);
    let mut local = LocalValues::new(&settings(LOAD).unwrap(), store.clone());
    let outage = builtin::outage_name(&"load".to_owned().try_into().unwrap()).unwrap();
    for (blind_after, is_out) in [(Span::days(1), false), (Span::ZERO, true)] {
        let mut tx = store.write().await.unwrap();
        let mut source = tx.sources().await.unwrap().pop().unwrap();
        source.health.fail("refused".to_owned(), Time::now());
        source.blind_after = blind_after;
        tx.update_source(&source).await.unwrap();
        tx.commit().await.unwrap();
        assert_eq!(local.measure().await.unwrap().contains_key(&outage), is_out);
    }
}

on_both_databases!(
    a_source_that_is_out_marks_the_sites_value_after_its_blind_after,
    only_things_with_a_new_digest_are_read_again,
    the_global_state_is_known_for_each_type
);
