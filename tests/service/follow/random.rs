//! After random concurrent transactions, the things equal the query's rows.

use fastrand::Rng;
use futures_util::future::join_all;
use sqlx::Executor;

use super::*;

const ROUNDS: u64 = 12;
/// Rounds with cuts come last, since the poll that follows a new connection may end in a later round.
const FIRST_ROUND_WITH_CUTS: u64 = 8;
const WRITERS: u64 = 4;
const NAMES: u32 = 16;

/// Each thing's event, built by the database from the same tables.
const EXPECTED: &str = "
    SELECT xmlelement(name \"Event\", xmlattributes('Machine' AS \"Type\", name AS \"Key\"),
        xmlelement(name \"Machine\", xmlforest(name, title, load), (
            SELECT xmlagg(xmlelement(name \"Process\", xmlforest(state)) ORDER BY id)
            FROM process WHERE host = name)))::text
    FROM status WHERE name <> 'mark' ORDER BY name";

fn statement(random: &mut Rng) -> String {
    let [name, other] = [(); 2].map(|()| format!("'m{:02}'", random.u32(..NAMES)));
    let number = random.u32(..1000);
    match random.u8(..12) {
        0..=2 => format!(
            "INSERT INTO machine VALUES ({name}, {}, {number})",
            number % 2
        ),
        3 | 4 => format!("UPDATE machine SET load = {number} WHERE name IN ({name}, {other})"),
        5 => format!("UPDATE machine SET name = {other} WHERE name = {name}"),
        6 => format!("DELETE FROM machine WHERE name = {name}"),
        7 | 8 => format!("INSERT INTO process (host, state) VALUES ({name}, '{number}')"),
        9 => format!("UPDATE process SET host = {other} WHERE host = {name}"),
        10 => format!("DELETE FROM process WHERE host = {name}"),
        _ => format!("SELECT pg_sleep({number} / 100000.0)"),
    }
}

/// A statement that fails, by a duplicate key or a deadlock, is rolled back to its savepoint.
async fn write(postgres: &Postgres, mut random: Rng, cuts_connections: bool) {
    let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
    let mut run = async |sql: &str| connection.execute(AssertSqlSafe(sql)).await.is_ok();
    assert!(run("SET deadlock_timeout = '5ms'").await);
    for _ in 0..15 {
        assert!(run("BEGIN").await);
        for _ in 0..random.usize(1..5) {
            let succeeded = run(&format!("SAVEPOINT s; {}", statement(&mut random))).await;
            if !succeeded || random.u8(..8) == 0 {
                assert!(run("ROLLBACK TO s").await);
            }
        }
        assert!(
            run(if random.u8(..5) == 0 {
                "ROLLBACK"
            } else {
                "COMMIT"
            })
            .await
        );
        if cuts_connections && random.u8(..20) == 0 {
            let kind = ["walsender", "client backend"][random.usize(..2)];
            let cut = format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE application_name = 'pathbell' AND backend_type = '{kind}'"
            );
            assert!(run(&cut).await);
        }
    }
}

async fn wait_until_things_equal_rows(service: &Service, postgres: &Postgres, round: u64) {
    let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
    let rows = sqlx::query_scalar(EXPECTED).fetch_all(&mut connection);
    let rows: Vec<String> = rows.await.unwrap();
    until(
        &format!("the things of round {round} are {rows:#?}"),
        async || {
            let mut things = Vec::new();
            for number in 0..NAMES {
                let event = service
                    .get(&format!("/api/v1/events/Machine/m{number:02}"))
                    .await;
                things.extend((event.status == 200).then(|| event.text.trim().to_owned()));
            }
            (things == rows).then_some(())
        },
    )
    .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_things_equal_the_rows_whatever_is_committed_or_cut() {
    let postgres = logical_server(&format!("{TABLES}; DELETE FROM machine")).await;
    let (service, _) = following(&postgres, &format!("every = '1h'\n{MACHINES}")).await;
    for round in 0..ROUNDS {
        let cuts_connections = round >= FIRST_ROUND_WITH_CUTS;
        let polls = settled(&service, &postgres).await;
        let random = |writer| Rng::with_seed(round * WRITERS + writer);
        join_all((0..WRITERS).map(|writer| write(&postgres, random(writer), cuts_connections)))
            .await;
        wait_until_things_equal_rows(&service, &postgres, round).await;
        // Only a new connection may cause a poll, which would hide a missed change.
        assert!(
            cuts_connections || full_polls(&service).await == polls,
            "round {round}"
        );
    }
}
