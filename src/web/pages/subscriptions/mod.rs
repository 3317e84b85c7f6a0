//! A user's subscriptions: the list, the builder with its preview, import and export.

mod backtest;
mod conditions;
mod editor;
mod expectations;
mod forecast;
mod form;
mod incident_options;
mod incident_panel;
mod list;
mod message;
mod message_preview;
mod naming;
mod options;
mod preview;
mod questions;
mod saving;
mod transfer;

use axum::routing::{get, post};

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/subscriptions", get(list::page))
        .route("/subscriptions/rows", get(list::more_rows))
        .route("/subscriptions/new", get(editor::new).post(saving::add))
        .route("/subscriptions/conditions", post(conditions::rebuild))
        .route("/subscriptions/preview", post(preview::fragment))
        .route("/subscriptions/message", post(message_preview::fragment))
        .route("/subscriptions/forecast", post(forecast::fragment))
        .route("/subscriptions/options", post(incident_panel::fragment))
        .route("/subscriptions/backtest", post(backtest::fragment))
        .route("/subscriptions/mute", post(saving::mute))
        .route("/subscriptions/rules.toml", get(transfer::export_rules))
        .route("/subscriptions/export", get(transfer::export))
        .route(
            "/subscriptions/import",
            get(transfer::page).post(transfer::import),
        )
        .route(
            "/subscriptions/{id}",
            get(editor::edit).post(saving::change),
        )
        .route("/subscriptions/{id}/duplicate", get(editor::duplicate))
        .route("/subscriptions/{id}/pause", post(list::pause))
        .route("/subscriptions/{id}/resume", post(list::resume))
        .route("/subscriptions/{id}/delete", post(list::delete))
}
