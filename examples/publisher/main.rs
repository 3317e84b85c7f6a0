//! A publisher that pushes only as often as subscribers need.
//!
//! ```toml
//! [[source]]
//! name = "probes"
//! kind = "push"
//! type = "Probe"
//! key = "@Name"
//! ```
//!
//! `cargo run --example publisher -- http://127.0.0.1:8080 "$(pathbell token add --source probes)"`

mod probe;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, token] = &arguments[..] else {
        anyhow::bail!("usage: publisher URL TOKEN");
    };
    #[allow(deprecated, reason = "ring builds anywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    probe::publish(&reqwest::Client::new(), url, token).await
}
