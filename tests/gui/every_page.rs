//! What must hold on every page: it passes axe-core, fits a phone, and has only protected forms.

use std::collections::{BTreeSet, VecDeque};

use serde_json::json;

use super::activity::demo;
use super::browser::Browser;
use crate::support::{ADMIN, BUSY, HOSTS, Service, hosts, until_every};

/// The routes that give a fragment, a file, a mail or a redirect.
const NOT_PAGES: [&str; 15] = [
    "/healthz",
    "/readyz",
    "/metrics",
    "/static/{*path}",
    "/sign-in/{secret}",
    "/sign-in/oidc",
    "/sign-in/oidc/callback",
    "/inbox/{id}",
    "/reports/export",
    "/things/rows",
    "/subscriptions/rows",
    "/subscriptions/{id}/changes",
    "/subscriptions/export",
    "/subscriptions/rules.toml",
    "/admin/sources/-/rows/{sort}",
];

/// Finds what posts without a form's stamp. Pausing needs none, since doing it twice changes nothing.
const UNPROTECTED: &str = r#"
    const isStamped = (form) => /^[0-9a-f]{32}$/.test(form?.elements._key?.value) && form.elements._version;
    return [...document.querySelectorAll("form[method=post i], [formmethod=post i], [hx-post]")]
        .filter((element) => !isStamped(element.form ?? element.closest("form")))
        .filter((element) => !/\/(pause|resume)\b/.test(element.getAttribute("hx-post")))
        .map((element) => element.cloneNode().outerHTML)"#;

const UNFOLD: &str =
    "for (const part of document.querySelectorAll('details')) part.open = true; return []";

const LINKS: &str =
    "return [...document.links].filter((a) => a.origin === location.origin).map((a) => a.href)";

fn get_routes() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("access/routes.txt").lines();
    lines
        .filter_map(|line| line.split_once(" GET ")?.1.split(' ').next())
        .filter(|route| !route.starts_with("/api/"))
}

/// The route of a page. As in the router, a literal segment wins over a parameter.
fn route_of(url: &url::Url) -> Option<&'static str> {
    let matches = |route: &&str| {
        let (patterns, segments) = (route.split('/'), url.path().split('/'));
        patterns.clone().count() == segments.clone().count()
            && (patterns.zip(segments))
                .all(|(pattern, segment)| pattern == segment || pattern.starts_with('{'))
    };
    let route = get_routes().filter(matches);
    route
        .min_by_key(|route| route.matches('{').count())
        .filter(|route| !NOT_PAGES.contains(route))
}

struct Walk {
    browser: Browser,
    /// Each route, with the `kind` in its query, which chooses another form.
    visited: BTreeSet<(&'static str, String)>,
    problems: Vec<String>,
}

impl Walk {
    /// Checks a page and all that it leads to, but only one of each route.
    async fn start_at(&mut self, start: String) {
        let mut queue = VecDeque::from([start]);
        while let Some(link) = queue.pop_front() {
            let url: url::Url = link.parse().unwrap();
            let kind = url.query_pairs().find(|(name, _)| name == "kind");
            let kind = kind.map(|(_, kind)| kind.into_owned()).unwrap_or_default();
            let Some(route) = route_of(&url) else {
                continue;
            };
            if self.visited.contains(&(route, kind.clone())) {
                continue;
            }
            self.browser.open(&link).await;
            // A visitor is sent on to sign in, and has not seen the page.
            if self.browser.client.current_url().await.unwrap().path() != url.path() {
                continue;
            }
            self.visited.insert((route, kind.clone()));
            self.browser.strings(UNFOLD).await;
            self.browser.wait_until_idle().await;
            let title = self.browser.client.title().await.unwrap();
            assert!(!title.starts_with("Not found"), "{link} leads nowhere");
            let name = format!("walk{route}-{kind}").replace(['/', '{', '}'], "-");
            self.problems.extend(self.browser.problems(&name).await);
            let unprotected = self.browser.strings(UNPROTECTED).await;
            let unprotected = unprotected.iter();
            (self.problems).extend(unprotected.map(|tag| format!("{route}: no stamp for {tag}")));
            queue.extend(self.browser.strings(LINKS).await);
        }
    }

