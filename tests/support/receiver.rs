use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::until;

#[derive(Clone)]
pub struct Delivery {
    pub headers: HeaderMap,
    /// The report: the body's `data`.
    pub report: Value,
    /// The rest of the body.
    pub body: Value,
    pub accepted: bool,
    #[allow(dead_code, reason = "the benchmarks read it")]
    pub at: std::time::Instant,
}

/// A webhook endpoint that records every request.
pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<(StatusCode, Vec<Delivery>)>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((StatusCode::OK, Vec::new())));
        let shared = state.clone();
        let receive = async move |headers, axum::Json(mut body): axum::Json<Value>| {
            let (status, deliveries) = &mut *shared.lock().unwrap();
            deliveries.push(Delivery {
                headers,
                report: body.get_mut("data").map(Value::take).unwrap_or_default(),
                body,
                accepted: status.is_success(),
                at: std::time::Instant::now(),
            });
            *status
        };
        let router = axum::Router::new()
            .fallback(receive)
            .layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, state }
    }

    pub fn answer_with(&self, status: u16) {
        self.state.lock().unwrap().0 = StatusCode::from_u16(status).unwrap();
    }

    pub fn deliveries(&self) -> Vec<Delivery> {
        self.state.lock().unwrap().1.clone()
    }

    /// The accepted notices in order, deduplicated by ID as a real receiver would.
    pub fn notices(&self) -> Vec<Value> {
        let mut seen = HashSet::new();
        let state = self.state.lock().unwrap();
        let accepted = state.1.iter().filter(|delivery| delivery.accepted);
        let notices = accepted.flat_map(|delivery| delivery.report["notices"].as_array().unwrap());
        notices
            .filter(|notice| seen.insert(notice["id"].to_string()))
            .cloned()
            .collect()
    }

    /// Each notice as its kind and its thing's key, such as `matched a`.
    pub fn summaries(&self) -> Vec<String> {
        let line = |notice: &Value| {
            let key = notice["event"]["key"].as_str().unwrap_or_default();
            format!("{} {key}", notice["kind"].as_str().unwrap())
                .trim_end()
                .to_owned()
        };
        self.notices().iter().map(line).collect()
    }

    /// Waits for as many notices as `wanted` has, and asserts that they are exactly these.
    pub async fn expect(&self, wanted: &[&str]) {
        let received = async || Some(self.summaries()).filter(|lines| lines.len() >= wanted.len());
        assert_eq!(
            until(&format!("{wanted:?} are received"), received).await,
            wanted
        );
    }
}
