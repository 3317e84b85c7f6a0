//! The GUI: server-rendered HTML, which htmx refreshes.
//!
//! A handler extracts a `Viewer` (or only a `PageContext`, if it needs no sign-in), calls a
//! service, and ends in `render` or `redirect`. Its template is in `templates/`.

mod account;
mod activity;
mod admin;
mod assets;
mod change_text;
mod changes;
mod context;
mod cookies;
mod error_text;
mod forms;
mod frequency;
mod history;
mod hours;
mod insight;
mod middleware;
mod mutes;
mod path;
mod response;
mod router;
mod setting_labels;
mod subscriptions;
mod teams;
mod things;

pub(super) use activity::timeline;
use context::{Admin, PageContext, Viewer};
use path::{PageId, PathResult};
use response::{
    PageError, PageResult, Routes, inline_error, is_from_htmx, redirect, refused, render,
};
pub(super) use router::router;
