//! Two ways to visit the pages: a headless Chromium, and plain HTTP with cookies.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use fantoccini::actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Answer, Service, client, free_port, until};

/// The password that [`Session::join`] and [`Browser::join`] set.
pub const PASSWORD: &str = "a long way from the bell";

const WIDE: (u32, u32) = (1280, 800);
pub const PHONE: (u32, u32) = (390, 760);

const AXE: &str = "tests/support/axe/node_modules/axe-core/axe.min.js";
/// The only frames hold mails, in a sandbox in which no script runs. To save time, the dark scheme
/// gets only the rules about colours and scrolling.
const RUN_AXE: &str = "
    const isDark = matchMedia('(prefers-color-scheme: dark)').matches;
    const runOnly = isDark ? ['color-contrast', 'link-in-text-block', 'scrollable-region-focusable'] : undefined;
    const options = {runOnly, iframes: false, preload: false, resultTypes: ['violations']};
    return axe.run(options).then(({violations}) => violations.map(({id, nodes: [node]}) =>
        `${id} at ${node.html.slice(0, 200)}: ${node.failureSummary}`))";

/// Adds a user, and returns the link that sets the password and signs in.
fn invite(service: &Service, email: &str, admin: bool) -> String {
    let role: &[&str] = if admin { &["--admin"] } else { &[] };
    let printed = service.printed_by(&[&["user", "add", email], role].concat());
    let link = printed
        .split_whitespace()
        .find(|word| word.contains("/password/"));
    link.unwrap().to_owned()
}

fn absolute(url: &str, path: &str) -> String {
    match path.starts_with('/') {
        true => format!("{url}{path}"),
        false => path.to_owned(),
    }
}

/// A page without its forms' keys, which are random.
pub fn without_keys(page: &str) -> String {
    let mut pieces = page.split(r#"name="_key" value=""#);
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |text, piece| text + piece.split_once('"').unwrap().1)
}

/// A visitor without a browser. It keeps cookies, and follows no redirect unless asked to.
pub struct Session {
    url: String,
    client: reqwest::Client,
    cookies: Mutex<BTreeMap<String, String>>,
}

impl Session {
    pub fn stranger(service: &Service) -> Self {
        Self {
            url: service.url.clone(),
            client: client(),
            cookies: Mutex::default(),
        }
    }

    /// A new user, signed in. `pathbell token add` gives them an API token.
    pub async fn join(service: &Service, email: &str, admin: bool) -> Self {
        let session = Self::stranger(service);
        let link = invite(service, email, admin);
        let answer = session.post(&link, &[("password", PASSWORD)]).await;
        assert_eq!(answer.status, 303, "{}", answer.text);
        session
    }

    /// A request for a path or a whole URL, with the cookies.
    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let cookies = self.cookies.lock().unwrap();
        let cookies: Vec<&str> = cookies.values().map(String::as_str).collect();
        self.client
            .request(method.parse().unwrap(), absolute(&self.url, path))
            .header("cookie", cookies.join("; "))
    }

    pub async fn send(&self, request: reqwest::RequestBuilder) -> Answer {
        let answer = Answer::to(request).await;
        let mut cookies = self.cookies.lock().unwrap();
        for line in answer.headers.get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => cookies.remove(name),
                (name, _) => cookies.insert(name.to_owned(), pair.to_owned()),
            };
        }
        answer
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send(self.request("GET", path)).await
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> reqwest::RequestBuilder {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        self.request("POST", path)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body)
    }

    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        self.send(self.form(path, fields)).await
    }

    /// Posts a form that must be accepted, and returns the page that it leads to.
    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let answer = self.post(path, fields).await;
        assert_eq!(answer.status, 303, "{path}: {}", answer.text);
        self.get(answer.headers["location"].to_str().unwrap())
            .await
            .text
    }
}

/// A chromedriver process. Dropping it also closes its browser.
struct Driver {
    process: Child,
    port: u16,
    profile: TempDir,
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Killing it at once would leave the browser running.
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.port)) {
            stream.set_read_timeout(Some(Duration::from_secs(30))).ok();
            stream
                .write_all(
                    b"GET /shutdown HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
                )
                .ok();
            stream.read_to_end(&mut Vec::new()).ok();
        }
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// A headless Chromium. Tests that start one are `#[ignore = "needs chromium and chromedriver"]`.
/// Checking a page also needs `npm ci` in tests/support/axe.
///
/// A target is a CSS selector, or an XPath if it starts with a slash. Each action waits for its
/// target.
pub struct Browser {
    pub client: Client,
    url: String,
    driver: Driver,
}

