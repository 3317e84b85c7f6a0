//! Times each page of the GUI with 100,000 things and a million notices in SQLite.
//!
//! `cargo bench --bench pages` prints a table, and fails if a page's median misses the goal.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use support::{ADMIN, Answer, HOSTS, Service};

const RUNS: usize = 9;
const GOAL: Duration = Duration::from_millis(200);

/// The numbers are IDs from fill.sql. `{prefix}` is the installation's ID prefix, and `{mailed}` is
/// the path of a link from a real mail.
const PAGES: &[&str] = &[
    "/",
    "/?range=30d",
    "/?subscription={prefix}-10000007",
    "/?show=closed",
    "/?show=closed&after={prefix}-30001000",
    "/incidents/{prefix}-30249000",
    "/incidents/{prefix}-30000007",
    "/reports",
    "/reports?after={prefix}-50000010",
    "/reports?q=host4242",
    "/reports?q=nowhere",
    "/reports?q=nowhere&after={prefix}-50000001",
    "/reports?state=failed",
    "/reports/{prefix}-50099000",
    "/reports/{prefix}-50000000",
    "/reports/{prefix}-50000000?q=nowhere",
    "/channels",
    "{mailed}",
    "/subscriptions",
    "/subscriptions?q=nowhere",
    "/subscriptions/new",
    "/subscriptions/new?type=Host",
    "/subscriptions/{prefix}-10000007",
    "/subscriptions/import",
    "/things",
    "/things?type=Host&q=nowhere",
    "/things/show?type=Host&key=host4242",
    "/admin/sources",
    "/admin/sources/hosts",
    "/admin/sources/-/new",
    "/admin/users",
    "/profile",
    "/mutes",
    "/teams",
    "/quality",
    "/federation",
];
const PAGES_FOR_STRANGERS: &[&str] = &["/sign-in", "/register", "/password"];
const PREVIEW: &str = "type=Host&xpath=//Host[@load > 5]";

#[tokio::main]
async fn main() -> ExitCode {
    let (service, cookie) = fill().await;
    let channel = service.list("/channels").await.remove(0);
    let channel = channel["id"].as_str().expect("a channel has an ID");
    let (prefix, _) = channel.rsplit_once('-').expect("an ID has a prefix");
    service
        .call("POST", &format!("/channels/{channel}/test"), ().into())
        .await;
    let mailed = service
        .mailed_link(ADMIN, "/links/unsubscribe/")
        .await
        .replace(&service.url, "");

    println!("| Page | First, ms | Median of {RUNS}, ms |\n|---|--:|--:|");
    let url = |path: &str| {
        service.url.clone()
            + &path
                .replace("{prefix}", prefix)
                .replace("{mailed}", &mailed)
    };
    let mut medians = Vec::new();
    for path in PAGES {
        medians.push(
            time(
                path,
                service.client.get(url(path)).header("cookie", &cookie),
            )
            .await,
        );
    }
    for path in PAGES_FOR_STRANGERS {
        medians.push(time(path, service.client.get(url(path))).await);
    }
    let preview = form(&service, &url("/subscriptions/preview"), PREVIEW).header("cookie", &cookie);
    medians.push(time("/subscriptions/preview", preview).await);

    let misses = medians.iter().filter(|median| **median >= GOAL).count();
    println!(
        "\n{misses} of {} pages take {GOAL:?} or longer.",
        medians.len()
    );
    ExitCode::from(u8::from(misses > 0))
}

/// A running service filled with history, and the session cookie of the admin who owns it.
async fn fill() -> (Service, String) {
    let mut service = Service::new(HOSTS);
    let printed = service.printed_by(&["user", "add", ADMIN, "--admin"]);
    service.token = service.printed_by(&["token", "add", ADMIN]);
    service.launch().await;
    let link = printed
        .split_whitespace()
        .find(|word| word.contains("/password/"));
    let signed_in = Answer::to(form(
        &service,
        link.expect("a link is printed"),
        "password=a+bench+of+pages",
    ))
    .await;
    let cookies = signed_in.headers.get_all("set-cookie").iter();
    let mut cookies = cookies.filter_map(|line| line.to_str().ok()?.split(';').next());
    let cookie = cookies
        .find(|cookie| cookie.contains("session"))
        .expect("the link signs in");

    eprintln!("Storing the things and their history…");
    service.terminate().await;
    support::sqlite(&service.path("pathbell.db"), include_str!("fill.sql")).await;
    service.launch().await;
    (service, cookie.to_owned())
}

fn form(service: &Service, url: &str, body: &'static str) -> reqwest::RequestBuilder {
    let request = service.client.post(url).body(body);
    request.header("content-type", "application/x-www-form-urlencoded")
}

/// Prints a row of the table, and returns the median.
async fn time(name: &str, request: reqwest::RequestBuilder) -> Duration {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        let answer = Answer::to(request.try_clone().expect("the body is no stream")).await;
        times.push(started.elapsed());
        assert_eq!(answer.status, 200, "{name}: {}", answer.text);
    }
    let first = times[0];
    times.sort();
    let median = times[RUNS / 2];
    println!(
        "| `{name}` | {} | {} |",
        first.as_millis(),
        median.as_millis()
    );
    median
}
