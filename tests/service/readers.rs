//! `readers`: what losing and gaining access does to incidents, history, teams and links.

use serde_json::{Value, json};

use crate::support::{BUSY, HOSTS, Service, hosts, postgres_database, until};

const RESTRICTED: &str = "readers = ['finance']\n";

/// The service, with the tokens of its admin and of `ada`, who is in the group.
struct Office {
    service: Service,
    admin: String,
    ada: String,
}

impl Office {
    /// The service's token is then Ada's.
    async fn open(before: &str, after: &str) -> Self {
        let service = Service::start(&format!("{before}\n{HOSTS}{RESTRICTED}{after}")).await;
        let (admin, ada) = (
            service.token.clone(),
            service.add_user("ada@example.org", false),
        );
        let mut office = Self {
            service,
            admin,
            ada,
        };
        office.set_groups("ada", &["finance"]).await;
        office
    }

    async fn as_admin(&mut self, method: &str, path: &str, body: Value) -> Value {
        self.service.token = self.admin.clone();
        let answer = self.service.call(method, path, body).await;
        self.service.token = self.ada.clone();
        answer
    }

    async fn set_groups(&mut self, name: &str, groups: &[&str]) {
        let found = self
            .as_admin("GET", &format!("/users?q={name}@"), Value::Null)
            .await;
        let path = format!("/users/{}", found["items"][0]["id"].as_str().unwrap());
        self.as_admin("PATCH", &path, json!({"groups": groups}))
            .await;
    }

    async fn push(&mut self, key: &str, load: u32) {
        (self.as_admin("POST", "/sources/hosts/events", hosts([(key, load)]).into())).await;
    }

    /// All that the API tells Ada of her incidents and reports.
    async fn history(&self) -> String {
        let mut told = self.service.get("/api/v1/incidents").await.text;
        told += &self.service.get("/api/v1/reports/export").await.text;
        for report in self.service.list("/reports").await {
            let path = format!("/api/v1/reports/{}/notices", report["id"].as_str().unwrap());
            told += &self.service.get(&path).await.text;
        }
        told
    }
}

async fn losing_and_regaining(database: &str) {
    let mut office = Office::open(&format!("database = '{database}'"), "").await;
    let (receiver, _) = office.service.subscribe(json!({"xpath": BUSY})).await;
    let digest = json!({"xpath": "//Host[@name = 'unsent']", "frequency": "daily 00:00"});
    let (waiting, digest) = office.service.subscribe(digest).await;
    office.push("payroll", 9).await;
    receiver.expect(&["matched payroll"]).await;
    office.push("unsent", 0).await;
    assert!(office.history().await.contains("payroll"));

    office.set_groups("ada", &[]).await;
    office.push("bonus", 9).await;
    (receiver.expect(&["matched payroll", "withdrawn payroll"])).await;
    let withdrawn = &receiver.notices()[1];
    assert_eq!(withdrawn["reason"], "access_lost");
    assert_eq!(withdrawn["event"].get("xml"), None);
    let path = format!("/subscriptions/{}", digest["id"].as_str().unwrap());
    (office
        .service
        .call("PATCH", &path, json!({"frequency": "0s"})))
    .await;
    waiting.expect(&["withdrawn unsent"]).await;
    let history = office.history().await;
    assert!(
        !history.contains("payroll") && !history.contains("unsent"),
        "{history}"
    );
    let report = office.service.list("/reports").await.pop().unwrap();
    let replay = format!("/reports/{}/replay", report["id"].as_str().unwrap());
    assert_eq!(
        office
            .service
            .attempt("POST", &replay, Value::Null)
            .await
            .status,
        403
    );
    until("Ada is told of the loss", async || {
        let mails = office.service.mails("ada@example.org");
        mails
            .into_iter()
            .find(|(subject, _)| subject.contains("lost access"))
    })
    .await;

    office.set_groups("ada", &["finance"]).await;
    let wanted = [
        "matched payroll",
        "withdrawn payroll",
        "matched payroll",
        "matched bonus",
    ];
    receiver.expect(&wanted).await;
    assert_eq!(
        office.service.list("/incidents?state=closed").await.len(),
        2
    );
}

