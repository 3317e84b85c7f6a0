//! Pathbell's XPath filter: many subscriptions, matched against each XML event in one pass.

mod model;

mod xml;

mod xpath;

mod filter;

mod explain;

mod plot;

mod net;

mod engine;

mod qoi;

mod dias;

mod sources;

mod store;

mod delivery;

mod cluster;

mod runtime;

mod services;

mod federation;

mod web;

mod cli;

#[doc(hidden)]
pub use cli::run as run_command_line;
pub use filter::api::*;
