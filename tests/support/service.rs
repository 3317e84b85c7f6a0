use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Receiver, client, free_port, until};

pub const ADMIN: &str = "admin@example.org";

/// Default sections: reports are sent at once and retried quickly, and webhooks may reach loopback.
/// A test's configuration replaces a section by including its header.
const SECTIONS: [(&str, &str); 2] = [
    ("[profile]", "gather = '0s'\nfrequency = '0s'"),
    (
        "[delivery]",
        "allow_networks = ['127.0.0.0/8']\nretry = [RETRY]",
    ),
];

pub struct Answer {
    /// 0 if the request failed without a response.
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or(Value::Null)
    }

    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let exchange = async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            reqwest::Result::Ok(Self {
                status,
                headers,
                text: response.text().await?,
            })
        };
        exchange.await.unwrap_or_else(|error| Self {
            status: 0,
            headers: Default::default(),
            text: error.to_string(),
        })
    }
}

/// `pathbell serve` in a folder of its own, killed when this is dropped.
pub struct Service {
    pub folder: TempDir,
    pub url: String,
    /// The bearer token for API calls. Initially the admin's.
    pub token: String,
    pub client: reqwest::Client,
    process: Option<Child>,
}

impl Service {
    /// A running service that has an admin.
    pub async fn start(configuration: &str) -> Self {
        let mut service = Self::new(configuration);
        service.token = service.add_user(ADMIN, true);
        service.launch().await;
        service
    }

    /// A configured service that has no user and is not running yet.
    pub fn new(configuration: &str) -> Self {
        let url = format!("http://127.0.0.1:{}", free_port());
        let service = Self {
            folder: TempDir::new().unwrap(),
            url,
            token: String::new(),
            client: client(),
            process: None,
        };
        service.configure(configuration);
        service
    }

