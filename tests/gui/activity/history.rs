use serde_json::json;

use super::{Session, between, id_text, page_with, start, subscribe_webhook};
use crate::support::{hosts, until};

fn rows(csv: &str) -> Vec<csv::StringRecord> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    reader.records().map(Result::unwrap).collect()
}

#[tokio::test]
async fn history_is_paged_and_searched() {
    let (service, ann) = start("").await;
    assert!(ann.get("/reports").await.text.contains("No reports yet"));
    let (receiver, _) = subscribe_webhook(&service, json!({})).await;
    for count in 1..=27 {
        service
            .push(hosts((0..count).map(|n| (format!("host{n:02}"), 9))))
            .await;
        until("it is notified", async || {
            (receiver.summaries().len() == count).then_some(())
        })
        .await;
    }
    let first = ann.get("/reports").await.text;
    assert!(first.contains("host26") && first.contains("host02") && !first.contains("host01"));
    let older = between(&first, r#"rel="next" href=""#, "\"")
        .replace("&#38;", "&")
        .replace("&amp;", "&");
    let second = ann.get(&older).await.text;
    assert!(
        second.contains("host01")
            && !second.contains("host02")
            && !second.contains("Older reports")
    );

    let found = ann.get("/reports?q=HOST07&state=&channel=").await.text;
    assert!(found.contains("host07") && !found.contains("host08"));
    assert!(
        ann.get("/reports?state=failed")
            .await
            .text
            .contains("No report fits")
    );
    let page = service
        .call("GET", "/reports?q=host1&limit=4", json!(null))
        .await;
    let rest = format!("/reports?q=host1&after={}", page["next"].as_str().unwrap());
    assert_eq!(
        (
            page["items"].as_array().unwrap().len(),
            service.list(&rest).await.len()
        ),
        (4, 6)
    );
}

#[tokio::test]
async fn a_large_report_is_shown_and_exported_whole_with_no_formula() {
    let (service, ann) = start("").await;
    let subscription = json!({"name": "=1+1, \"really\"", "xpath": crate::support::BUSY});
    service.call("POST", "/subscriptions", subscription).await;
    service
        .push(hosts((0..620).map(|n| (format!("@{n}"), 9))))
        .await;
    let link = service.mailed_link(super::ANN, "/reports/").await;
    let (mut path, mut shown) = (link.clone(), 0);
    loop {
        let page = ann.get(&path).await.text;
        shown += page.matches(r#"href="/incidents/"#).count();
        if !page.contains("Further notices") {
            break;
        }
        path = between(&page, r#"rel="next" href=""#, "\"").replace("&amp;", "&");
    }
    assert_eq!(shown, 620);

    let export = ann.get("/reports/export").await;
    assert_eq!(export.headers["content-type"], "text/csv; charset=utf-8");
    assert!(export.text.starts_with("\u{feff}\"report\","));
    assert!(
        service
            .get("/api/v1/reports/export")
            .await
            .text
            .starts_with("\"report\",")
    );
    let notices = rows(&export.text);
    assert_eq!(notices.len(), 620);
    assert!(
        notices
            .iter()
            .all(|row| &row[8] == "'=1+1, \"really\"" && row[11].starts_with("'@"))
    );
    assert_eq!(
        rows(&service.get("/api/v1/reports/export?q=%40619").await.text).len(),
        1
    );

    let bob = Session::join(&service, "bob@example.org", false).await;
    assert_eq!(bob.get(&link).await.status, 404);
    assert!(rows(&bob.get("/reports/export").await.text).is_empty());
}

#[tokio::test]
async fn a_failed_report_is_found_by_its_error_and_replayed() {
    let (service, ann) = start("[delivery]\nallow_networks = ['127.0.0.0/8']\nretry = []").await;
    let (receiver, _) = subscribe_webhook(&service, json!({})).await;
    receiver.answer_with(413);
    service.push(hosts([("a", 9)])).await;
    page_with(&ann, "/reports?q=413&state=failed", "badge bad\">Failed").await;

    receiver.answer_with(200);
    let path = format!(
        "/reports/{}",
        id_text(&service.list("/reports").await[0]["id"])
    );
    ann.submit(&format!("{path}/replay"), &[]).await;
    receiver.expect(&["matched a"]).await;
    assert!(page_with(&ann, &path, "Delivered").await.contains("413"));
    let attempts = rows(&ann.get("/reports/export?table=attempts").await.text);
    assert_eq!(
        Vec::from_iter(attempts.iter().map(|row| &row[6])),
        ["false", "true"]
    );
}
