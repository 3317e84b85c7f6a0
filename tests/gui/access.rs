//! Every route, tried by a stranger, another user, an admin and the owner.

mod fixture;
mod openapi;
mod outsider;

use std::collections::BTreeSet;

use crate::support::{Answer, Service};
use fixture::{Fixture, PRIVATE};

/// A line of `access/routes.txt`.
#[derive(Debug)]
struct Route {
    access: &'static str,
    method: &'static str,
    pattern: &'static str,
    input: &'static str,
}

impl Route {
    fn all() -> impl Iterator<Item = Self> {
        Self::parse(include_str!("access/routes.txt"))
    }

    fn parse(text: &'static str) -> impl Iterator<Item = Self> {
        text.lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| {
                let mut words = line.splitn(4, ' ');
                let [access, method, pattern, input] =
                    std::array::from_fn(|_| words.next().unwrap_or_default());
                Self {
                    access,
                    method,
                    pattern,
                    input,
                }
            })
    }

    fn takes_token(&self) -> bool {
        self.pattern.starts_with("/api/") || self.pattern == "/metrics"
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Stranger,
    Other,
    Admin,
    Owner,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    /// Includes responses that then reject the input as invalid.
    Allowed,
    AskedToSignIn,
    Forbidden,
    NotFound,
    Unexpected,
}

fn expected(route: &Route, who: Who) -> Outcome {
    match (route.access, who) {
        ("anyone", _) => Outcome::Allowed,
        ("nobody", _) => Outcome::NotFound,
        (_, Who::Stranger) => Outcome::AskedToSignIn,
        ("user", _) | ("owner", Who::Owner) | ("admin", Who::Admin) => Outcome::Allowed,
        ("owner", _) => Outcome::NotFound,
        ("admin", _) => Outcome::Forbidden,
        _ => panic!("unknown access: {route:?}"),
    }
}

fn outcome(route: &Route, answer: &Answer) -> Outcome {
    let to_sign_in = || {
        answer.headers["location"]
            .as_bytes()
            .starts_with(b"/sign-in")
    };
    match answer.status {
        303 if to_sign_in() && route.pattern != "/sign-out" => Outcome::AskedToSignIn,
        200..300 | 303 | 400 | 409 | 422 => Outcome::Allowed,
        401 => Outcome::AskedToSignIn,
        403 => Outcome::Forbidden,
        404 => Outcome::NotFound,
        _ => Outcome::Unexpected,
    }
}

/// Requests every route as each user, and returns the failures. Requests that must not change the
/// owner's data go first, and that data is compared before the others run.
async fn check_routes(routes: Vec<Route>) -> Vec<String> {
    let fixture = Fixture::new().await;
    let description = openapi::Description(fixture.description().await);
    let before = fixture.owner_resources().await;
    let may_change = |route: &Route, who| {
        who == Who::Owner
            || (who == Who::Admin && route.access == "admin")
            || route.pattern == "/sign-out"
    };
    let mut failures = Vec::new();
    for changing in [false, true] {
        for route in &routes {
            if !changing && route.method == "POST" && !route.takes_token() {
                let answer = fixture.send_cross_site(route).await;
                if !answer.text.contains("sent from another site") {
                    failures.push(format!("{route:?} takes a form from another site"));
                }
            }
            for who in [Who::Stranger, Who::Other, Who::Owner, Who::Admin] {
                if may_change(route, who) != changing {
                    continue;
                }
                let answer = fixture.send(route, who).await;
                let expected = expected(route, who);
                if outcome(route, &answer) != expected {
                    failures.push(format!(
                        "{route:?}: {who:?} got {}, not {expected:?}",
                        answer.status
                    ));
                }
                if let Err(failure) = description.check(route, &answer) {
                    failures.push(format!("{route:?} is not as described: {failure}"));
                }
                if who != Who::Owner && answer.text.contains(PRIVATE) {
                    failures.push(format!("{route:?} shows {who:?} what is the owner's"));
                }
            }
        }
        if !changing {
            assert_eq!(fixture.owner_resources().await, before, "{failures:#?}");
        }
    }
    failures
}

#[tokio::test]
async fn no_route_shows_or_changes_another_users_data() {
    let (api, pages) = Route::all().partition(Route::takes_token);
    let failures = [check_routes(pages).await, check_routes(api).await].concat();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The first argument of every `.route(` call in the source code, since a router cannot list its
/// routes.
fn routes_in_sources() -> BTreeSet<String> {
    let mut patterns = BTreeSet::new();
    for path in glob::glob("src/web/**/*.rs").unwrap().flatten() {
        let source = std::fs::read_to_string(&path).unwrap();
        let prefix = if path.starts_with("src/web/api") {
            "/api/v1"
        } else {
            ""
        };
        for call in source.split(".route(").skip(1) {
            let argument = call.split(',').next().unwrap().trim();
            let constant = source.split_once(&format!("const {argument}: &str ="));
            let literal = constant.map_or(argument, |(_, value)| value);
            patterns.insert(format!(
                "{prefix}{}",
                literal.split('"').nth(1).unwrap_or(argument)
            ));
        }
    }
    patterns
}

#[tokio::test]
async fn the_route_list_is_complete() {
    let service = Service::start("").await;
    let mut served = BTreeSet::new();
    let description = service.get("/api/v1/openapi.json").await.json();
    for (path, operations) in description["paths"].as_object().unwrap() {
        let methods = operations.as_object().unwrap().keys();
        served.extend(methods.map(|method| format!("{} /api/v1{path}", method.to_uppercase())));
    }
    for pattern in routes_in_sources() {
        let url = format!("{}{}", service.url, pattern.replace(['{', '}', '*'], ""));
        let answer = Answer::to(service.client.request(reqwest::Method::OPTIONS, url)).await;
        let allowed = answer
            .headers
            .get("allow")
            .unwrap_or_else(|| panic!("{pattern} is not served"));
        let methods = allowed
            .to_str()
            .unwrap()
            .split(',')
            .filter(|method| *method != "HEAD");
        served.extend(methods.map(|method| format!("{method} {pattern}")));
    }
    let known: BTreeSet<String> = Route::all()
        .map(|route| format!("{} {}", route.method, route.pattern))
        .collect();
    let differences = Vec::from_iter(served.symmetric_difference(&known));
    assert!(
        differences.is_empty(),
        "the service and tests/gui/access/routes.txt differ in {differences:#?}"
    );
}
