//! The editor's panel with the fields that a template can insert, and the message for a real thing.

use askama::Template;
use axum::Form;
use axum::extract::State;

use super::form::{FormPairs, SubscriptionForm};
use super::naming::suggested_name;
use crate::explain::builder::FieldKind;
use crate::services::things::{self, Explorer, MessagePreview};
use crate::web::AppState;
use crate::web::pages::{PageResult, Viewer, inline_error, render};

const VARIABLES: [(&str, &str); 4] = [
    ("The thing's key", "$key"),
    ("What happened", "$kind"),
    ("Severity", "$severity"),
    ("The incident's page", "$url"),
];

#[derive(Template)]
#[template(path = "subscriptions/message_preview.html")]
struct MessageFragment {
    /// Each field's label and its expression.
    fields: Vec<(String, String)>,
    outcome: Result<Option<MessagePreview>, String>,
}

/// The mail's body, for a script to show. The page's content security policy forbids `style`
/// attributes, so the script applies them.
fn embeddable(html: &str) -> String {
    let body = html
        .split_once("<body")
        .and_then(|(_, rest)| rest.split_once('>'));
    let body = body.map_or("", |(_, body)| body);
    body.replace(" style=\"", " data-style=\"")
        .replace(" href=\"", " data-href=\"")
}

pub(super) async fn fragment(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let mut form = SubscriptionForm::read(pairs)?;
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let known = explorer.fields(form.event_type()).await?;
    form.resolve_watch(&known);
    let mut with_values = known.all();
    with_values.retain(|field| field.kind() != FieldKind::Element && is_in_payload(&field.path));
    let fields =
        (with_values.into_iter()).map(|field| (known.label("", field), field.path.clone()));
    let variables = VARIABLES.map(|(label, name)| (label.to_owned(), name.to_owned()));
    let outcome = match form.subscription(&app.services) {
        Ok(mut subscription) => {
            if subscription.name.trim().is_empty() {
                subscription.name = suggested_name(&form, &known, &app.services.language);
            }
            let zone = viewer.context.time_zone;
            inline_error(things::message_preview(&explorer, &subscription, zone).await)?
        }
        Err(cause) => Err(cause),
    };
    render(&MessageFragment {
        fields: variables.into_iter().chain(fields).collect(),
        outcome,
    })
}

/// The envelope's key and type are variables already.
fn is_in_payload(path: &str) -> bool {
    !["/Event/@Key", "/Event/@Type"].contains(&path)
}
