//! Each node's way to the expectation controller, which runs on one node as a singleton job.
//!
//! A node sends the controller what it observes, asks it what pages and the API show, and follows
//! the polling periods and the advice that the controller stores.

mod client;
pub(super) mod requests;

pub(crate) use client::Quality;
pub(super) use client::{CHECK_INTERVAL, RegisteredPublisher};
pub(super) use requests::ViewThings;
pub(crate) use requests::{Assessment, QualityObservation};
