//! `pathbell apply` and `pathbell export`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{BUSY, HOSTS, Receiver, Service, hosts, postgres_database, until};

/// Every kind of table, and every key that refers to another.
const RULES: &str = r#"
[[channel]]
name = "Hook"
kind = "webhook"
url = "${HOOK_URL}"

[[channel]]
name = "Pager"
kind = "pagerduty"
url = "http://127.0.0.1:9/"
routing_key = "${PAGER_ROUTING_KEY}"
enabled = false

[[channel]]
name = "Chat"
kind = "http"
url = "${CHAT_URL}"
headers = { Authorization = "${CHAT_AUTHORIZATION}" }
json = { text = "{$text}" }
enabled = false

[[subscription]]
name = "Busy"
xpath = "//Host[@load > 5]"
channels = ["Hook"]
subject = "Costs $${@load}"
deliver = ["mon-sun 00:00-24:00"]
escalate = { after = "1h", channels = ["Chat"] }
levels = [{ severity = "critical", xpath = "//Host[@load > 90]", channels = ["Pager"] }]
inhibited_by = [{ subscription = "Down" }]

[[subscription]]
name = "Down"
type = "Host"
sources = ["hosts"]
severity = "info"
xpath = "//Host[@load = 404]"
group = { by = "//Host/@name", at_least = "30%" }

[[mute]]
name = "Backup"
xpath = "//Host[@name = 'db']"
subscriptions = ["Busy"]
every = "sat 02:00-03:00"

[[mute]]
name = "Long over"
xpath = "/Event"
ends_at = 2020-01-01T00:00:00Z
"#;

struct Repository {
    service: Service,
    receiver: Receiver,
}

impl Repository {
    async fn new(configuration: &str) -> Self {
        let mut service = Service::start(&format!("{configuration}\n{HOSTS}")).await;
        service.push(hosts([("a", 9), ("b", 7)])).await;
        service.token = service.add_user("ci@example.org", false);
        let receiver = Receiver::start().await;
        Self { service, receiver }
    }

