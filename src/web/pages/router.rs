//! The routes of all pages, and the layers that protect them.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::from_fn_with_state;
use tower_http::csrf::CsrfLayer;
use tower_http::set_header::SetResponseHeaderLayer;

use super::{
    PageError, Routes, account, activity, admin, assets, changes, forms, insight, middleware,
    mutes, subscriptions, teams, things,
};
use crate::web::App;
use crate::web::problem::Problem;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; frame-src 'self'; form-action 'self'; \
    frame-ancestors 'none'; base-uri 'none'";

pub(in crate::web) fn router(app: &Arc<App>) -> Routes {
    let unless_set =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    // A proxy may rewrite `Host`, and over plain HTTP browsers send only `Origin`, so trust the
    // public URL.
    let csrf = CsrfLayer::new()
        .add_trusted_origin(app.settings.origin())
        .unwrap_or_default();
    Router::new()
        .merge(account::routes())
        .merge(activity::routes())
        .merge(admin::routes())
        .merge(assets::routes())
        .merge(changes::routes())
        .merge(insight::routes())
        .merge(mutes::routes())
        .merge(subscriptions::routes())
        .merge(teams::routes())
        .merge(things::routes())
        .route_layer(from_fn_with_state(app.clone(), forms::handle_once))
        .fallback(async || PageError::from(Problem::not_found("page")))
        .layer(csrf)
        .layer(from_fn_with_state(app.clone(), middleware::finish_page))
        .layer(from_fn_with_state(app.clone(), forms::add_stamps))
        .layer(unless_set(
            header::CONTENT_SECURITY_POLICY,
            CONTENT_SECURITY_POLICY,
        ))
        .layer(unless_set(header::REFERRER_POLICY, "same-origin"))
}
