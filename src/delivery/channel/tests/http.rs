//! `http` channels, and the GUI's forms against each service's documented limits.

use super::receiver::{Received, Receiver};
use super::*;
use crate::model::ChannelKind::Http;
use crate::model::NoticeKind::{Acknowledged, Matched, Reminder, Restored, Withdrawn};

fn add(options: Value) -> Result<ChannelConfig, String> {
    configure(
        &sender(ALLOW_LOOPBACK),
        Http,
        &ChannelConfig::default(),
        options,
    )
}

fn about_host(xml: &str) -> Report {
    let mut report = single();
    report.notices[0].event.xml = format!("<Event>{xml}</Event>");
    report
}

#[tokio::test]
async fn a_notice_fills_in_the_url_the_headers_and_the_body() {
    let receiver = Receiver::start().await;
    let config = add(json!({
        "url": format!("{}/{{//@site}}?id={{$id}}", receiver.url), "method": "put", "per": "notice",
        "headers": {"X-Key": "Bearer sesame42", "X-Site": "{//@site}"},
        "json": {"{key}": ["{$kind} {$severity}", {"at": "{$link}"}], "n": 1.5, "about": "{$subject}"},
    }));
    receiver.respond(401, &[], "sesame42 is wrong");
    let outcome = send_with(
        &sender(ALLOW_LOOPBACK),
        Http,
        &config.unwrap(),
        about_host("<Host site='a/b c'/>"),
    )
    .await;
    assert_eq!(outcome, "retry: 401 Unauthorized: … is wrong");
    let request = receiver.take_one();
    assert_eq!(
        format!("{} {}", request.method, request.target),
        "PUT /hooks/secret-token/a%2Fb%20c?id=n1"
    );
    assert_eq!(
        [request.header("x-key"), request.header("x-site")],
        ["Bearer sesame42", "a/b c"]
    );
    let body = json!({
        "{key}": ["matched warning", {"at": format!("{SITE}/incidents/7")}], "n": 1.5,
        "about": "[New] CE daemons at Bari: gridba2.ba.infn.it",
    });
    assert_eq!(request.json(), body);
}

#[test]
fn a_failing_template_costs_only_its_own_text() {
    let costly = "{count(//*[count(//*) > 1])}";
    let options = json!({"url": "https://example.org/a/{//@up}/b", "per": "notice", "form": {"a": "{$key}", "b": costly}});
    let report = about_host(&format!("<Host up='..'>{}</Host>", "<Disk/>".repeat(1000)));
    let request =
        render_request(Http, &add(options).unwrap(), &report, &Language::default()).unwrap();
    assert_eq!(request.url, "https://example.org/a//b");
    assert_starts(&request.body, "a=gridba2.ba.infn.it&b=%5BNew%5D+CE+daemons");
    assert_eq!(
        request.problem.unwrap(),
        "for the URL gives a URL with . or .. in its path"
    );
}

#[test]
fn a_request_that_can_t_work_is_refused_without_quoting_a_secret() {
    for (options, cause) in [
        (
            json!({"url": "https://{$id}.example.org/"}),
            "its host can't be templates",
        ),
        (
            json!({"url": "https://example.org{$id}"}),
            "its host can't be templates",
        ),
        (json!({"url": "{$url}"}), "its host can't be templates"),
        (
            json!({"url": "http://10.0.0.1/{$id}"}),
            "delivery.allow_networks",
        ),
        (json!({"url": "https://example.org/a b"}), "has a space"),
        (json!({"method": "CONNECT"}), "method: write POST"),
        (json!({"method": "GET", "json": {}}), "a GET has no body"),
        (json!({"json": {}, "form": {}}), "not both"),
        (
            json!({"json": ["{//@load}"]}),
            "json: a report has no event",
        ),
        (
            json!({"form": {"a": "{$key}"}}),
            "form: in {$key}, there is no $key",
        ),
        (json!({"headers": {"Host": "a"}}), "sets this header itself"),
        (json!({"headers": {"X Key": "a"}}), "headers: a name"),
        (json!({"headers": {"X-Key": "a\r\nb"}}), "line break"),
        (
            json!({"headers": {"X-Key": "{sesame +}"}}),
            "headers.X-Key: in a {…}, position",
        ),
        (
            json!({"json": vec!["a".repeat(4000); 5]}),
            "larger than 16 KB",
        ),
        (json!({"max_size": "1MB"}), "max_size: must be from"),
    ] {
        let mut options = options;
        options["url"] = options
            .get("url")
            .cloned()
            .unwrap_or(json!("https://example.org/"));
        let error = add(options).err().unwrap();
        assert!(
            error.contains(cause) && !error.contains("sesame"),
            "{error}"
        );
    }
}