    pub fn configure(&self, configuration: &str) {
        let mut text = format!(
            "listen = '{}'\n{configuration}\n",
            self.url.trim_start_matches("http://")
        );
        for (header, keys) in SECTIONS
            .iter()
            .filter(|(header, _)| !configuration.contains(header))
        {
            text += &format!(
                "{header}\n{}\n",
                keys.replace("RETRY", &"'200ms',".repeat(300))
            );
        }
        std::fs::write(self.path("pathbell.toml"), text).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command that runs the binary in the service's folder. `PATHBELL_TEST_BINARY` may give the
    /// absolute path of another build, such as an earlier one to compare with.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("PATHBELL_TEST_BINARY");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_pathbell").into()));
        command.args(arguments).current_dir(self.folder.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub fn printed_by(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Returns the user's API token.
    pub fn add_user(&self, email: &str, admin: bool) -> String {
        self.printed_by(
            &[
                &["user", "add", email][..],
                if admin { &["--admin"] } else { &[] },
            ]
            .concat(),
        );
        self.printed_by(&["token", "add", email])
    }

    pub async fn launch(&mut self) {
        self.launch_as(self.command(&["serve"])).await;
    }

    /// Spawns a command that serves on this service's port, and waits until it is ready.
    pub async fn launch_as(&mut self, mut command: Command) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))
            .unwrap();
        self.process = Some(
            command
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
        until("the service is ready", async || {
            let ended = self.process.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the service ended: {}", self.log());
            (self.get("/readyz").await.status == 200).then_some(())
        })
        .await;
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    /// The process's peak resident memory, from Linux's `/proc`.
    pub fn peak_megabytes(&self) -> u64 {
        self.megabytes("VmHWM:")
    }

    /// The resident memory that the process has allocated, without its program and other files.
    #[allow(dead_code, reason = "the benchmarks read it")]
    pub fn resident_megabytes(&self) -> u64 {
        self.megabytes("RssAnon:")
    }

    fn megabytes(&self, label: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(label));
        let kilobytes = line.unwrap().trim_end_matches("kB").trim();
        kilobytes.parse::<u64>().unwrap() / 1024
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.pid());
        assert!(
            Command::new("sh")
                .args(["-c", &command])
                .status()
                .unwrap()
                .success()
        );
    }

    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        let status = until("the service stops", async || {
            self.process.as_mut().unwrap().try_wait().unwrap()
        })
        .await;
        self.process = None;
        status
    }

    /// The service's standard output and error so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// Gets a path with the token.
    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(
            self.client
                .get(format!("{}{path}", self.url))
                .bearer_auth(&self.token),
        )
        .await
    }

    /// Waits until a view has been stored since the start.
    pub async fn wait_for_poll(&self) {
        until("it is polled", async || {
            let metrics = self.get("/metrics").await.text;
            metrics.contains("outcome=\"stored\"").then_some(())
        })
        .await
    }

    /// The value of a whole-number metric that has no labels.
    pub async fn metric(&self, name: &str) -> u64 {
        let metrics = self.get("/metrics").await.text;
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
            .unwrap()
    }

    /// An API request with the token and no body.
    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.request_as(&self.token, method, path)
    }

    fn request_as(&self, token: &str, method: &str, path: &str) -> reqwest::RequestBuilder {
        let url = format!("{}/api/v1{path}", self.url);
        self.client
            .request(method.parse().unwrap(), url)
            .bearer_auth(token)
    }

    /// Calls the API. A string is sent as it is, null as no body, and anything else as JSON.
    pub async fn attempt(&self, method: &str, path: &str, body: Value) -> Answer {
        self.attempt_as(&self.token, method, path, body).await
    }

    /// Like [`attempt`](Self::attempt), with another user's token.
    pub async fn attempt_as(&self, token: &str, method: &str, path: &str, body: Value) -> Answer {
        let body = match body {
            Value::Null => String::new(),
            Value::String(text) => text,
            json => json.to_string(),
        };
        Answer::to(self.request_as(token, method, path).body(body)).await
    }

    /// Like [`attempt`](Self::attempt), but asserts success and returns the JSON.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.call_as(&self.token, method, path, body).await
    }

    /// Like [`call`](Self::call), with another user's token.
    pub async fn call_as(&self, token: &str, method: &str, path: &str, body: Value) -> Value {
        let answer = self.attempt_as(token, method, path, body).await;
        assert!(
            (200..300).contains(&answer.status),
            "{method} {path}: {} {}",
            answer.status,
            answer.text
        );
        answer.json()
    }

    /// Adds webhooks with a user's token, and returns their IDs.
    pub async fn add_webhooks(&self, token: &str, url: &str, count: usize) -> Vec<Value> {
        let mut ids = Vec::new();
        for number in 0..count {
            let webhook = json!({"kind": "webhook", "url": format!("{url}{number}")});
            ids.push(self.call_as(token, "POST", "/channels", webhook).await["id"].take());
        }
        ids
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.call("GET", path, Value::Null).await["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Pushes a view to the source `hosts`.
    pub async fn push(&self, view: String) -> Value {
        self.call("POST", "/sources/hosts/events", view.into())
            .await
    }

    /// Saves a subscription that notifies a new receiver. Returns the receiver and the saved
    /// subscription.
    pub async fn subscribe(&self, mut subscription: Value) -> (Receiver, Value) {
        let receiver = Receiver::start().await;
        let channel = self
            .call(
                "POST",
                "/channels",
                json!({"kind": "webhook", "url": receiver.url}),
            )
            .await;
        subscription["channels"] = json!([channel["id"]]);
        subscription
            .as_object_mut()
            .unwrap()
            .entry("name")
            .or_insert("test".into());
        (
            receiver,
            self.call("POST", "/subscriptions", subscription).await,
        )
    }

    /// The subjects and plain texts of the mails to an address, oldest first.
    pub fn mails(&self, to: &str) -> Vec<(String, String)> {
        let files = std::fs::read_dir(self.path("mail"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        let mut files: Vec<PathBuf> = files
            .filter(|path| path.extension().is_some_and(|ending| ending == "eml"))
            .collect();
        files.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());
        let read = |path: &PathBuf| {
            let bytes = std::fs::read(path).unwrap();
            let mail = mail_parser::MessageParser::default().parse(&bytes).unwrap();
            let text = mail.body_text(0).unwrap().into_owned();
            mail.to()?
                .contains(to)
                .then(|| (mail.subject().unwrap().to_owned(), text))
        };
        files.iter().filter_map(read).collect()
    }

    /// Waits for a mail to `to` with a link whose path starts with `path`, and returns the newest
    /// such link.
    pub async fn mailed_link(&self, to: &str, path: &str) -> String {
        let start = format!("{}{path}", self.url);
        until(&format!("{to} gets a link to {path}"), async || {
            let mails = self.mails(to);
            let mut words = mails
                .iter()
                .rev()
                .flat_map(|(_, text)| text.split_whitespace());
            words
                .find(|word| word.starts_with(&start))
                .map(str::to_owned)
        })
        .await
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the service's log:\n{}", self.log());
        }
    }
}
