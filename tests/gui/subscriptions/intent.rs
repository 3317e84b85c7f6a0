//! In a browser, the builder saves what was meant and loses nothing that was typed.

use fantoccini::key::Key;
use serde_json::{Value, json};

use super::browser::{choose, click};
use crate::gui::browser::{Browser, PASSWORD, PHONE};
use crate::support::{ADMIN, HOSTS, Service, until};

const ANN: &str = "ann@example.org";
const VALUE: &str = "#conditions:not([data-busy]) #value-0-v0";

fn view(load_of_a: &str) -> String {
    format!(
        "<hosts><Host name='a' load='{load_of_a}' disk='0.4' up='1'><Net><Link errors='0'/></Net></Host>
         <Host name='b' load='0.91' disk='0.6' up='0'/></hosts>"
    )
}

async fn signed_in() -> (Service, Browser) {
    let mut service = Service::start(HOSTS).await;
    service.push(view("0.37")).await;
    let browser = Browser::start(&service).await;
    browser.join(&service, ANN, false).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, browser)
}

async fn enter_condition(browser: &Browser, field: &str, test: &str, value: &str) {
    choose(browser, "#field-0", field).await;
    choose(browser, "#test-0", test).await;
    browser.fill(VALUE, value).await;
}

/// Saves, and returns the newest subscription.
async fn save(service: &Service, browser: &Browser) -> Value {
    browser.click("#editor:not([inert]) #save").await;
    browser.wait_for("Saved").await;
    service.list("/subscriptions").await.pop().unwrap()
}

