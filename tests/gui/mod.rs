//! The pages, over plain HTTP and in a browser.

mod access;
mod accounts;
mod activity;
mod browser;
mod options;
mod sources;
mod subscriptions;