#[tokio::test]
async fn losing_access_withdraws_and_hides_and_regaining_it_catches_up_on_sqlite() {
    losing_and_regaining("sqlite:pathbell.db").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn losing_access_withdraws_and_hides_and_regaining_it_catches_up_on_postgres() {
    losing_and_regaining(&postgres_database().await).await;
}

#[tokio::test]
async fn a_team_reads_what_all_its_members_may() {
    let mut office = Office::open("", "").await;
    office.service.add_user("bob@example.org", false);
    let receiver = crate::support::Receiver::start().await;
    let service = &office.service;
    let team = service
        .call("POST", "/teams", json!({"name": "finance"}))
        .await["id"]
        .take();
    let channel = json!({"kind": "webhook", "url": receiver.url, "team": team});
    let channel = service.call("POST", "/channels", channel).await["id"].take();
    let settings =
        json!({"name": "Busy", "type": "Host", "xpath": BUSY, "team": team, "channels": [channel]});
    service.call("POST", "/subscriptions", settings).await;
    office.push("payroll", 9).await;
    receiver.expect(&["matched payroll"]).await;

    let members = format!("/teams/{}/members", team.as_str().unwrap());
    (office
        .service
        .call("POST", &members, json!({"email": "bob@example.org"})))
    .await;
    (receiver.expect(&["matched payroll", "withdrawn payroll"])).await;
    assert!(!office.history().await.contains("payroll"));
    let warnings = office.service.list("/subscriptions").await[0]["warnings"].to_string();
    assert!(
        warnings.contains("a member of the team may not read it"),
        "{warnings}"
    );

    office.set_groups("bob", &["finance"]).await;
    (receiver.expect(&["matched payroll", "withdrawn payroll", "matched payroll"])).await;
}

#[tokio::test]
async fn gone_events_aggregates_and_outages_reach_only_readers() {
    let more = "expire = '300ms'\n\
        [[source]]\nname = 'quiet'\nkind = 'push'\ntype = 'Host'\nkey = '@name'\nreaders = ['finance']\n\
        stale_after = '300ms'\nblind_after = '0s'\n\
        [[source]]\nname = 'racks'\nkind = 'push'\ntype = 'Rack'\nkey = '@name'\n\
        [federation]\nround = '50ms'\n[[aggregate]]\nname = 'pay'\ntype = 'Host'\nreduce = 'count'\n";
    let mut office = Office::open("", more).await;
    let everything = json!({"xpath": "/Event[@Type != 'Aggregate' or @Key = 'pay']"});
    let (reader, _) = office.service.subscribe(everything.clone()).await;
    office.ada = office.service.add_user("bob@example.org", false);
    office.service.token = office.ada.clone();
    let (outsider, _) = office.service.subscribe(everything).await;
    office.push("payroll", 9).await;
    until("the reader hears all three", async || {
        let told = json!(reader.notices()).to_string();
        let wanted = ["<Gone ", "<Aggregate ", r#""kind":"blind""#];
        wanted.iter().all(|text| told.contains(text)).then_some(())
    })
    .await;
    (office.as_admin("POST", "/sources/racks/events", "<Rack name='r'/>".into())).await;
    until("the outsider hears of the rack", async || {
        outsider
            .summaries()
            .into_iter()
            .find(|line| line == "matched r")
    })
    .await;
    assert_eq!(outsider.summaries(), ["matched r"]);
}

#[tokio::test]
async fn the_sources_of_a_type_agree_on_its_readers() {
    let mut office = Office::open("", "").await;
    office.service.token = office.admin.clone();
    let source = |name: &str, event_type: &str, readers: Value| json!({"name": name, "kind": "push", "type": event_type, "key": "@name", "readers": readers});
    for (name, event_type, readers, status) in [
        ("more", "Host", Value::Null, 422),
        ("one", "Rack", json!(["finance"]), 201),
        ("two", "Rack", json!(["ops"]), 422),
        ("two", "Rack", json!(["finance"]), 201),
    ] {
        let answer = office
            .service
            .attempt("POST", "/sources", source(name, event_type, readers));
        assert_eq!(answer.await.status, status, "{name}");
    }
    (office.as_admin("PUT", "/sources/one", source("one", "Rack", json!(["ops"])))).await;
    let other = office.as_admin("GET", "/sources/two", Value::Null).await;
    assert_eq!(other["settings"]["readers"], json!(["ops"]));
    assert_eq!(office.service.get("/api/v1/types/Rack").await.status, 404);

    let second = HOSTS.replace("name = \"hosts\"", "name = \"second\"");
    let error = crate::docs::try_configuration(&format!("{HOSTS}{RESTRICTED}{second}"));
    assert!(
        error
            .unwrap_err()
            .contains("readers: must be those of \"hosts\"")
    );
}

#[tokio::test]
async fn the_history_of_a_hidden_source_does_not_count_for_ago() {
    let payroll = "[[source]]\nname = 'payroll'\nkind = 'push'\ntype = 'Salary'\nkey = '@name'\n";
    let configuration = |history: &str| {
        format!("{HOSTS}history = '{history}'\n{payroll}history = '6h'\n{RESTRICTED}")
    };
    let mut service = Service::start(&configuration("6h")).await;
    let outsider = service.add_user("bob@example.org", false);
    let settings = json!({"name": "Rising", "xpath": "//*[@load > ago('1h')//@load]"});
    let saved = service
        .call_as(&outsider, "POST", "/subscriptions", settings)
        .await;
    service.kill();
    service.configure(&configuration("1s"));
    service.launch().await;
    let path = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    let paused = until("it is paused", async || {
        let found = service.call_as(&outsider, "GET", &path, Value::Null).await;
        Some(found).filter(|one| one["paused"] == true)
    })
    .await;
    assert_eq!(
        paused["status"]["pause_reason"],
        "it looks back 1h, but the source hosts keeps only 1s of history"
    );
}
