//! The service's processor time for one report and for one poll.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use serde_json::json;

use crate::support::{BUSY, HOSTS, Service, hosts, pause, until};

/// A server that keeps nothing but a count of its requests. A GET gives a feed of 20 entries.
pub struct Sink {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl Sink {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let answer = async move |uri: axum::http::Uri, body: Bytes| {
            counter.fetch_add(1, Ordering::Relaxed);
            let entries = if body.is_empty() { 0..20 } else { 0..0 };
            hosts(entries.map(|entry| (format!("{uri}/{entry}"), 1)))
        };
        let router = (axum::Router::new().fallback(answer))
            .layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, requests }
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }

    /// The configuration of `count` sources of one type that poll this server.
    pub fn sources(&self, count: usize, every: &str) -> String {
        let source = |number| {
            format!(
                "[[source]]\nname = 'feed{number}'\nkind = 'http'\ntype = 'Entry'\nmode = 'stream'
                 url = '{}{number}'\nsplit = '/hosts/Host'\nkey = '@name'\nevery = '{every}'\n",
                self.url
            )
        };
        (0..count).map(source).collect()
    }
}

/// In user and kernel mode, from Linux's `/proc`, which counts hundredths of a second.
fn processor_time(service: &Service) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", service.pid())).unwrap();
    let ticks = stat.split(' ').skip(13).take(2);
    Duration::from_millis(ticks.map(|count| 10 * count.parse::<u64>().unwrap()).sum())
}

/// Five events each go to 9,999 webhooks, as one report for each.
pub async fn reports() {
    const WEBHOOKS: usize = 9999;
    const EVENTS: usize = 5;

    let (service, sink) = (Service::start(HOSTS).await, Sink::start().await);
    let channels = service
        .add_webhooks(&service.token, &sink.url, WEBHOOKS)
        .await;
    let subscription = json!({"name": "n", "xpath": BUSY, "channels": channels});
    service.call("POST", "/subscriptions", subscription).await;
    let before = processor_time(&service);
    for event in 1..=EVENTS {
        service.push(hosts([(event, 9)])).await;
        let is_sent = async || (sink.requests() >= event * WEBHOOKS).then_some(());
        until("every webhook has its report", is_sent).await;
    }
    let each = (processor_time(&service) - before) / (EVENTS * WEBHOOKS) as u32;
    println!("reports: {each:.0?} of processor time each, to {WEBHOOKS} webhooks");
}

/// The same rate of polls, from few sources of one type and from many.
pub async fn sources() {
    for (count, every) in [(10, "100ms"), (1000, "10s")] {
        let sink = Sink::start().await;
        let service = Service::start(&sink.sources(count, every)).await;
        pause(5000).await;
        let before = (processor_time(&service), sink.requests());
        pause(20_000).await;
        let polls = sink.requests() - before.1;
        let each = (processor_time(&service) - before.0) / polls as u32;
        println!(
            "sources: {count} of one type: {polls} polls in 20 s, {each:.1?} of processor time each"
        );
    }
}
