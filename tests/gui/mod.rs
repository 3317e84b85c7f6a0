//! The pages, over plain HTTP and in a browser.

mod access;
mod accounts;
mod activity;
mod browser;
mod every_page;
mod forms;
mod messages;
mod options;
mod proxy;
mod server;
mod single_sign_on;
mod sources;
mod subscriptions;
