//! The editor's panel that shows what the form's expression matches.

use std::collections::BTreeSet;

use askama::Template;
use axum::Form;
use axum::extract::State;

use super::form::{ExpressionError, FormPairs, SubscriptionForm};
use super::naming::suggested_name;
use super::questions::{QuestionNote, about_conditions, ambiguity};
use crate::engine::GONE_TYPE;
use crate::explain::builder::form::from_xpath;
use crate::explain::builder::{Fields, Group, Join, Part, Test, recovery};
use crate::model::Mode;
use crate::model::wording::grouped;
use crate::services::things::{self, Explorer, MatchPreview};
use crate::web::AppState;
use crate::web::pages::{PageResult, Viewer, render};
use crate::xpath::Moment;

/// How much of an expression is quoted on each side of an error.
const ERROR_CONTEXT_CHARS: usize = 30;
const KEY_FIELD: &str = "/Event/@Key";
const GONE_TYPE_FIELD: &str = "/Event/Gone/@Type";

#[derive(Template)]
#[template(path = "subscriptions/preview.html")]
struct PreviewFragment {
    form: SubscriptionForm,
    /// The name that the subscription gets if the user enters none.
    name: String,
    outcome: Result<MatchPreview, ExpressionError>,
    is_stream: bool,
    /// The earlier events that the expression reads.
    moments: BTreeSet<Moment>,
    ambiguity: Option<String>,
    /// The page's script moves each into its condition's row.
    questions: Vec<QuestionNote>,
    /// "below" or "above": the healthy side of the threshold, if there is exactly one.
    healthy_side: Option<&'static str>,
    /// For a subscription to changes: the form for one that tells of the things' disappearance.
    gone_form: Option<String>,
}

impl PreviewFragment {
    fn is_about_gone(&self) -> bool {
        self.form.event_type() == Some(GONE_TYPE)
    }

    /// The text before an error, the character at it, and the text after.
    fn error_context(&self) -> Option<[String; 3]> {
        let Err(ExpressionError::Syntax(error)) = &self.outcome else {
            return None;
        };
        let at = error.position().saturating_sub(1);
        let piece = |from: usize, to: usize| {
            self.form
                .xpath
                .chars()
                .chain([' '])
                .take(to)
                .skip(from)
                .collect()
        };
        Some([
            piece(at.saturating_sub(ERROR_CONTEXT_CHARS), at),
            piece(at, at + 1),
            piece(at + 1, at + ERROR_CONTEXT_CHARS),
        ])
    }
}

pub(super) async fn fragment(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    let explorer = Explorer::new(&app.services, &viewer.user)
        .await?
        .only_from(&form.sources);
    let language = &app.services.language;
    let fields = explorer.fields(form.event_type()).await?;
    let xpath = form.compile(language);
    let tree = xpath
        .as_ref()
        .ok()
        .and_then(|xpath| from_xpath(xpath.expr(), &Fields::default()));
    let (moments, ambiguity) = match &xpath {
        Ok(xpath) => (xpath.moments(), ambiguity(xpath, &fields)),
        Err(_) => Default::default(),
    };
    let outcome = match xpath {
        Ok(xpath) => {
            Ok(
                things::preview(&explorer, &xpath, form.event_type(), form.after.as_deref())
                    .await?,
            )
        }
        Err(error) => Err(error),
    };
    let is_stream = explorer
        .selected(form.event_type())
        .any(|known| known.mode == Mode::Stream);
    let misses_gone = moments.contains(&Moment::Previous) && !is_stream;
    render(&PreviewFragment {
        gone_form: (form.event_type().filter(|_| misses_gone))
            .map(|name| gone_form(name, tree.as_ref())),
        name: suggested_name(&form, &fields, language),
        questions: about_conditions(&form, &fields, language),
        form,
        outcome,
        is_stream,
        moments,
        ambiguity,
        healthy_side: tree.and_then(|tree| recovery::healthy_side(&tree)),
    })
}

/// The URL of a new subscription to the disappearance of a type's things, or of the one thing that
/// the conditions name.
fn gone_form(event_type: &str, conditions: Option<&Group>) -> String {
    let required = conditions.filter(|group| group.join == Join::All && group.element.is_none());
    let mut parts = required.into_iter().flat_map(|group| &group.parts);
    let key = parts.find_map(|part| match part {
        Part::Condition(one)
            if one.field == KEY_FIELD && one.test == Test::Is && !one.ignores_case =>
        {
            Some(one.value(0))
        }
        _ => None,
    });
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs([
        ("type", GONE_TYPE),
        ("field", GONE_TYPE_FIELD),
        ("value", event_type),
    ]);
    if let Some(key) = key {
        query.extend_pairs([("field", KEY_FIELD), ("value", key)]);
    }
    format!("/subscriptions/new?{}", query.finish())
}
