//! Every route, tried by users who may not read a type. `the_route_list_is_complete` fails for a route
//! that is missing from the list, so none escapes this walk.

use super::fixture::Fixture;
use super::{Route, Who};
use crate::gui::browser::without_keys;

/// Further ways to ask the routes about the type, its aggregate and its things.
const QUESTIONS: &str = r#"user GET /things type=Host
user GET /things type=Aggregate
user GET /things/rows q=a
user GET /quality type=Host
user GET /subscriptions/new type=Host&key=a
user GET /subscriptions/new type=Aggregate
user POST /subscriptions/preview edited=xpath&xpath=/Event
user POST /subscriptions/conditions edited=xpath&xpath=/Event
user POST /mutes xpath=/Event&length=1h
user GET /mutes
user GET / show=closed
user GET /reports q=a
user GET /api/v1/things type=Host
user GET /api/v1/types/Aggregate
user POST /api/v1/backtest {"subscription": {"name": "new", "xpath": "/Event"}, "since": "0s"}
user POST /api/v1/backtest {"subscription": {"name": "new", "xpath": "/Event", "type": "Host"}, "since": "1h"}
user POST /api/v1/backtest {"subscription": {"name": "new", "xpath": "/Event", "group": {"by": "/Event/@Key", "at_least": 1}}, "since": "0s"}
user POST /api/v1/backtest {"subscription": {"name": "new", "xpath": "/Event[ago('9h')]", "type": "Host"}, "since": "0s"}
user POST /subscriptions/backtest edited=xpath&xpath=/Event
user POST /subscriptions/message edited=xpath&xpath=/Event
user POST /subscriptions/options edited=xpath&xpath=/Event&type=Host
user POST /api/v1/preview {"xpath": "/Event[*/@*]"}
user POST /api/v1/preview {"xpath": "/Event[*/@*]", "type": "Host"}
user POST /api/v1/subscriptions {"name": "new", "type": "Salry", "xpath": "//*[@covrt-field]"}
user POST /api/v1/subscriptions {"name": "new", "type": "Host", "xpath": "//*[@covrt-field]", "sources": ["covrt-source"]}
user POST /api/v1/quality/{type}/dry-run {"expectations": [{"require": {"age": {"max": 1}}}]}
user POST /api/v1/links/{name} {"node": "other", "type": "Host", "filter": "/Event", "namespaces": {}, "views": 0, "advice": []}"#;

/// The routes whose answers have anything of the type, or its name without having been given it.
async fn leaks<'a>(
    fixture: &Fixture,
    routes: impl Iterator<Item = &'a Route>,
    who: Who,
) -> Vec<String> {
    let mut leaks = Vec::new();
    for route in routes {
        let text = fixture.send(route, who).await.text;
        let names_type = route.pattern.contains("{type}") || route.input.contains("Host");
        if text.contains("covert") || (text.contains("Salary") && !names_type) {
            leaks.push(format!("{who:?}: {route:?}"));
        }
    }
    leaks
}

#[tokio::test]
async fn no_route_tells_an_outsider_or_a_former_reader_anything_of_a_restricted_type() {
    let fixture = Fixture::with_restricted_type().await;
    let mut routes = Vec::from_iter(Route::all().chain(Route::parse(QUESTIONS)));
    // Reading comes first, while the user has not saved the type's name anywhere, and the routes that
    // delete come last.
    routes.retain(|route| route.pattern != "/sign-out");
    routes.sort_by_key(|route| {
        (
            route.method != "GET",
            route.method == "DELETE" || route.pattern.ends_with("/delete"),
        )
    });

    let reading = routes.iter().filter(|route| route.method == "GET");
    let seen_by_a_reader = leaks(&fixture, reading, Who::Owner).await;
    assert!(seen_by_a_reader.len() >= 20, "{seen_by_a_reader:#?}");

    fixture.set_owner_groups(&[]).await;
    for who in [Who::Stranger, Who::Other, Who::Owner] {
        assert_eq!(leaks(&fixture, routes.iter(), who).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_restricted_type_is_answered_like_one_that_does_not_exist() {
    let mut fixture = Fixture::with_restricted_type().await;
    let routes = Route::all().chain(Route::parse(QUESTIONS));
    for route in
        routes.filter(|route| route.pattern.contains("{type}") || route.input.contains("Host"))
    {
        let mut answers = Vec::new();
        for event_type in ["Salary", "Wizard"] {
            fixture.event_type = event_type;
            let answer = fixture.send(&route, Who::Other).await;
            let text = without_keys(&answer.text).replace(event_type, "");
            answers.push((
                answer.status,
                text.replace(|letter: char| letter.is_ascii_digit() || letter == '.', ""),
            ));
        }
        assert_eq!(answers[0], answers[1], "{route:?}");
    }
}
