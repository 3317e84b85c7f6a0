//! The editor's panel that shows what a type's sources offer, and whether the expectations can be met.

use askama::Template;
use axum::Form;
use axum::extract::State;

use super::form::{FormPairs, SubscriptionForm};
use crate::qoi::{self, CapabilityProfile, Forecast, format_value, property_label};
use crate::services::quality;
use crate::web::AppState;
use crate::web::pages::insight::badge::badge_class;
use crate::web::pages::response::sentence;
use crate::web::pages::{PageResult, Viewer, render};
use crate::web::problem::Problem;

#[derive(Template)]
#[template(path = "subscriptions/forecast.html")]
struct ForecastPanel {
    event_type: Option<String>,
    profiles: Vec<CapabilityProfile>,
    forecast: Option<Result<Forecast, String>>,
}

pub(super) async fn fragment(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    let event_type = form.event_type().map(str::to_owned);
    let team = app.services.id_prefix().read(&form.options.team);
    let forecast = match (form.expectations(&app.services.settings.qoi), &event_type) {
        (Err(cause), _) => Some(Err(cause)),
        (Ok(expectations), Some(event_type)) if !expectations.is_empty() => {
            let forecast =
                quality::dry_run(&app.services, &viewer.user, team, event_type, expectations).await;
            Some(forecast.map_err(|error| sentence(&Problem::from(error).detail)))
        }
        _ => None,
    };
    let mut profiles = match &event_type {
        Some(name) => quality::profiles(&app.services, &viewer.user, name)
            .await
            .unwrap_or_default(),
        None => Vec::new(),
    };
    // The form has no inputs for the figures of the whole federation.
    for profile in &mut profiles {
        (profile.capabilities).retain(|one| !qoi::GLOBAL_PROPERTIES.contains(&&*one.property));
    }
    render(&ForecastPanel {
        event_type,
        profiles,
        forecast,
    })
}