/// Sends reports through a filled-in form, to a receiver in place of the service at `origin`.
async fn through_form(
    name: &str,
    values: &[&str],
    origin: &str,
    reports: Vec<Report>,
) -> Vec<Received> {
    let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
    let values = Vec::from_iter(values.iter().map(|value| value.to_string()));
    let mut options = HttpForm::named(name).unwrap().options(&values).unwrap();
    let path = options.url.as_ref().unwrap().strip_prefix(origin).unwrap();
    options.url = Some(format!("http://127.0.0.1:{}{path}", receiver.port));
    let config = sender.configure(
        Http,
        &ChannelConfig::default(),
        options,
        &Language::default(),
    );
    for report in reports {
        assert_eq!(
            send_with(&sender, Http, config.as_ref().unwrap(), report).await,
            "delivered: 200 OK"
        );
    }
    receiver.take()
}

fn characters(text: &Value) -> usize {
    text.as_str().unwrap().encode_utf16().count()
}

#[tokio::test]
async fn telegram_gets_plain_text_within_its_limit() {
    let requests = through_form(
        "telegram",
        &["12:ab", "-100"],
        "https://api.telegram.org",
        oversized(),
    )
    .await;
    assert!(
        requests[0].body.contains("New: wn00.ba.infn.it")
            && requests[0].body.contains("more notices")
    );
    for request in requests {
        let message = request.json();
        assert_eq!(
            (request.target.as_str(), &message["chat_id"]),
            ("/bot12:ab/sendMessage", &json!("-100"))
        );
        assert!(
            message.get("parse_mode").is_none()
                && (1..=4096).contains(&characters(&message["text"]))
        );
    }
}

#[tokio::test]
async fn google_chat_gets_one_code_block_within_its_limit() {
    let (origin, mut reports) = ("https://chat.googleapis.com", oversized());
    reports.push(report_of(&"``` <users/all>".repeat(99), 50, 1, 12));
    let url = format!("{origin}/v1/spaces/A/messages?key=k&token=t%3D");
    for request in through_form("google-chat", &[&url], origin, reports).await {
        assert_eq!(request.target, "/v1/spaces/A/messages?key=k&token=t%3D");
        assert!(request.body.len() <= 32_000 && !request.body.contains('<'));
        assert_eq!(request.body.matches('`').count(), 6);
    }
}

#[tokio::test]
async fn matrix_gets_a_transaction_for_each_report_within_its_limit() {
    let values = ["https://example.org/", "!room:example.org", "syt_abc"];
    for request in through_form("matrix", &values, "https://example.org", oversized()).await {
        assert_starts(
            &request.target,
            "/_matrix/client/v3/rooms/%21room%3Aexample.org/send/m.room.message/pb-",
        );
        assert_eq!(
            (request.method.as_str(), request.header("authorization")),
            ("PUT", "Bearer syt_abc")
        );
        assert!(request.body.len() < 62_000 && request.json()["m.mentions"] == json!({}));
    }
}

#[tokio::test]
async fn opsgenie_s_alert_is_created_acknowledged_and_closed() {
    let origin = "https://api.opsgenie.com";
    let kinds = [Matched, Reminder, Acknowledged, Restored, Withdrawn];
    let mut reports = Vec::from(kinds.map(|kind| report("r", vec![daemon(kind, "a")])));
    reports[0].notices[0].detail.severity = crate::model::Severity::Critical;
    reports.push(report_of(&"x".repeat(999), 1, 1, 20));
    reports[5].notices[0].rendered.text = Some("x".repeat(20_000));
    let requests = through_form("opsgenie", &[origin, "abc"], origin, reports).await;
    let paths = requests.iter().map(|request| {
        request
            .target
            .strip_suffix("?identifierType=alias")
            .unwrap()
    });
    let alert = "/v2/alerts/incident%20of%20a";
    let (acknowledge, close) = (format!("{alert}/acknowledge"), format!("{alert}/close"));
    assert_eq!(
        Vec::from_iter(paths),
        [
            "/v2/alerts",
            "/v2/alerts",
            &acknowledge,
            &close,
            &close,
            "/v2/alerts"
        ]
    );
    assert_eq!(
        [0, 1].map(|index| requests[index].json()["priority"].clone()),
        ["P1", "P3"]
    );
    assert_eq!(requests[0].json()["alias"], "incident of a");
    for request in requests {
        assert_eq!(request.header("authorization"), "GenieKey abc");
        assert!(
            characters(&request.json()["message"]) <= 130
                && characters(&request.json()["description"]) <= 15_000
        );
    }
}

#[tokio::test]
async fn twilio_gets_a_form_within_its_limit() {
    let values = ["AC1", "abc", "+1 555-0100", "+15550101"];
    for request in through_form("twilio", &values, "https://api.twilio.com", oversized()).await {
        assert_eq!(request.target, "/2010-04-01/Accounts/AC1/Messages.json");
        assert_eq!(request.header("authorization"), "Basic QUMxOmFiYw==");
        assert_eq!(
            request.header("content-type"),
            "application/x-www-form-urlencoded"
        );
        let form = BTreeMap::from_iter(url::form_urlencoded::parse(request.body.as_bytes()));
        assert_eq!([&form["From"], &form["To"]], ["+15550100", "+15550101"]);
        assert!((1..=1600).contains(&form["Body"].encode_utf16().count()));
    }
}