    /// The pages for visitors, and those behind mailed links.
    async fn through_a_new_installation(&mut self) {
        let mut service = Service::new(HOSTS);
        service.launch().await;
        let log = service.log();
        let setup = log.split_whitespace().find(|word| word.contains("/setup/"));
        self.start_at(setup.unwrap().to_owned()).await;
        self.start_at(format!("{}/sign-in", service.url)).await;

        service.token = service.add_user(ADMIN, true);
        let new = "new@example.org";
        for (path, body) in [
            ("/registrations", json!({"email": new})),
            ("/password-resets", json!({"email": ADMIN})),
            ("/channels", json!({"kind": "email", "address": new})),
            ("/subscriptions", json!({"name": "Busy", "xpath": BUSY})),
        ] {
            service.call("POST", path, body).await;
        }
        service.push(hosts([("a", 9)])).await;
        for (to, path) in [
            (new, "/register/"),
            (new, "/links/verify/"),
            (ADMIN, "/password/"),
            (ADMIN, "/links/acknowledge/"),
            (ADMIN, "/links/unsubscribe/"),
        ] {
            self.start_at(service.mailed_link(to, path).await).await;
        }
    }

    /// The pages of a user who is an admin, with the demo's data.
    async fn through_the_demo(&mut self) {
        let (mut service, link) = demo().await;
        let arguments = [
            "token",
            "add",
            "operator@example.org",
            "--config",
            "demo.toml",
        ];
        service.token = service.printed_by(&arguments);
        let long = "a-very-long-name-without-any-spaces-".repeat(2);
        for (method, path, body) in [
            ("PATCH", "/account", json!({"gather": "0s"})),
            ("POST", "/teams", json!({"name": long})),
            (
                "POST",
                "/users",
                json!({"email": format!("{}@example.org", &long[..60])}),
            ),
            ("POST", "/tokens", json!({"name": long})),
            (
                "POST",
                "/channels",
                json!({"kind": "email", "address": "night@example.org", "name": long}),
            ),
            (
                "POST",
                "/mutes",
                json!({"xpath": "/none", "comment": long, "ends_at": "2999-01-01T00:00:00Z"}),
            ),
            (
                "POST",
                "/sources",
                json!({"name": "racks", "kind": "push", "type": "Rack", "key": "@name"}),
            ),
            (
                "POST",
                "/subscriptions",
                json!({"name": long, "type": "Rack", "xpath": "//Rack"}),
            ),
            (
                "POST",
                "/sources/racks/events",
                format!("<Rack name='{long}'/>").into(),
            ),
        ] {
            service.call(method, path, body).await;
        }
        until_every(250, "a report is sent", async || {
            service.list("/reports").await.pop()
        })
        .await;
        self.browser.open(&link).await;
        for path in ["/admin/sources/racks/edit", "/"] {
            self.start_at(format!("{}{path}", service.url)).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver, and `npm ci` in tests/support/axe"]
async fn every_page_is_accessible_fits_a_phone_and_protects_its_forms() {
    let mut walk = Walk {
        browser: Browser::start(&Service::new("")).await,
        visited: BTreeSet::new(),
        problems: Vec::new(),
    };
    walk.through_a_new_installation().await;
    walk.through_the_demo().await;
    let is_visited = |route: &str| walk.visited.iter().any(|(visited, _)| *visited == route);
    let missed = get_routes().filter(|route| !NOT_PAGES.contains(route) && !is_visited(route));
    let missed = Vec::from_iter(missed.map(|route| format!("{route} was not reached")));
    let problems = [walk.problems, missed].concat();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
