//! The ResourceMonitor. Monitorlets keep each capability's [`Reading`] current, and [`Watchdogs`]
//! find the subscriptions for which a new reading matters.

mod completeness;
mod monitorlets;
mod reading;
mod watchdogs;

pub(crate) use completeness::Things;
pub(super) use monitorlets::Monitorlets;
pub(crate) use monitorlets::View;
pub(super) use reading::{Measurements, Reading, Side};
pub(super) use watchdogs::{Watchdogs, Watcher};
