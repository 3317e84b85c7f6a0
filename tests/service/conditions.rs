//! Changes, history, backtests, groups, inhibition and levels, with the recipes for them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cluster;
use super::recipes::recipe;
use crate::support::*;

/// How long notices wait for their cause.
const GATHER: &str = "\n[profile]\ngather = '2s'\nfrequency = '0s'";

fn with_history(history: &str) -> String {
    format!("reevaluate = '200ms'\n{HOSTS}history = '{history}'")
}

/// Hosts of the site `bari`, named wn0, wn1 and so on.
fn workers(loads: &[u32]) -> String {
    let host = |(number, load)| format!(r#"<Host name="wn{number}" site="bari" load="{load}"/>"#);
    format!(
        "<hosts>{}</hosts>",
        String::from_iter(loads.iter().enumerate().map(host))
    )
}

async fn refusal(service: &Service, mut subscription: Value) -> String {
    subscription["name"] = "test".into();
    let answer = service
        .attempt("POST", "/subscriptions", subscription)
        .await;
    assert_eq!(answer.status, 422, "{}", answer.text);
    answer.text
}

/// Pushes through the first node and the last in turn, and restarts the first in between.
async fn tells_each_change_once(nodes: &mut [Service]) {
    nodes[0].push(hosts([("a", 10)])).await;
    let (receiver, _) = nodes[0].subscribe(recipe("Load has doubled")).await;
    nodes[nodes.len() - 1]
        .push(hosts([("a", 30), ("new", 99)]))
        .await;
    nodes[0].kill();
    nodes[0].launch().await;
    for load in [30, 70, 71] {
        nodes[0].push(hosts([("a", load)])).await;
    }
    nodes[nodes.len() - 1].push(hosts([("new", 200)])).await;
    receiver
        .expect(&["matched a", "matched a", "matched new"])
        .await;
    let second = &receiver.notices()[1];
    assert!(
        second["event"]["previous_xml"]
            .as_str()
            .unwrap()
            .contains(r#"load="30""#)
    );
    assert_eq!(second["severity"], "info");
    assert!(nodes[0].list("/incidents?state=open").await.is_empty());
}

#[tokio::test]
async fn each_change_that_matches_is_told_once() {
    tells_each_change_once(&mut [Service::start(HOSTS).await]).await;
}

#[tokio::test]
async fn the_changes_of_a_view_that_several_threads_evaluate_are_all_told() {
    let service = Service::start(HOSTS).await;
    service.push(workers(&[10; 600])).await;
    let (receiver, _) = service.subscribe(recipe("Load has doubled")).await;
    service.push(workers(&[30, 11, 12].repeat(200))).await;
    let has_all = async || (receiver.notices().len() >= 200).then(|| receiver.summaries());
    let told = BTreeSet::from_iter(until("each doubled load is told", has_all).await);
    let doubled = (0..600)
        .step_by(3)
        .map(|number| format!("matched wn{number}"));
    assert_eq!(told, BTreeSet::from_iter(doubled));
}

#[tokio::test]
async fn a_mail_about_a_change_has_both_values() {
    let service = Service::start(HOSTS).await;
    service.push(hosts([("a", 10)])).await;
    let watching = json!({"name": "Watched", "xpath": BUSY, "watch": "//@load"});
    service
        .call(
            "POST",
            "/subscriptions",
            json!([recipe("Load has doubled"), watching]),
        )
        .await;
    let count = async |words: &str| {
        String::from_iter(service.mails(ADMIN).into_iter().map(|mail| mail.1))
            .matches(words)
            .count()
    };
    until("the watched host is told", async || {
        (count("Watched").await > 0).then_some(())
    })
    .await;
    service.push(hosts([("a", 30)])).await;
    until("both are told", async || {
        (count("was 10, now 30").await >= 2).then_some(())
    })
    .await;
}

/// Needs a history of a minute.
async fn compares_with_the_past(service: &Service) {
    let (receiver, _) = service
        .subscribe(json!({"type": "Host", "xpath": "//Host[@load > 2 * ago('2s')//@load]"}))
        .await;
    service.push(hosts([("a", 10)])).await;
    pause(2200).await;
    service.push(hosts([("a", 30), ("young", 99)])).await;
    // The past catches up with the host, without another event.
    receiver.expect(&["matched a", "restored a"]).await;
    service.push(hosts([("a", 1)])).await;

    let first = service
        .call("GET", "/history?type=Host&key=a&limit=2", Value::Null)
        .await;
    let rest = service
        .list(&format!(
            "/history?type=Host&key=a&after={}",
            first["next"].as_str().unwrap()
        ))
        .await;
    let entries = first["items"].as_array().unwrap().iter().chain(&rest);
    let loads = entries.map(|entry| {
        entry["xml"]
            .as_str()
            .unwrap()
            .split("load=")
            .nth(1)
            .unwrap()
            .split('"')
            .nth(1)
            .unwrap()
    });
    assert_eq!(Vec::from_iter(loads), ["1", "30", "10"]);

    for (hold, incidents) in [("0s", 2), ("1h", 0)] {
        let subscription =
            json!({"name": "test", "type": "Host", "xpath": "//Host[@load > 20]", "hold": hold});
        let tested = service
            .call("POST", "/backtest", json!({"subscription": subscription}))
            .await;
        assert_eq!(
            tested["items"].as_array().unwrap().len(),
            incidents,
            "{tested}"
        );
    }
}

#[tokio::test]
async fn history_serves_ago_and_backtests() {
    compares_with_the_past(&Service::start(&with_history("1m")).await).await;
}

#[tokio::test]
async fn a_shorter_history_is_pruned_and_pauses_what_looks_further_back() {
    let mut service = Service::start(&with_history("6h")).await;
    let (_, saved) = service
        .subscribe(recipe("A disk will be full tomorrow"))
        .await;
    for load in 1..4 {
        service.push(hosts([("a", load)])).await;
    }
    service.kill();
    service.configure(&with_history("1s"));
    service.launch().await;
    let path = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    let is_paused = async || {
        Some(service.call("GET", &path, Value::Null).await).filter(|one| one["paused"] == true)
    };
    assert!(
        until("it is paused", is_paused)
            .await
            .to_string()
            .contains("only 1s of history")
    );
    until("only the present event is left", async || {
        (service.list("/history?type=Host&key=a").await.len() == 1).then_some(())
    })
    .await;
}

#[tokio::test]
async fn what_could_never_work_is_refused_with_the_reason() {
    let service = Service::start(&with_history("1h")).await;
    let group = |at_least: &str| json!({"by": "//@site", "at_least": at_least});
    let change = "//Host[@load > previous()//@load]";
    for (subscription, reason) in [
        (
            json!({"type": "Host", "xpath": "//Host[@load > ago('2h')//@load]"}),
            "only 1h of history",
        ),
        (json!({"xpath": change, "hold": "1m"}), "single changes"),
        (
            json!({"xpath": change, "group": group("2")}),
            "single changes",
        ),
        (
            json!({"xpath": BUSY, "watch": "previous()"}),
            "can't use previous()",
        ),
        (json!({"xpath": BUSY, "group": group("101%")}), "up to 100%"),
        (
            json!({"xpath": BUSY, "inhibited_by": [{"subscription": "none"}]}),
            "same owner",
        ),
        (
            json!({"xpath": BUSY, "levels": [{"severity": "critical", "xpath": "//["}]}),
            "levels",
        ),
    ] {
        let text = refusal(&service, subscription).await;
        assert!(text.contains(reason), "{text}");
    }
    let (_, first) = service.subscribe(json!({"xpath": BUSY})).await;
    let (_, second) = service
        .subscribe(json!({"xpath": BUSY, "inhibited_by": [{"subscription": first["id"]}]}))
        .await;
    let path = format!("/subscriptions/{}", first["id"].as_str().unwrap());
    let cycle = service
        .attempt(
            "PATCH",
            &path,
            json!({"inhibited_by": [{"subscription": second["id"]}]}),
        )
        .await;
    assert!(cycle.text.contains("cycle"), "{}", cycle.text);
}

#[tokio::test]
async fn a_misspelt_field_in_a_group_a_level_or_a_template_causes_a_warning() {
    let service = Service::start(HOSTS).await;
    service.push(workers(&[1, 1])).await;
    let group = |by: &str| json!({"by": by, "at_least": 2});
    let levels = |xpath: &str| json!([{"severity": "critical", "xpath": xpath}]);
    for (mut subscription, warnings) in [
        (
            json!({"group": group("//@zone")}),
            vec!["group.by: Nothing is named @zone"],
        ),
        (
            json!({"levels": levels("//Host[@heat > 9]")}),
            vec!["levels: Nothing is named @heat"],
        ),
        (
            json!({"group": group("//@site"), "watch": "//Group/@Matching"}),
            vec![],
        ),
        (
            json!({"group": group("//@site"), "levels": levels("//Host[@load > 9]")}),
            vec!["levels: Nothing is named Host"],
        ),
        (
            json!({"subject": "{//@load} {//@laod}", "text": "{concat($key, //@zone)}"}),
            vec![
                "subject: Nothing is named @laod",
                "text: Nothing is named @zone",
            ],
        ),
        (
            json!({"group": group("//@site"), "subject": "{//@Matching}", "text": "{//@load}"}),
            vec!["text: Nothing is named @load"],
        ),
    ] {
        subscription["name"] = "test".into();
        subscription["type"] = "Host".into();
        subscription["xpath"] = BUSY.into();
        let saved = service.call("POST", "/subscriptions", subscription).await;
        let found = saved["warnings"].as_array().unwrap();
        assert_eq!(found.len(), warnings.len(), "{saved}");
        for (found, start) in found.iter().zip(warnings) {
            assert!(found.as_str().unwrap().starts_with(start), "{saved}");
        }
    }
}

const SOON_BLIND: &str = "blind_after = '0s'";

async fn tells_of_a_renamed_group_field(service: &Service) {
    service.push(workers(&[1, 1, 1])).await;
    let group = json!({"by": "//Host[@name != \"\"]/@site", "at_least": 2});
    let (receiver, _) = service
        .subscribe(json!({"xpath": BUSY, "group": group}))
        .await;
    // A thing that never had a group, and one of three that leaves its own, are no outage.
    service.push(hosts([("spare", 9), ("wn2", 1)])).await;
    service.push(workers(&[9, 9])).await;
    receiver.expect(&["matched bari"]).await;
    service
        .push(workers(&[9, 9, 1]).replace("site", "location"))
        .await;
    let mut told = vec!["matched bari", "gone bari", "blind"];
    receiver.expect(&told).await;
    assert_eq!(receiver.notices()[2]["field"], group["by"]);
    assert_eq!(receiver.notices()[2]["source"], "hosts");
    service.push(workers(&[1, 1, 1])).await;
    told.push("resumed");
    receiver.expect(&told).await;
    service.push(hosts([("wn0", 1), ("wn1", 1)])).await;
    told.push("blind");
    receiver.expect(&told).await;
}

#[tokio::test]
async fn a_renamed_group_field_makes_its_subscription_blind() {
    tells_of_a_renamed_group_field(&Service::start(&format!("{HOSTS}{SOON_BLIND}")).await).await;
}

#[tokio::test]
async fn a_backtest_counts_no_notice_that_a_mute_would_have_stopped() {
    let service = Service::start(&with_history("1h")).await;
    let (_, saved) = service
        .subscribe(json!({"name": "Named", "xpath": BUSY}))
        .await;
    for mute in [
        json!({"xpath": "//Host[@name = 'a']", "every": "mon-sun 00:00-24:00"}),
        json!({"xpath": "//Host[@name = 'b']", "ends_at": "2099-01-01T00:00:00Z", "subscriptions": [saved["id"]]}),
        json!({"xpath": "//Host", "starts_at": "2098-01-01T00:00:00Z", "ends_at": "2099-01-01T00:00:00Z"}),
    ] {
        service.call("POST", "/mutes", mute).await;
    }
    service.push(hosts([("a", 9), ("b", 9), ("c", 9)])).await;
    for (name, notices) in [("Named", 1), ("Other", 2)] {
        let subscription = json!({"name": name, "type": "Host", "xpath": BUSY});
        let tested = service
            .call("POST", "/backtest", json!({"subscription": subscription}))
            .await;
        assert_eq!(tested["items"].as_array().unwrap().len(), 3, "{tested}");
        assert_eq!(tested["notices"], notices, "{tested}");
    }
}

/// Pushes through the first node and the last in turn, and restarts the first in between.
async fn a_site_hides_its_hosts(nodes: &mut [Service]) {
    let last = nodes.len() - 1;
    nodes[0].push(workers(&[1, 1, 1, 1])).await;
    let (sites, cause) = nodes[0].subscribe(recipe("A site is overloaded")).await;
    let pager = Receiver::start().await;
    let channel = json!({"kind": "webhook", "url": pager.url});
    let mut effect = recipe("A host is overloaded");
    effect["inhibited_by"][0]["subscription"] = cause["id"].clone();
    effect["levels"][0]["channels"][0] =
        nodes[0].call("POST", "/channels", channel).await["id"].take();
    let (single, _) = nodes[0].subscribe(effect).await;

    nodes[last].push(workers(&[9, 9, 9, 1])).await;
    sites.expect(&["matched bari"]).await;
    let notice = &sites.notices()[0];
    assert!(
        notice["event"]["xml"]
            .as_str()
            .unwrap()
            .contains(r#"Matching="3" Total="4""#)
    );
    assert_eq!(nodes[0].list("/incidents?severity=critical").await.len(), 1);
    until("the hosts are held back", async || {
        let open = nodes[0].list("/incidents?severity=warning").await;
        (open.len() == 3
            && open
                .iter()
                .all(|one| one["inhibited_by"] == notice["incident"]))
        .then_some(())
    })
    .await;

    nodes[0].kill();
    nodes[0].launch().await;
    nodes[0].push(workers(&[9, 1, 1, 1])).await;
    sites.expect(&["matched bari", "restored bari"]).await;
    assert_eq!(sites.notices()[1]["inhibits"], Value::Null);
    single.expect(&["matched wn0"]).await;
    nodes[last].push(workers(&[30, 1, 1, 1])).await;
    pager.expect(&["matched wn0"]).await;
    nodes[0].push(workers(&[9, 1, 1, 1])).await;
    pager.expect(&["matched wn0", "restored wn0"]).await;
    single
        .expect(&["matched wn0", "changed wn0", "changed wn0"])
        .await;
    let severities = Vec::from_iter(single.notices().iter().map(|one| one["severity"].clone()));
    assert_eq!(severities, ["warning", "critical", "warning"]);
}

#[tokio::test]
async fn a_group_holds_back_its_members_and_a_level_pages() {
    a_site_hides_its_hosts(&mut [Service::start(&format!("{HOSTS}{GATHER}")).await]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn all_of_it_works_on_two_nodes() {
    let start =
        async |sections: &str| cluster::start::<2>(&postgres_database().await, sections).await;
    tells_each_change_once(&mut start(HOSTS).await).await;
    tells_of_a_renamed_group_field(&start(&format!("{HOSTS}{SOON_BLIND}")).await[1]).await;
    compares_with_the_past(&start(&with_history("1m")).await[1]).await;
    a_site_hides_its_hosts(&mut start(&format!("{HOSTS}{GATHER}")).await).await;
}