impl Browser {
    pub async fn start(service: &Service) -> Self {
        let port = free_port();
        let process = Command::new("chromedriver")
            .arg(format!("--port={port}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("chromedriver is on PATH");
        let driver = Driver {
            process,
            port,
            profile: TempDir::new().unwrap(),
        };
        until("chromedriver listens", async || {
            TcpStream::connect(("127.0.0.1", port)).ok()
        })
        .await;
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--hide-scrollbars",
        ];
        let profile = format!("--user-data-dir={}", driver.profile.path().display());
        arguments.push(&profile);
        if Command::new("id")
            .arg("-u")
            .output()
            .is_ok_and(|id| id.stdout == b"0\n")
        {
            arguments.push("--no-sandbox");
        }
        let chromium = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|folder| folder.join("chromium"))
            .find(|path| path.is_file())
            .expect("chromium is on PATH");
        let preferences = json!({"credentials_enable_service": false, "profile.password_manager_leak_detection": false});
        let options = json!({"binary": chromium, "args": arguments, "prefs": preferences});
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(
                [("goog:chromeOptions".to_owned(), options)]
                    .into_iter()
                    .collect(),
            )
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        let browser = Self {
            client,
            url: service.url.clone(),
            driver,
        };
        browser.resize(WIDE).await;
        browser
    }

    /// Adds a user and signs in as them.
    pub async fn join(&self, service: &Service, email: &str, admin: bool) {
        self.open(&invite(service, email, admin)).await;
        self.fill("[name=password]", PASSWORD).await;
        self.press("Set the password").await;
        self.wait_for("Your password is set").await;
    }

    /// Goes to a path or a whole URL.
    pub async fn open(&self, path: &str) {
        self.client.goto(&absolute(&self.url, path)).await.unwrap();
    }

    /// Retries the action, since htmx may replace the element at any moment.
    async fn act<E>(
        &self,
        target: &str,
        action: impl AsyncFn(fantoccini::elements::Element) -> Result<(), E>,
    ) {
        let locator = match target.starts_with(['/', '(']) {
            true => Locator::XPath(target),
            false => Locator::Css(target),
        };
        until(&format!("{target} can be used"), async || {
            action(self.client.find(locator).await.ok()?).await.ok()
        })
        .await;
    }

    pub async fn click(&self, target: &str) {
        self.act(target, async |element| element.click().await)
            .await;
    }

    /// Holds the mouse button down for a second.
    pub async fn click_slowly(&self, selector: &str) {
        let element = self.client.find(Locator::Css(selector)).await.unwrap();
        let scroll = format!(
            "document.querySelector({selector:?}).scrollIntoView({{block: 'center', behavior: 'instant'}})"
        );
        self.client.execute(&scroll, Vec::new()).await.unwrap();
        let button = MOUSE_BUTTON_LEFT;
        let press = MouseActions::new("mouse".to_owned())
            .then(PointerAction::MoveToElement {
                element,
                duration: None,
                x: 0.0,
                y: 0.0,
            })
            .then(PointerAction::Down { button })
            .pause(std::time::Duration::from_secs(1))
            .then(PointerAction::Up { button });
        self.client.perform_actions(press).await.unwrap();
    }

    /// Clicks the first link or button with this text.
    pub async fn press(&self, text: &str) {
        self.click(&format!(
            r#"//*[self::a or self::button or self::summary][normalize-space() = "{text}"]"#
        ))
        .await;
    }

    /// Clears a field and types `text` into it.
    pub async fn fill(&self, target: &str, text: &str) {
        self.act(target, async |field| {
            field.clear().await?;
            field.send_keys(text).await
        })
        .await;
    }

    /// Picks the option with this text.
    pub async fn choose(&self, target: &str, label: &str) {
        self.act(target, async |select| select.select_by_label(label).await)
            .await;
    }

    /// The text that the page shows.
    pub async fn text(&self) -> String {
        let text = self
            .client
            .execute("return document.body.innerText", Vec::new())
            .await;
        text.ok()
            .and_then(|text| Some(text.as_str()?.to_owned()))
            .unwrap_or_default()
    }

