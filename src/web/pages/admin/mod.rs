//! The admin pages for sources. No source can be named `-`, so that path segment is free for other
//! routes.

mod editor;
mod form;
mod health;
mod paths;
mod preview;

use axum::routing::{get, post};

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/admin/sources", get(health::list))
        .route("/admin/sources/-/new", get(editor::new).post(editor::add))
        .route("/admin/sources/-/rows/{sort}", get(editor::blank_row))
        .route("/admin/sources/-/try", post(preview::run))
        .route("/admin/sources/{name}", get(health::show))
        .route(
            "/admin/sources/{name}/edit",
            get(editor::edit).post(editor::change),
        )
        .route("/admin/sources/{name}/delete", post(editor::delete))
        .route("/admin/sources/{name}/poll", post(health::poll))
        .route("/admin/sources/{name}/tokens", post(health::add_token))
        .route(
            "/admin/sources/{name}/tokens/{id}/revoke",
            post(health::revoke_token),
        )
}