    /// Returns the standard output, or the standard error of a failure.
    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = self.service.command(arguments);
        command.args(["--url", &self.service.url]).envs([
            ("PATHBELL_TOKEN", self.service.token.as_str()),
            ("HOOK_URL", &self.receiver.url),
            ("CHAT_URL", "http://127.0.0.1:9/hush-hush-hush-hush-hush"),
            ("OPS_CHAT_URL", "https://chat.example.org/hush"),
            ("PAGER_ROUTING_KEY", "hush0123456789012345678901234567"),
            ("CHAT_AUTHORIZATION", "Bearer hush"),
        ]);
        let output = command.output().unwrap();
        match output.status.code() {
            Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
            _ => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    fn apply(&self, text: impl AsRef<[u8]>, flags: &[&str]) -> Result<String, String> {
        std::fs::write(self.service.path("rules.toml"), text).unwrap();
        self.run(&[&["apply", "rules.toml"], flags].concat())
    }

    async fn names(&self, path: &str) -> Vec<Value> {
        let items = self.service.list(path).await.into_iter();
        items.map(|mut item| item["name"].take()).collect()
    }
}

async fn life_of_a_file(configuration: &str) {
    let repository = Repository::new(configuration).await;
    let Repository { service, receiver } = &repository;
    for _ in 0..2 {
        let by_hand = json!({"name": "By hand", "xpath": "/none"});
        service.call("POST", "/subscriptions", by_hand).await;
    }
    let before = service.list("/audit").await;
    let planned = repository.apply(RULES, &["--dry-run"]).unwrap();
    assert!(
        planned.contains("create subscription \"Busy\"\n    channels: [\"Hook\"]"),
        "{planned}"
    );
    assert!(!planned.contains("hush"), "{planned}");
    assert_eq!(service.list("/audit").await, before);

    assert!(
        repository
            .apply(RULES, &[])
            .unwrap()
            .ends_with("6 changed, 1 unchanged.\n")
    );
    receiver.expect(&["matched a", "matched b"]).await;
    let record = service.list("/audit").await;
    assert!(!json!(record).to_string().contains("hush"));
    let as_windows_saves_it = format!("\u{feff}{}", RULES.replace('\n', "\r\n"));
    let exported = repository.run(&["export"]).unwrap();
    assert!(
        !exported.contains("hush") && exported.contains("name = \"By hand (2)\""),
        "{exported}"
    );
    for text in [RULES, &as_windows_saves_it, &exported] {
        let said = repository.apply(text, &[]).unwrap();
        assert!(said.starts_with("Nothing to change"), "{said}\n{text}");
    }
    assert_eq!(service.list("/audit").await, record);

    let edited = RULES.replace(BUSY, "//Host[@load > 8]");
    let said = repository.apply(&edited, &[]).unwrap();
    assert!(
        said.contains(r#"xpath: "//Host[@load > 5]" -> "//Host[@load > 8]""#),
        "{said}"
    );
    receiver
        .expect(&["matched a", "matched b", "withdrawn b"])
        .await;

    // The export has taken over what was made by hand, and pruning still spares that.
    repository.apply("", &["--prune"]).unwrap();
    assert_eq!(repository.names("/subscriptions").await, ["By hand"; 2]);
    assert_eq!(repository.names("/channels").await, ["ci@example.org"]);
    assert_eq!(service.list("/mutes").await.len(), 0);
}

#[tokio::test]
async fn a_file_is_applied_once_exported_edited_and_pruned_on_sqlite() {
    life_of_a_file("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_file_is_applied_once_exported_edited_and_pruned_on_postgres() {
    life_of_a_file(&format!("database = '{}'", postgres_database().await)).await;
}

#[tokio::test]
async fn an_error_gives_its_line_and_nothing_is_stored() {
    let repository = Repository::new("").await;
    for (old, new, cause) in [
        ("@load > 5]", "@load > 5", "xpath"),
        (
            "severity = \"info\"",
            "sevrity = 'info'",
            "did you mean `severity`",
        ),
        ("[\"Hook\"]", "['Hok']", "did you mean \"Hook\""),
        (
            "name = \"Down\"",
            "name = 'Busy'",
            "another subscription has it too",
        ),
        (
            "channels = [\"Hook\"]",
            "channel = 'Hook'",
            "did you mean `channels`",
        ),
        ("${CHAT_URL}", "${UNSET}", "no variable UNSET"),
        ("\"${HOOK_URL}\"", "'ftp://a'", "http"),
        ("enabled = false", "enabld = false", "enabld"),
        ("sources = [\"hosts\"]", "team = 'Ops'", "no team named"),
        (
            "sources = [\"hosts\"]",
            "inhibited_by = [{subscription = 'Down'}]",
            "cycle",
        ),
        ("every = \"sat 02:00-03:00\"", "every = 'caturday'", "every"),
    ] {
        let line = RULES[..RULES.find(old).unwrap()].matches('\n').count() + 1;
        let error = repository
            .apply(RULES.replacen(old, new, 1), &[])
            .unwrap_err();
        let names_line = error.contains(&format!("rules.toml: line {line}"));
        // A cycle can be reported at either of its subscriptions.
        assert!(
            error.contains(cause) && (names_line || cause == "cycle"),
            "line {line}: {error}"
        );
    }
    assert_eq!(repository.names("/channels").await, ["ci@example.org"]);
}

#[tokio::test]
async fn a_subscription_that_moves_to_a_team_keeps_its_incidents() {
    let repository = Repository::new("").await;
    let service = &repository.service;
    service.call("POST", "/teams", json!({"name": "Ops"})).await;
    let file = format!("[[subscription]]\nname = 'Busy'\nxpath = '{BUSY}'\n");
    repository.apply(&file, &[]).unwrap();
    let ids = async || {
        Vec::from_iter(
            service
                .list("/incidents?state=open")
                .await
                .iter()
                .map(|one| one["id"].clone()),
        )
    };
    let opened = crate::support::until("both incidents open", async || {
        Some(ids().await).filter(|ids| ids.len() == 2)
    })
    .await;
    repository
        .apply(file + "team = 'Ops'", &["--prune"])
        .unwrap();
    assert_eq!(ids().await, opened);
    assert!(
        repository
            .run(&["export"])
            .unwrap()
            .contains("name = \"Busy\"\nteam = \"Ops\"")
    );
}

#[tokio::test]
async fn the_nulls_in_a_body_survive_an_export() {
    let repository = Repository::new("").await;
    let (service, url) = (&repository.service, &repository.receiver.url);
    let body = json!({"owner": null, "tags": [2, null]});
    let channel = json!({"kind": "http", "name": "Hook", "url": url, "json": body});
    service.call("POST", "/channels", channel).await;
    let export = repository.run(&["export"]).unwrap();
    assert!(
        export.contains("json = { owner = nan, tags = [2, nan] }"),
        "{export}"
    );
    repository.apply(&export, &[]).unwrap();
    assert_eq!(repository.run(&["export"]).unwrap(), export);
}

#[tokio::test]
async fn one_run_prunes_a_pager_and_resolves_its_pages() {
    let repository = Repository::new("").await;
    let pager =
        "[[channel]]\nname = 'Pager'\nkind = 'pagerduty'\nurl = '${HOOK_URL}'\nrouting_key = 'key'";
    let subscription = |name: &str, channels: &str| {
        format!("\n[[subscription]]\nname = '{name}'\nxpath = '{BUSY}'\nchannels = [{channels}]")
    };
    let [kept, pruned] = ["Kept", "Pruned"].map(|name| subscription(name, "'Pager'"));
    (repository.apply(format!("{pager}{kept}{pruned}"), &[])).unwrap();
    let alerts = async |action: &str| {
        until(action, async || {
            let mut events = repository.receiver.deliveries();
            events.retain(|one| {
                one.body["event_action"] == action && one.body["routing_key"] == "key"
            });
            let alerts =
                BTreeSet::from_iter(events.iter().map(|one| one.body["dedup_key"].to_string()));
            (alerts.len() == 4).then_some(alerts)
        })
        .await
    };
    let triggered = alerts("trigger").await;
    (repository.apply(subscription("Kept", ""), &["--prune"])).unwrap();
    assert_eq!(alerts("resolve").await, triggered);
    assert_eq!(repository.names("/channels").await, ["ci@example.org"]);
}

#[tokio::test]
async fn the_example_in_the_docs_applies() {
    let page = include_str!("../../docs/rules-files.md");
    let example = page
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("toml")
        .unwrap();
    let said = Repository::new("")
        .await
        .apply(example, &["--dry-run"])
        .unwrap();
    assert!(said.contains("4 would change"), "{said}");
}
