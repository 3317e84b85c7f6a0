//! The pages, over plain HTTP and in a browser.

mod accounts;
mod activity;
mod browser;
mod sources;
mod subscriptions;
