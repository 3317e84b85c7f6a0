//! The pages and the JSON API.
//!
//! A handler parses the request, calls a function of [`services`](crate::services), and renders the
//! result as HTML or JSON. It makes no decision about access and never touches the database, so a
//! page and the API route for the same action behave alike.

mod api;
mod app;
mod base_path;
mod body;
mod client;
mod concurrency;
mod export;
mod metrics;
mod monitoring;
mod pages;
mod paging;
mod problem;
mod relay;
mod router;
mod server;
mod source_config;

use app::AppState;
pub(crate) use app::{App, WebSettings};
pub(crate) use relay::serve_forwarded;
use router::router;
pub(crate) use server::serve;
