//! A path in `public_url`, behind a real nginx.

use std::process::Command;

use super::browser::{Browser, Session};
use super::server::Server;
use crate::support::{Answer, HOSTS, Service, free_port, hosts};

async fn start_at(public_url: &str) -> Service {
    Service::start(&format!("public_url = '{public_url}'\n{HOSTS}")).await
}

#[tokio::test]
async fn only_probes_and_metrics_answer_without_the_path() {
    let service = start_at("https://example.org/a/b/").await;
    for (path, status) in [
        ("/healthz", 200),
        ("/metrics", 200),
        ("/a/b/readyz", 200),
        ("/a/b/api/v1/account", 200),
        ("/api/v1/account", 404),
        ("/a/bc/sign-in", 404),
    ] {
        assert_eq!(service.get(path).await.status, status, "{path}");
    }
    let stranger = Session::stranger(&service);
    for (path, target) in [
        ("/a/b", "/a/b/"),
        ("/a/b/things", "/a/b/sign-in?next=%2Fthings"),
    ] {
        assert_eq!(stranger.get(path).await.headers["location"], target);
    }
    let description = service.get("/a/b/api/v1/openapi.json").await.json();
    assert_eq!(description["servers"][0]["url"], "/a/b/api/v1");
}

#[tokio::test]
#[ignore = "needs nginx, chromium and chromedriver"]
async fn pages_forms_scripts_and_mailed_links_work_behind_nginx() {
    let port = free_port();
    let public_url = format!("http://127.0.0.1:{port}/alerts");
    let mut service = start_at(&public_url).await;
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|name| format!("{name}_temp_path {name};"));
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log access.log; {}
             server {{ listen 127.0.0.1:{port}; location / {{ return 404; }}
                 location /alerts/ {{ proxy_pass {}; }} }} }}",
        temporary.concat(),
        service.url
    );
    std::fs::write(service.path("nginx.conf"), configuration).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
    let _nginx = Server::start(nginx.arg(service.folder.path()), port).await;
    service.url = public_url;
    service.push(hosts([("a", 9)])).await;

    let browser = Browser::start(&service).await;
    browser.join(&service, "ada@example.org", true).await;
    browser.open("/subscriptions/new?type=Host").await;
    browser.press("+ Condition group").await;
    browser.click("[data-do^=remove]").await;
    browser.open("/subscriptions/import").await;
    let file = service.path("rules.json");
    std::fs::write(&file, r#"{"name": "Busy", "xpath": "//Host[@load > 5]"}"#).unwrap();
    browser.fill("[name=file]", file.to_str().unwrap()).await;
    browser.press("Import").await;
    browser.wait_for("Imported 1 subscription").await;
    let link = service.mailed_link("ada@example.org", "/incidents/").await;
    browser.open(&link).await;
    browser.wait_for("Busy").await;
    for label in [
        "Things",
        "Channels",
        "History",
        "Sources",
        "Users",
        "Incidents",
    ] {
        browser.press(label).await;
    }
    let cookies = browser.client.get_all_cookies().await.unwrap();
    assert!(
        cookies
            .iter()
            .all(|cookie| cookie.path() == Some("/alerts/"))
    );
    browser.press("Sign out").await;
    browser.wait_for("You are signed out").await;

    let log = std::fs::read_to_string(service.path("access.log")).unwrap();
    let failed = log
        .lines()
        .filter(|line| line.contains("\" 404 ") || line.contains("\" 403 "));
    assert_eq!(Vec::from_iter(failed), [""; 0]);
    assert_eq!(
        Answer::to(service.request("GET", "/account")).await.status,
        200
    );
}
