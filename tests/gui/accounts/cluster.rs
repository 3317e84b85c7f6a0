use serde_json::json;

use super::*;
use crate::support::postgres_database;

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn sessions_tokens_and_rates_hold_on_another_node() {
    let configuration = format!(
        "database = '{}'\n[rates]\nguesses_per_address = {{ most = 3, within = '1h' }}",
        postgres_database().await
    );
    let mut first = Service::new(&configuration);
    let mut second = Service::new(&configuration);
    first.launch().await;
    second.launch().await;
    let on_second = |path: &str| format!("{}{path}", second.url);
    let ann = Session::join(&first, ANN, true).await;
    let token = first.printed_by(&["token", "add", ANN]);

    assert_response(
        ann.get(&on_second("/profile")).await,
        200,
        r#"href="/admin/cluster""#,
    );
    let request = second
        .client
        .post(on_second("/api/v1/subscriptions"))
        .bearer_auth(token);
    let subscription = json!({"name": "100%", "xpath": "/a"});
    assert_eq!(
        Answer::to(request.body(subscription.to_string()))
            .await
            .status,
        201
    );
    for (text, rows) in [("%25", 1), ("%5C", 0)] {
        let page = ann.get(&format!("/subscriptions?q={text}")).await.text;
        assert_eq!(page.matches(r#"class="title""#).count(), rows, "{page}");
    }
    let with_old_cookie = ann.request("GET", "/profile");
    ann.post(&on_second("/sign-out"), &[]).await;
    assert_eq!(Answer::to(with_old_cookie).await.status, 303);

    let strangers = [&first, &second].map(Session::stranger);
    let tries = (0..10).map(|number| try_to_sign_in(&strangers[number % 2], ANN, "wrong"));
    let answers = futures_util::future::join_all(tries).await;
    let count = |status| {
        answers
            .iter()
            .filter(|answer| answer.status == status)
            .count()
    };
    assert_eq!((count(422), count(429)), (3, 7));
}
