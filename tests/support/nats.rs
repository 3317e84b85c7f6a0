//! A private NATS server with JetStream for one test.

use std::fs::File;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, HeaderMap};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Polling, free_port};

/// Its clones share the server, which is killed when the last is dropped.
#[derive(Clone)]
pub struct Nats(Arc<Server>);

struct Server {
    folder: TempDir,
    port: u16,
    process: Mutex<Option<Child>>,
    options: ConnectOptions,
    connection: Mutex<Option<Context>>,
}

impl Nats {
    pub async fn start() -> Self {
        Self::start_with("", ConnectOptions::new()).await
    }

    /// Starts a server with extra configuration lines. `options` must satisfy any authentication
    /// that they set up.
    pub async fn start_with(configuration: &str, options: ConnectOptions) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let text =
            format!("listen: 127.0.0.1:{port}\njetstream {{ store_dir: store }}\n{configuration}");
        std::fs::write(folder.path().join("nats.conf"), text).unwrap();
        let nats = Self(Arc::new(Server {
            folder,
            port,
            process: Mutex::default(),
            options: options.max_reconnects(1),
            connection: Mutex::default(),
        }));
        nats.launch().await;
        nats
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.0.port)
    }

    /// Starts the server again after [`kill`](Self::kill), with its stored data.
    pub async fn launch(&self) {
        let folder = self.0.folder.path();
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let process = Command::new("nats-server")
            .args(["--config", "nats.conf"])
            .env("PATH", path)
            .current_dir(folder)
            .stderr(File::create(folder.join("log")).unwrap())
            .spawn()
            .expect("install the package nats-server");
        *self.0.process.lock().unwrap() = Some(process);
        self.call("INFO", Value::Null).await;
    }

    /// Sends SIGKILL.
    pub fn kill(&self) {
        self.0.kill();
    }

    /// Adds a file-backed stream with the default retention.
    pub async fn add_stream(&self, name: &str, subjects: &[&str]) {
        self.add_stream_with(name, json!({"subjects": subjects}))
            .await;
    }

    /// Adds a stream from its configuration in JetStream's API.
    pub async fn add_stream_with(&self, name: &str, mut configuration: Value) {
        configuration["name"] = name.into();
        self.call(&format!("STREAM.CREATE.{name}"), configuration)
            .await;
    }

    /// A request to JetStream's API that must succeed, such as `STREAM.DELETE.HOSTS`.
    pub async fn call(&self, operation: &str, body: Value) -> Value {
        let answer: Value = self
            .retry(operation, |jetstream| {
                let (operation, body) = (operation.to_owned(), body.clone());
                async move {
                    let body = if body.is_null() {
                        String::new()
                    } else {
                        body.to_string()
                    };
                    let client = jetstream.client();
                    let answer = client.request(format!("$JS.API.{operation}"), body.into());
                    serde_json::from_slice(&answer.await.ok()?.payload).ok()
                }
            })
            .await;
        assert!(answer["error"].is_null(), "{operation}: {answer}");
        answer
    }

    /// Returns the message's sequence number once JetStream has stored it. A message ID keeps
    /// retries from storing it twice.
    pub async fn publish(&self, subject: &str, message: impl Into<Vec<u8>>) -> u64 {
        let (mut headers, message) = (HeaderMap::new(), message.into());
        headers.insert("Nats-Msg-Id", fastrand::u128(..).to_string());
        self.retry("JetStream has the message", |jetstream| {
            let (subject, headers, message) =
                (subject.to_owned(), headers.clone(), message.clone());
            async move {
                let sent = jetstream.publish_with_headers(subject, headers, message.into());
                Some(sent.await.ok()?.await.ok()?.sequence)
            }
        })
        .await
    }

    /// Publishes a subject or header that the client library would refuse to send.
    pub async fn publish_raw(&self, subject: &[u8], header: &[u8], message: &str) {
        let headers = [b"NATS/1.0\r\n", header, b"\r\n\r\n"].concat();
        let sizes = format!(
            " stored {} {}\r\n",
            headers.len(),
            headers.len() + message.len()
        );
        let request = [
            b"CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB stored 1\r\nHPUB ",
            subject,
            sizes.as_bytes(),
            &headers,
            message.as_bytes(),
            b"\r\n",
        ];
        let mut socket = TcpStream::connect(("127.0.0.1", self.0.port))
            .await
            .unwrap();
        socket.write_all(&request.concat()).await.unwrap();
        let mut lines = BufReader::new(socket).lines();
        while !lines
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("\"seq\"")
        {}
    }

    /// Retries `attempt` until it succeeds, on a new connection after each failure.
    async fn retry<T, F>(&self, what: &str, attempt: impl Fn(Context) -> F) -> T
    where
        F: Future<Output = Option<T>>,
    {
        let what = format!("NATS answers: {what}");
        let polling = Polling::every(25, &what);
        loop {
            if let Some(jetstream) = self.connection().await
                && let Ok(Some(done)) =
                    tokio::time::timeout(Duration::from_secs(3), attempt(jetstream)).await
            {
                return done;
            }
            self.0.connection.lock().unwrap().take();
            polling.wait().await;
        }
    }

    async fn connection(&self) -> Option<Context> {
        let known = self.0.connection.lock().unwrap().clone();
        if known.is_some() {
            return known;
        }
        let jetstream = jetstream::new(self.0.options.clone().connect(self.url()).await.ok()?);
        *self.0.connection.lock().unwrap() = Some(jetstream.clone());
        Some(jetstream)
    }
}

impl Server {
    fn kill(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            process.kill().ok();
            process.wait().ok();
        }
        self.connection.lock().unwrap().take();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.folder.path().join("log"));
            eprintln!("the log of NATS:\n{}", log.unwrap_or_default());
        }
    }
}
