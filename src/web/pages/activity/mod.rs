//! The pages for incidents, reports and channels.

mod acknowledge;
mod channel_form;
mod channels;
mod chart;
mod deliveries;
mod home;
mod inbox;
mod incident;
mod labels;
mod reports;
mod signed_links;
mod suppression;
mod timeline;

use axum::routing::{get, post};

pub(super) use labels::Labelled;
pub(in crate::web) use timeline::timeline;

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/", get(home::page))
        .route("/incidents/acknowledge", post(acknowledge::submit))
        .route("/incidents/{id}", get(incident::page))
        .route("/incidents/{id}/close", post(incident::close))
        .route("/reports", get(reports::list))
        .route("/reports/export", get(reports::export))
        .route("/reports/{id}", get(reports::page))
        .route("/reports/{id}/replay", post(reports::replay))
        .route("/channels", get(channels::page).post(channels::add))
        .route("/channels/{id}/rename", post(channels::rename))
        .route(
            "/channels/{id}/edit",
            get(channels::edit_page).post(channels::edit),
        )
        .route("/channels/{id}/enable", post(channels::enable))
        .route("/channels/{id}/disable", post(channels::disable))
        .route("/channels/{id}/rotate", post(channels::rotate))
        .route("/channels/{id}/delete", post(channels::delete))
        .route("/channels/{id}/test", post(channels::test))
        .route("/inbox", get(inbox::page))
        .route("/inbox/{id}", get(inbox::mail))
        .route(
            "/links/acknowledge/{channel}/{incident}/{signature}",
            get(signed_links::acknowledge_page).post(signed_links::acknowledge),
        )
        .route(
            "/links/unsubscribe/{channel}/{signature}",
            get(signed_links::unsubscribe_page).post(signed_links::unsubscribe),
        )
        .route(
            "/links/verify/{secret}",
            get(signed_links::verify_page).post(signed_links::verify),
        )
}