    pub async fn wait_for(&self, text: &str) {
        until(&format!("the page says {text:?}"), async || {
            self.text().await.contains(text).then_some(())
        })
        .await;
    }

    pub async fn wait_for_value(&self, target: &str, value: &str) {
        until(&format!("{target} holds {value:?}"), async || {
            let control = self.client.find(Locator::Css(target)).await.ok()?;
            (control.prop("value").await.ok()?? == value).then_some(())
        })
        .await;
    }

    /// Waits until the page has loaded, with the parts that htmx fetches.
    pub async fn wait_until_idle(&self) {
        let script =
            "return document.readyState === 'complete' && !document.querySelector('.htmx-request')";
        until("the page is idle", async || {
            let is_idle = self.client.execute(script, Vec::new()).await.ok()?;
            (is_idle == true).then_some(())
        })
        .await;
    }

    /// Runs a script that returns a list of strings.
    pub async fn strings(&self, script: &str) -> Vec<String> {
        serde_json::from_value(self.client.execute(script, Vec::new()).await.unwrap()).unwrap()
    }

    /// Asserts that the page has no [`problems`](Self::problems).
    pub async fn screenshot(&self, name: &str) {
        let problems = self.problems(name).await;
        assert!(problems.is_empty(), "{}", problems.join("\n"));
    }

    /// What axe-core finds, on a phone in the dark scheme and wide in the light one; sideways
    /// scrolling; and violations of the Content-Security-Policy. If `PATHBELL_SCREENSHOTS` names a
    /// folder, saves the page there: wide and narrow, light and dark.
    pub async fn problems(&self, name: &str) -> Vec<String> {
        let axe = std::fs::read_to_string(AXE).expect("run `npm ci` in tests/support/axe");
        self.client.execute(&axe, Vec::new()).await.unwrap();
        let mut problems = Vec::new();
        for (shape, size, scheme) in [("narrow", PHONE, "dark"), ("wide", WIDE, "light")] {
            self.resize(size).await;
            let page = "const page = document.documentElement; return [page.scrollWidth, page.scrollHeight]";
            let page = self.client.execute(page, Vec::new()).await.unwrap();
            let (width, height): (u32, u32) = serde_json::from_value(page).unwrap();
            if let Some(folder) = std::env::var_os("PATHBELL_SCREENSHOTS").map(PathBuf::from) {
                std::fs::create_dir_all(&folder).unwrap();
                self.resize((size.0, height.min(4000))).await;
                for scheme in ["dark", "light"] {
                    self.use_scheme(scheme).await;
                    let image = self.client.screenshot().await.unwrap();
                    std::fs::write(folder.join(format!("{name}-{shape}-{scheme}.png")), image)
                        .unwrap();
                }
                self.resize(size).await;
            }
            self.use_scheme(scheme).await;
            let mut found = self.strings(RUN_AXE).await;
            found.extend((width > size.0).then(|| format!("it is {width} pixels wide")));
            problems.extend(found.iter().map(|one| format!("{name}, {shape}: {one}")));
        }
        let log = self.command("se/log", json!({"type": "browser"})).await;
        if log.to_string().contains("Content Security Policy") {
            problems.push(format!("{name}: {log}"));
        }
        problems
    }

    async fn use_scheme(&self, scheme: &str) {
        let features = json!([
            {"name": "prefers-color-scheme", "value": scheme},
            {"name": "prefers-reduced-motion", "value": "reduce"},
        ]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}))
            .await;
    }

    pub async fn resize(&self, (width, height): (u32, u32)) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics)
            .await;
    }

    async fn devtools(&self, command: &str, parameters: Value) {
        self.command(
            "goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        )
        .await;
    }

    /// Sends a chromedriver command that is not part of WebDriver.
    async fn command(&self, path: &str, body: Value) -> Value {
        let session = self.client.session_id().await.unwrap().unwrap();
        let url = format!(
            "http://127.0.0.1:{}/session/{session}/{path}",
            self.driver.port
        );
        let answer = Answer::to(client().post(url).body(body.to_string())).await;
        assert_eq!(answer.status, 200, "{path}: {}", answer.text);
        answer.json()
    }
}