async fn open_saved(service: &Service, browser: &Browser, subscription: Value, suffix: &str) {
    let saved = service.call("POST", "/subscriptions", subscription).await;
    let id = saved["id"].as_str().unwrap();
    browser.open(&format!("/subscriptions/{id}{suffix}")).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_misread_value_is_questioned_and_the_likely_one_offered() {
    let (service, browser) = signed_in().await;
    for (field, test, typed, likely, written) in [
        ("load", "is above", "80%", "0.8", "@load > 0.8"),
        ("load", "is above", "0,7", "0.7", "@load > 0.7"),
        ("load", "is below", "50", "0.5", "@load < 0.5"),
        ("up", "is", "down", "0", "@up = 0"),
    ] {
        let count = service.list("/subscriptions").await.len();
        browser.open("/subscriptions/new").await;
        enter_condition(&browser, field, test, typed).await;
        browser.wait_for(&format!("Use {likely}")).await;
        browser.wait_for("Seen from 0").await;
        browser.click("#save").await;
        browser.wait_for("Not saved").await;
        assert_eq!(service.list("/subscriptions").await.len(), count);
        if typed == "50" {
            browser.wait_for("load runs from 0.37 to 0.91").await;
            browser.screenshot("builder-question").await;
        }
        browser.click("#objection [data-likely]").await;
        browser.wait_for_value(VALUE, likely).await;
        let saved = save(&service, &browser).await;
        assert_eq!(saved["xpath"], format!("/Event/Host[{written}]"));
    }
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_untouched_form_asks_before_it_subscribes_to_everything() {
    let (service, browser) = signed_in().await;
    browser.open("/subscriptions/new").await;
    browser.press("Subscribe").await;
    browser.wait_for("told of every Host: 2 things now").await;
    assert_eq!(service.list("/subscriptions").await.len(), 0);
    browser.press("Save anyway").await;
    browser.wait_for("Saved: Every Host").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_form_survives_back_a_reload_and_a_new_sign_in() {
    let (service, browser) = signed_in().await;
    let subscription = json!({"name": "Busy", "type": "Host", "xpath": "/Event/Host[@load > 0.5]"});
    open_saved(&service, &browser, subscription, "").await;
    choose(&browser, "#test-0", "is below").await;
    click(&browser, "#add").await;
    choose(&browser, "#field-1", "disk").await;
    let second = "#conditions:not([data-busy]) #value-1-v0";
    browser.fill(second, "0.4").await;
    let is_restored = async || {
        browser.wait_for_value("#test-0", "is below").await;
        browser.wait_for_value(second, "0.4").await;
        browser.wait_for("1 of 2 things matches now").await;
    };
    browser.press("Things").await;
    browser.client.back().await.unwrap();
    is_restored().await;
    browser.client.refresh().await.unwrap();
    is_restored().await;

    browser.client.delete_all_cookies().await.unwrap();
    browser.client.refresh().await.unwrap();
    browser.fill("[name=email]", ANN).await;
    let password = format!("{PASSWORD}{}", Key::Enter);
    browser.fill("[name=password]", &password).await;
    is_restored().await;
    assert_eq!(
        save(&service, &browser).await["xpath"],
        "/Event/Host[@load < 0.5] and /Event/Host[@disk = 0.4]"
    );
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn typed_work_survives_a_corrected_field_starting_over_and_a_new_channel() {
    let (service, browser) = signed_in().await;
    browser.open("/subscriptions/new").await;
    browser.press("As XPath").await;
    browser.fill("#xpath", "count(//Link) > 0").await;
    browser.press("Start over with conditions").await;
    browser.wait_for_value("#xpath", "/Event").await;
    browser.press("Undo").await;
    browser.wait_for_value("#xpath", "count(//Link) > 0").await;
    browser.press("Start over with conditions").await;

    enter_condition(&browser, "load", "is above", "0.5").await;
    choose(&browser, "#field-0", "disk").await;
    let xpath = "/Event/Host[@disk > 0.5]";
    browser.wait_for_value("#xpath", xpath).await;

    let builder = browser.client.window().await.unwrap();
    let other = browser.client.new_window(true).await.unwrap().handle;
    browser.client.switch_to_window(other).await.unwrap();
    let channel = json!({"kind": "webhook", "name": "Pager", "url": "http://127.0.0.1:9/"});
    let channel = service.call("POST", "/channels", channel).await;
    browser.client.close_window().await.unwrap();
    browser.client.switch_to_window(builder).await.unwrap();
    let checkbox = format!("#channels [value='{}']", channel["id"].as_str().unwrap());
    browser.click(&checkbox).await;
    let saved = save(&service, &browser).await;
    assert_eq!(saved["xpath"], xpath);
    assert_eq!(saved["channels"].as_array().unwrap().len(), 2);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn watching_a_thing_tells_its_changes_and_opens_no_incident() {
    let (mut service, browser) = signed_in().await;
    browser.open("/things/show?type=Host&key=a").await;
    browser.press("Watch this thing").await;
    browser.wait_for("1 of 2 things would be watched").await;
    browser.screenshot("builder-watch").await;
    let saved = save(&service, &browser).await;
    assert_eq!(saved["name"], "Host: Key is “a” and anything changes");

    let admin = service.printed_by(&["token", "add", ADMIN]);
    let own = std::mem::replace(&mut service.token, admin);
    service.push(view("0.5")).await;
    service.token = own;
    until("the change is mailed", async || {
        let mut mails = service.mails(ANN).into_iter();
        mails.find(|(_, text)| text.contains("was 0.37, now 0.5"))
    })
    .await;
    assert_eq!(service.list("/incidents?state=open").await.len(), 0);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn watching_a_thing_offers_to_tell_of_its_disappearance() {
    let (mut service, browser) = signed_in().await;
    browser.open("/things/show?type=Host&key=a").await;
    browser.press("Watch this thing").await;
    browser
        .wait_for("does not tell you when a thing disappears")
        .await;
    let link = "return [document.getElementById('gone-form').getAttribute('href')]";
    browser.open(&browser.strings(link).await[0]).await;
    browser
        .wait_for("You are told when such a thing disappears")
        .await;
    browser.screenshot("builder-gone").await;
    let saved = save(&service, &browser).await;
    assert!(!browser.text().await.contains("may never match"));
    assert_eq!(saved["type"], "Gone");

    service.kill();
    service.configure(&format!("{HOSTS}expire = '1s'"));
    service.launch().await;
    let (subject, _) = until("the disappearance is mailed", async || {
        let mut mails = service.mails(ANN).into_iter();
        mails.find(|(subject, _)| subject.contains("Gone"))
    })
    .await;
    assert!(subject.ends_with(": a"), "{subject}");
    assert_eq!(service.list("/incidents").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_value_of_an_aggregate_subscribes_to_that_aggregate_alone() {
    let aggregates = ["load", "disk"].map(|name| {
        format!("[[aggregate]]\nname = '{name}'\ntype = 'Host'\nvalue = '//@{name}'\n")
    });
    let federation = "[federation]\nnode = 'bari'\nround = '100ms'\n";
    let service = Service::start(&format!("{HOSTS}{federation}{}", aggregates.concat())).await;
    service.push(view("0.37")).await;
    let browser = Browser::start(&service).await;
    browser.join(&service, ANN, false).await;
    until("the aggregate has a value", async || {
        browser.open("/things/show?type=Aggregate&key=load").await;
        browser.text().await.contains("Average").then_some(())
    })
    .await;
    browser.click("[title='Subscribe by this Average']").await;
    browser.wait_for_value("#value-0-v0", "load").await;
    browser.wait_for_value("#test-1", "is at least").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_copy_follows_its_own_threshold_and_is_paused_like_its_original() {
    let (service, browser) = signed_in().await;
    let original = json!({"name": "Load over 80%", "type": "Host", "xpath": "/Event/Host[@load > 0.8]", "paused": true});
    open_saved(&service, &browser, original, "/duplicate").await;
    browser.wait_for("this copy starts paused too").await;
    browser.fill(VALUE, "0.9").await;
    let copy = save(&service, &browser).await;
    assert_eq!(
        [&copy["name"], &copy["paused"]],
        [&json!("Host: load is above 0.9"), &json!(true)]
    );

    browser.press("Edit").await;
    browser.wait_for("is paused, so it tells nobody").await;
    browser.screenshot("builder-paused").await;
    browser.click("#paused [type=checkbox]").await;
    assert_eq!(save(&service, &browser).await["paused"], false);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_options_take_the_names_on_the_page_and_question_unknown_ones() {
    let (service, browser) = signed_in().await;
    browser.open("/subscriptions/new").await;
    enter_condition(&browser, "load", "is above", "0.5").await;
    for section in ["#timing", "#ending", "#follow-up", "#quality"] {
        browser.click(&format!("{section} > summary")).await;
    }
    browser
        .choose("[name=frequency]", "as a daily digest")
        .await;
    browser
        .fill("[name='expectation.age.max']", "1 minute")
        .await;
    let custom = "it stops matching and XPath holds";
    browser.choose("[name=recovery]", custom).await;
    browser.fill("[name=restore_when]", "//@laod < 0.4").await;
    browser.fill("[name=watch]", "dsik").await;
    browser.click("#save").await;
    browser
        .wait_for("When it is over: Nothing is named @laod")
        .await;
    browser.wait_for("changes: Nothing is named dsik").await;
    browser.screenshot("builder-options").await;

    browser.fill("[name=restore_when]", "//@load < 0.4").await;
    browser.fill("[name=watch]", "Errors").await;
    let saved = save(&service, &browser).await;
    assert_eq!(
        [&saved["watch"], &saved["frequency"]],
        ["/Event/Host/Net/Link/@errors", "daily 08:00"]
    );
    assert_eq!(saved["expectations"][0]["require"]["age"]["max"], 60.0);
    browser.press("Edit").await;
    let shown = "Net › Link › errors";
    browser.wait_for_value("[name=watch]", shown).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_subscription_is_made_by_keyboard_at_a_phones_width() {
    let (service, browser) = signed_in().await;
    browser.resize(PHONE).await;
    browser.open("/subscriptions/new").await;
    let press_keys = async |keys: &str| {
        let focused = browser.client.active_element().await.unwrap();
        focused.send_keys(keys).await.unwrap();
    };
    let tab_to = async |id: &str| {
        until(&format!("Tab reaches {id}"), async || {
            let focused = browser.strings("return [document.activeElement.id]").await;
            if focused != [id] {
                press_keys(&Key::Tab).await;
            }
            (focused == [id]).then_some(())
        })
        .await;
    };
    tab_to("field-0").await;
    press_keys(&format!("load{}", Key::Enter)).await;
    browser.wait_for("Seen from 0.37 to 0.91").await;
    browser.wait_until_idle().await;
    tab_to("value-0-v0").await;
    press_keys("0.91").await;
    browser.wait_for("1 of 2 things matches now").await;
    let in_sight = "const tally = document.getElementById('tally');
        return tally.getBoundingClientRect().bottom <= innerHeight ? [tally.firstChild.textContent] : []";
    assert_eq!(
        browser.strings(in_sight).await,
        ["1 of 2 things matches now"]
    );
    // The letters pass other tests on their way, and the value stays.
    press_keys(&format!("{}{}", Key::Shift, Key::Tab)).await;
    press_keys("is at m").await;
    browser.wait_for("2 of 2 things match now").await;
    tab_to("save").await;
    press_keys(&Key::Enter).await;
    browser.wait_for("Saved: Host: load is at most 0.91").await;
    assert_eq!(service.list("/subscriptions").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn deleting_and_going_back_keep_the_search() {
    let (service, browser) = signed_in().await;
    let all =
        ["Ärger one", "Ärger two", "Calm"].map(|name| json!({"name": name, "xpath": "//Host"}));
    service.call("POST", "/subscriptions", json!(all)).await;
    browser.open("/subscriptions").await;
    browser.fill("[name=q]", "ärger").await;
    let lists = async |names: &[&str]| {
        let titles =
            "return [...document.querySelectorAll('.title')].map((link) => link.textContent)";
        until(&format!("{names:?} are listed"), async || {
            (browser.strings(titles).await == names).then_some(())
        })
        .await;
        browser.wait_for_value("[name=q]", "ärger").await;
    };
    lists(&["Ärger two", "Ärger one"]).await;
    for way_back in ["a.back", "a[data-back]", "#editor:not([inert]) #save"] {
        browser.press("Edit").await;
        browser.click(way_back).await;
        lists(&["Ärger two", "Ärger one"]).await;
    }
    browser.press("Delete").await;
    browser.client.accept_alert().await.unwrap();
    lists(&["Ärger one"]).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_mute_is_questioned_and_gets_the_conditions_of_the_builder_and_no_old_draft() {
    const MUTED: &str = "#mute [name=xpath]";
    let muted = |load| format!("/Event[@Type = 'Host'] and (/Event/Host[@load > {load}])");
    let (service, browser) = signed_in().await;
    browser.open("/subscriptions/new").await;
    browser.press("Mute these instead").await;
    browser.wait_for("it would mute every Host").await;
    enter_condition(&browser, "load", "is above", "80").await;
    browser.press("Mute these instead").await;
    browser.wait_for("Not muted yet").await;
    browser.wait_for("load runs from 0.37 to 0.91").await;
    browser.screenshot("builder-mute-question").await;
    browser.press("Mute anyway").await;
    browser.wait_for_value(MUTED, &muted("80")).await;
    browser.fill(MUTED, "/abandoned").await;

    browser.client.back().await.unwrap();
    browser.wait_for_value(VALUE, "80").await;
    browser.wait_until_idle().await;
    browser.fill(VALUE, "0.8").await;
    browser.press("Mute these instead").await;
    browser.wait_for_value(MUTED, &muted("0.8")).await;
    browser.click("#mute button").await;
    browser.wait_for("It covers 1 thing now.").await;
    assert_eq!(service.list("/mutes").await[0]["xpath"], muted("0.8"));

    browser.open("/subscriptions/new").await;
    browser.wait_until_idle().await;
    let drafts = browser.strings("return Object.keys(sessionStorage)").await;
    assert!(
        !drafts
            .iter()
            .any(|name| name.contains(" /subscriptions/new "))
    );
    browser.press("As XPath").await;
    browser.fill("[name=xpath]", "//Host[@lod > 0.5]").await;
    browser.wait_until_idle().await;
    browser.press("Mute these instead").await;
    browser.wait_for("Not muted yet").await;
    browser.wait_for("Did you mean @load?").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_duplicate_an_unknown_name_in_the_message_and_a_level_that_always_holds_are_questioned() {
    let (service, browser) = signed_in().await;
    let subscription = json!({
        "name": "busy", "type": "Host", "xpath": "/Event/Host[@load > 0.6]", "subject": "{//@lod} high",
        "levels": [{"severity": "critical", "xpath": "/Event/Host[@load > 0.2]"}],
    });
    open_saved(&service, &browser, subscription, "/duplicate").await;
    browser.fill("#name", "busy").await;
    browser.click("#save").await;
    for question in [
        "Nothing is named @lod",
        "is past 0.2",
        "“busy” exists already",
    ] {
        browser.wait_for(question).await;
    }
    browser.screenshot("builder-option-questions").await;
    assert_eq!(service.list("/subscriptions").await.len(), 1);
}
