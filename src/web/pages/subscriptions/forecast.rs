//! The editor's panel that shows what a type's sources offer, and whether the expectations can be met.

use askama::Template;
use axum::Form;
use axum::extract::State;

use super::draft::{Draft, Pairs};
use crate::qoi::{self, CapabilityProfile, Forecast, format_value};
use crate::services::quality;
use crate::web::Shared;
use crate::web::pages::insight::badge::tone;
use crate::web::pages::{Rendered, Visitor, render};
use crate::web::problem::Problem;

#[derive(Template)]
#[template(path = "subscriptions/forecast.html")]
struct Panel {
    event_type: Option<String>,
    offers: Vec<CapabilityProfile>,
    forecast: Option<Result<Forecast, String>>,
}

pub(super) async fn fragment(
    State(app): Shared,
    visitor: Visitor,
    Form(pairs): Form<Pairs>,
) -> Rendered {
    let draft = Draft::read(pairs)?;
    let event_type = draft.event_type().map(str::to_owned);
    let team = app.services.id_prefix().read(&draft.options.team);
    let forecast = match (draft.expectations(&app.services.settings.qoi), &event_type) {
        (Err(cause), _) => Some(Err(cause)),
        (Ok(expectations), Some(event_type)) if !expectations.is_empty() => {
            let forecast =
                quality::dry_run(&app.services, &visitor.user, team, event_type, expectations)
                    .await;
            Some(forecast.map_err(|error| Problem::from(error).detail))
        }
        _ => None,
    };
    let offers = match &event_type {
        Some(name) => quality::profiles(&app.services, &visitor.user, name)
            .await
            .unwrap_or_default(),
        None => Vec::new(),
    };
    render(&Panel {
        event_type,
        offers,
        forecast,
    })
}
