//! The ResourceMonitor. [`Monitorlets`] measure each capability of a source, and keep its
//! [`WindowStats`] current. [`Watchdogs`] find the subscriptions that a change affects: if the rate
//! falls from 32 to 28, a subscription that requires 30 to 35 is renegotiated, and one that
//! requires at least 20 is not.

mod completeness;
mod monitorlets;
mod stats;
mod watchdogs;

pub(crate) use completeness::ReportedThings;
pub(super) use monitorlets::Monitorlets;
pub(crate) use monitorlets::ViewMetrics;
pub(super) use stats::{Measurements, RangePosition, WindowStats};
pub(super) use watchdogs::{WatchTarget, Watchdogs};
