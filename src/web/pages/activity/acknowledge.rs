//! Acknowledging one incident, several, or whole groups.

use axum::Form;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{Html, IntoResponse};

use crate::model::wording::counted;
use crate::model::{Span, Time};
use crate::services::incidents::{self, Selection};
use crate::web::AppState;
use crate::web::pages::{PageResult, Viewer, is_from_htmx, redirect};
use crate::web::problem::Problem;

/// The values and labels of the form field `lasts`.
pub(super) const EXPIRIES: [(&str, &str); 6] = [
    ("", "Until it is over"),
    ("1h", "For 1 hour"),
    ("4h", "For 4 hours"),
    ("1d", "For 1 day"),
    ("3d", "For 3 days"),
    ("7d", "For 1 week"),
];

/// Converts the form field `lasts` to the time at which the acknowledgement expires.
pub(super) fn expiry(lasts: &str) -> Result<Option<Time>, Problem> {
    let span = (!lasts.is_empty()).then(|| lasts.parse::<Span>());
    Ok(span
        .transpose()
        .map_err(Problem::invalid)?
        .map(|span| Time::now() + span))
}

pub(super) async fn submit(
    State(app): AppState,
    viewer: Viewer,
    headers: HeaderMap,
    Form(fields): Form<Vec<(String, String)>>,
) -> PageResult {
    let id = |text: &str| app.read_id(text, "incident");
    let (mut selection, mut comment, mut until) = (Selection::default(), "", None);
    let mut back = "/".to_owned();
    for (name, value) in &fields {
        match name.as_str() {
            "incident" => selection.incidents.push(id(value)?),
            // A group comes with the newest incident that the page showed, so that later ones are
            // not acknowledged unseen.
            "group" => {
                let (subscription, newest) = value.split_once('.').unwrap_or_default();
                selection.groups.push((id(subscription)?, id(newest)?));
            }
            "comment" => comment = value,
            "lasts" => until = expiry(value)?,
            "back" => back = format!("/incidents/{}", app.show_id(id(value)?)),
            _ => {}
        }
    }
    if selection.incidents.is_empty() && selection.groups.is_empty() {
        return Err(Problem::invalid("select the incidents to acknowledge").into());
    }
    let message = match incidents::acknowledge_selection(
        &app.services,
        &viewer.user,
        selection,
        comment,
        until,
    )
    .await?
    {
        0 => "Nothing was left to acknowledge.".to_owned(),
        count => format!("Acknowledged {}.", counted(count, "incident")),
    };
    match is_from_htmx(&headers) {
        true => Ok(([("hx-trigger", "refresh")], Html(message)).into_response()),
        false => redirect(&back, &message),
    }
}
