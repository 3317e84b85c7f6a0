use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::*;
use crate::support::{ADMIN, BUSY, HOSTS, hosts, until};

/// Makes later API calls as this user, and returns the user's path under `/users`.
async fn act_as(service: &mut Service, email: &str) -> String {
    service.token = service.printed_by(&["token", "add", email]);
    let account = service.call("GET", "/account", Value::Null).await;
    format!("/users/{}", account["id"].as_str().unwrap())
}

async fn count(service: &Service, rows: &str) -> i64 {
    let url = format!("sqlite:{}", service.path("pathbell.db").display());
    let mut db = SqliteConnection::connect(&url).await.unwrap();
    let sql = AssertSqlSafe(format!("SELECT count(*) FROM {rows}"));
    sqlx::query_scalar(sql).fetch_one(&mut db).await.unwrap()
}

async fn until_count(service: &Service, rows: &str, expected: i64) {
    until(&format!("there are {expected} {rows}"), async || {
        (count(service, rows).await == expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn settings_are_saved_whole_or_not_at_all() {
    let mut service = Service::start("").await;
    let ann = Session::join(&service, ANN, false).await;
    act_as(&mut service, ANN).await;
    let fields = |gather, zone| [("gather", gather), ("frequency", "2h"), ("time_zone", zone)];
    assert_response(
        ann.post("/profile", &fields("soon", "UTC")).await,
        422,
        r#"value="soon""#,
    );
    assert_response(
        ann.post("/profile", &fields("1m", "Mars/Olympus")).await,
        422,
        "is not known",
    );
    assert_eq!(
        service.call("GET", "/account", Value::Null).await["frequency"],
        "0s"
    );
    let page = ann.submit("/profile", &fields("1m", "europe/rome")).await;
    assert!(page.contains("<option selected>Europe/Rome"));
    let account = service
        .call("PATCH", "/account", json!({"gather": "3s"}))
        .await;
    assert_eq!(
        [
            &account["gather"],
            &account["frequency"],
            &account["time_zone"]
        ],
        ["3s", "2h", "Europe/Rome"]
    );
}

#[tokio::test]
async fn changing_the_password_requires_the_current_one_and_ends_other_sessions() {
    let mut service = Service::start("").await;
    let ann = Session::join(&service, ANN, false).await;
    let elsewhere = signed_in(&service, ANN).await;
    let fields = |current| [("current", current), ("password", OTHER_PASSWORD)];
    assert_response(
        ann.post("/profile/password", &fields("")).await,
        422,
        "not your current password",
    );
    ann.submit("/profile/password", &fields(PASSWORD)).await;
    assert!(is_signed_in(&ann).await && !is_signed_in(&elsewhere).await);

    act_as(&mut service, ANN).await;
    let change = json!({"current": OTHER_PASSWORD, "password": PASSWORD});
    service.call("PUT", "/account/password", change).await;
    assert!(!is_signed_in(&ann).await);
    signed_in(&service, ANN).await;
    assert_eq!(
        count(&service, "users WHERE password_hash LIKE '$argon2id$%'").await,
        1
    );
}

#[tokio::test]
async fn a_token_is_shown_once_and_works_until_it_is_revoked() {
    let mut service = Service::start(HOSTS).await;
    let ann = Session::join(&service, ANN, false).await;
    let push = [("purpose", "push"), ("name", "hosts")];
    assert_response(
        ann.post("/profile/tokens", &push).await,
        403,
        "only an admin",
    );
    assert_eq!(
        ann.post("/profile/tokens", &[("purpose", "setup"), ("name", "")])
            .await
            .status,
        422
    );
    let page = ann
        .post(
            "/profile/tokens",
            &[("purpose", "api"), ("name", "<b>cron")],
        )
        .await
        .text;
    let between = |start, end| page.split_once(start).unwrap().1.split_once(end).unwrap().0;
    service.token = between("<code>", "<").to_owned();
    assert_eq!(
        service.call("GET", "/account", Value::Null).await["email"],
        ANN
    );
    let list = ann.get("/profile/tokens").await.text;
    assert!(list.contains("cron") && !list.contains("<b>cron") && !list.contains(&service.token));
    assert_eq!(
        count(
            &service,
            &format!("tokens WHERE hash = '{}'", service.token)
        )
        .await,
        0
    );
    ann.submit(
        &format!(
            "/profile/tokens/{}",
            between(r#"action="/profile/tokens/"#, "\"")
        ),
        &[],
    )
    .await;
    assert_eq!(service.get("/api/v1/account").await.status, 401);
}

#[tokio::test]
async fn a_disabled_user_is_signed_out_and_their_incidents_close_without_notice() {
    let mut service = Service::start(HOSTS).await;
    service.push(hosts([("a", 9)])).await;
    let ann = Session::join(&service, ANN, false).await;
    let path = act_as(&mut service, ANN).await;
    let token = service.token.clone();
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "busy", "xpath": BUSY}),
        )
        .await;
    until_count(&service, "incidents WHERE phase = 'open'", 1).await;

    act_as(&mut service, ADMIN).await;
    service
        .call("PATCH", &path, json!({"state": "disabled"}))
        .await;
    assert!(!is_signed_in(&ann).await);
    assert_response(try_to_sign_in(&ann, ANN, PASSWORD).await, 403, "disabled");
    let call = service
        .client
        .get(format!("{}/api/v1/account", service.url));
    assert_eq!(Answer::to(call.bearer_auth(token)).await.status, 401);
    until_count(&service, "incidents WHERE phase = 'open'", 0).await;
    assert_eq!(count(&service, "notices").await, 1);

    service
        .call("PATCH", &path, json!({"state": "active"}))
        .await;
    assert!(!is_signed_in(&ann).await);
    until_count(&service, "incidents WHERE phase = 'open'", 1).await;
}

#[tokio::test]
async fn the_last_admin_cannot_be_removed_and_a_new_one_is_subscribed_to_sources() {
    let mut service = Service::start("").await;
    service.add_user(ANN, false);
    let ann = act_as(&mut service, ANN).await;
    let admin = act_as(&mut service, ADMIN).await;
    for (method, path, body) in [
        ("PATCH", &*admin, json!({"admin": false})),
        ("PATCH", &admin, json!({"state": "disabled"})),
        ("DELETE", &admin, Value::Null),
        ("DELETE", "/account", Value::Null),
    ] {
        assert_response(service.attempt(method, path, body).await, 422, "last admin");
    }
    for is_admin in [true, false, true] {
        service
            .call("PATCH", &ann, json!({"admin": is_admin}))
            .await;
    }
    service.call("DELETE", "/account", Value::Null).await;
    act_as(&mut service, ANN).await;
    let subscriptions = service.list("/subscriptions").await;
    assert_eq!(
        (subscriptions.len(), &subscriptions[0]["type"]),
        (1, &json!("Source"))
    );
}

#[tokio::test]
async fn deleting_an_account_removes_its_data_and_nobody_elses() {
    let mut service = Service::start(HOSTS).await;
    service
        .push(hosts((0..700).map(|number| (number, 9))))
        .await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "kept", "xpath": "//Host[@name = 1]"}),
        )
        .await;
    let ann = Session::join(&service, ANN, false).await;
    let path = act_as(&mut service, ANN).await;
    let owner = path.rsplit('-').next().unwrap();
    let (_receiver, _) = service
        .subscribe(json!({"name": "private", "xpath": BUSY}))
        .await;
    let (_, dropped) = service
        .subscribe(json!({"name": "private", "xpath": "//Private"}))
        .await;
    let dropped = format!("/subscriptions/{}", dropped["id"].as_str().unwrap());
    service.call("DELETE", &dropped, Value::Null).await;
    until_count(
        &service,
        "notices n JOIN reports r ON r.id = n.report AND r.state = 'delivered'",
        701,
    )
    .await;

    assert_eq!(
        ann.post("/profile/delete", &[("password", "wrong")])
            .await
            .status,
        422
    );
    let page = ann
        .submit("/profile/delete", &[("password", PASSWORD)])
        .await;
    assert!(page.contains("Your account is deleted"));
    assert_eq!(service.get("/api/v1/account").await.status, 401);
    until_count(&service, "users", 1).await;
    for table in [
        "channels",
        "notice_queues",
        "incidents",
        "notices",
        "reports",
        "attempts",
        "tokens WHERE purpose <> 'password'",
    ] {
        assert_eq!(count(&service, table).await, 1, "{table}");
    }
    let left = format!(
        "subscriptions WHERE owner = {owner} AND (name || xpath <> '' OR deleted_at IS NULL)"
    );
    assert_eq!(count(&service, &left).await, 0);

    service.token = service.add_user(ANN, false);
    assert_eq!(service.list("/subscriptions").await.len(), 0);
}

#[tokio::test]
async fn a_team_is_deleted_with_its_last_member() {
    let mut service = Service::start("").await;
    service.token = service.add_user(ANN, false);
    let team = service
        .call("POST", "/teams", json!({"name": "alone"}))
        .await;
    let channel = json!({"kind": "webhook", "url": "http://127.0.0.1/hook", "team": team["id"]});
    service.call("POST", "/channels", channel).await;
    service.call("DELETE", "/account", Value::Null).await;
    for table in ["teams", "channels WHERE secret IS NOT NULL"] {
        assert_eq!(count(&service, table).await, 0, "{table}");
    }
}
