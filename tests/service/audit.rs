//! The audit record: what it has, who sees it, and what deleting a user leaves of it.

use serde_json::{Value, json};

use crate::support::{BUSY, Service, postgres_database, until};

/// Each entry as its actor's first name and its action, oldest first.
async fn actions(service: &Service) -> Vec<String> {
    let line = |entry: &Value| {
        let actor = entry["actor"].as_str().unwrap().split('@').next().unwrap();
        format!("{actor} {}", entry["action"].as_str().unwrap())
    };
    let lines = service.list("/audit").await;
    let lines = lines.iter().rev().map(line);
    lines
        .filter(|line| !line.starts_with("the command line"))
        .collect()
}

async fn who_sees_what(configuration: &str) {
    let mut service = Service::start(configuration).await;
    let admin = service.token.clone();
    let [ada, bob] =
        ["ada@example.org", "bob@example.org"].map(|email| service.add_user(email, false));
    let path = |kind: &str, item: &Value| format!("/{kind}/{}", item["id"].as_str().unwrap());
    let source = |expire: &str| json!({"name": "s", "kind": "push", "type": "S", "key": "@k", "expire": expire});
    service.call("POST", "/sources", source("1h")).await;
    service.call("PUT", "/sources/s", source("2h")).await;

    service.token = ada;
    let team = service.call("POST", "/teams", json!({"name": "Ops"})).await;
    let member = json!({"email": "bob@example.org"});
    (service.call("POST", &(path("teams", &team) + "/members"), member)).await;
    let chat = json!({"kind": "slack", "name": "Chat", "url": "https://chat.example.org/hush-1"});
    let chat = service.call("POST", "/channels", chat).await;
    let moved = json!({"url": "https://chat.example.org/hush-2"});
    service.call("PATCH", &path("channels", &chat), moved).await;
    let settings = json!({"name": "Busy", "xpath": BUSY, "team": team["id"]});
    let shared = path(
        "subscriptions",
        &service.call("POST", "/subscriptions", settings).await,
    );
    for (hold, status) in [("5m", 200), ("5m", 200), ("soon", 422)] {
        let answer = service
            .attempt("PATCH", &shared, json!({"hold": hold}))
            .await;
        assert_eq!(answer.status, status);
    }
    let record = service.list("/audit").await;
    assert_eq!(
        record[0]["changes"],
        json!({"hold": {"from": "0s", "to": "5m"}})
    );
    assert_eq!(
        record[2]["changes"]["url"]["to"],
        "https://chat.example.org/…"
    );
    assert!(!json!(record).to_string().contains("hush"));

    service.token = bob.clone();
    let of_team = [
        "team.created",
        "member.created",
        "subscription.created",
        "subscription.changed",
    ];
    assert_eq!(
        actions(&service).await,
        of_team.map(|action| format!("ada {action}"))
    );
    service.token = admin;
    assert_eq!(
        actions(&service).await,
        ["admin source.created", "admin source.changed"]
    );

    let user = path("users", &service.list("/users?q=ada").await[0]);
    service.call("DELETE", &user, Value::Null).await;
    for token in [service.token.clone(), bob] {
        service.token = token;
        until("her address is erased", async || {
            (!service.get("/api/v1/audit").await.text.contains("ada@")).then_some(())
        })
        .await;
    }
    assert_eq!(
        actions(&service).await[3],
        "a deleted user subscription.changed"
    );
}

#[tokio::test]
async fn owners_see_their_changes_and_admins_the_services_on_sqlite() {
    who_sees_what("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn owners_see_their_changes_and_admins_the_services_on_postgres() {
    who_sees_what(&format!("database = '{}'", postgres_database().await)).await;
}
