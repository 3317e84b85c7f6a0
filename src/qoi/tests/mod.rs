//! Timelines in virtual time, against a [`service::SimulatedService`] whose sources may ignore
//! actions.

mod balancing;
mod coverage;
mod input;
mod lifecycle;
mod mechanisms;
mod restart;
mod service;
mod watchdogs;
