//! The pages: server-rendered HTML, which htmx keeps current.

mod account;
mod activity;
mod address;
mod admin;
mod assets;
mod cookies;
mod frame;
mod insight;
mod mutes;
mod router;
mod shell;
mod subscriptions;
mod teams;
mod things;
mod visitor;

pub(super) use activity::timeline;
use address::PageId;
pub(super) use router::router;
use shell::{PageError, Rendered, Routes, Shell, is_from_htmx, redirect, refusable, render};
use visitor::{Admin, Visitor};
