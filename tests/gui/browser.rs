//! Two ways to visit the pages: a headless Chromium, and plain HTTP with cookies.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Answer, Service, client, free_port, until};

/// The password that [`Session::join`] and [`Browser::join`] set.
pub const PASSWORD: &str = "a long way from the bell";

const WIDE: (u32, u32) = (1280, 800);
pub const PHONE: (u32, u32) = (390, 760);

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

    /// Asserts that the page fits a phone and causes no Content-Security-Policy violation. If
    /// `PATHBELL_SCREENSHOTS` names a folder, saves the page there: wide and narrow, light and
    /// dark.
    pub async fn screenshot(&self, name: &str) {
        let folder = std::env::var_os("PATHBELL_SCREENSHOTS").map(PathBuf::from);
        for (shape, size) in [("narrow", PHONE), ("wide", WIDE)] {
            self.resize(size).await;
            let page = "const page = document.documentElement; return [page.scrollWidth, page.scrollHeight]";
            let page = self.client.execute(page, Vec::new()).await.unwrap();
            let (width, height): (u32, u32) = serde_json::from_value(page).unwrap();
            if let Some(folder) = &folder {
                std::fs::create_dir_all(folder).unwrap();
                self.resize((size.0, height.min(4000))).await;
                for scheme in ["dark", "light"] {
                    let features = json!([
                        {"name": "prefers-color-scheme", "value": scheme},
                        {"name": "prefers-reduced-motion", "value": "reduce"},
                    ]);
                    self.devtools("Emulation.setEmulatedMedia", json!({"features": features}))
                        .await;
                    let image = self.client.screenshot().await.unwrap();
                    std::fs::write(folder.join(format!("{name}-{shape}-{scheme}.png")), image)
                        .unwrap();
                }
                self.resize(size).await;
            }
            assert!(
                width <= size.0,
                "{name} is {width} wide in a window of {}",
                size.0
            );
        }
        let log = self
            .command("se/log", json!({"type": "browser"}))
            .await
            .to_string();
        assert!(!log.contains("Content Security Policy"), "{name}: {log}");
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
