//! Pathbell's XPath filter: many subscriptions, matched against each XML event in one pass.
//!
//! The default feature `service` adds the `pathbell` program. Turn it off to build only the filter.

// The filter's modules also have items that only the service uses. The default build finds dead code.
#![cfg_attr(not(feature = "service"), allow(dead_code, unused_imports))]

mod model;

mod xml;

mod xpath;

mod filter;

#[cfg(feature = "service")]
mod explain;

#[cfg(feature = "service")]
mod plot;

#[cfg(feature = "service")]
mod net;

#[cfg(feature = "service")]
mod engine;

#[cfg(feature = "service")]
mod qoi;

#[cfg(feature = "service")]
mod dias;

#[cfg(feature = "service")]
mod sources;

#[cfg(feature = "service")]
mod store;

#[cfg(feature = "service")]
mod delivery;

#[cfg(feature = "service")]
mod cluster;

#[cfg(feature = "service")]
mod runtime;

#[cfg(feature = "service")]
mod services;

#[cfg(feature = "service")]
mod federation;

#[cfg(feature = "service")]
mod web;

#[cfg(feature = "service")]
mod cli;

#[cfg(feature = "service")]
#[doc(hidden)]
pub use cli::run as run_command_line;
pub use filter::api::*;
