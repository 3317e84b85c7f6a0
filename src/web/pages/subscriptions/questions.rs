//! What the editor asks before it saves a subscription that may not do what was meant.

use askama::Template;

use super::conditions::{shown_tree, write_address};
use super::form::SubscriptionForm;
use super::naming::outdated_number;
use crate::engine::{GONE_TYPE, Language};
use crate::explain::builder::form::{edit, from_xpath};
use crate::explain::builder::{Analyzer, Fields, Question, questions};
use crate::model::wording::counted;
use crate::services::subscriptions::Subscription;
use crate::services::things::{self, Explorer};
use crate::web::problem::Problem;
use crate::xpath::XPath;

/// A question, with a button that puts the likely value into the condition.
#[derive(Template)]
#[template(path = "subscriptions/question.html")]
pub(super) struct QuestionNote {
    question: Question,
    /// The address in the ID of the condition's row.
    pub row: String,
}

impl QuestionNote {
    fn new(question: impl Into<Question>) -> Self {
        let question: Question = question.into();
        Self {
            row: write_address(&question.address),
            question,
        }
    }
}

/// The questions about the values in the conditions' rows.
pub(super) fn about_conditions(
    form: &SubscriptionForm,
    fields: &Fields,
    language: &Language,
) -> Vec<QuestionNote> {
    let tree = shown_tree(form, fields, language).unwrap_or_default();
    Vec::from_iter(questions(&tree, fields).into_iter().map(QuestionNote::new))
}

/// Why a condition on a change would compare the wrong values, if one would.
pub(super) fn ambiguity(xpath: &XPath, fields: &Fields) -> Option<String> {
    edit::ambiguous_change(&from_xpath(xpath.expr(), fields)?, fields)
}

/// Having no match now is no reason to ask, since every thing may be healthy. Conditions that are
/// as they were `before` an edit have been confirmed once.
pub(super) async fn before_saving(
    explorer: &Explorer<'_>,
    language: &Language,
    form: &SubscriptionForm,
    (settings, xpath): (&Subscription, &XPath),
    before: Option<&Subscription>,
) -> Result<Vec<QuestionNote>, Problem> {
    let fields = explorer.fields(form.event_type()).await?;
    let is_confirmed = before
        .is_some_and(|old| old.xpath == settings.xpath && old.event_type == settings.event_type);
    let (mut notes, mut texts) = (Vec::new(), Vec::new());
    if !is_confirmed {
        notes = about_conditions(form, &fields, language);
        texts = about_matches(explorer, form, xpath, notes.is_empty()).await?;
    }
    let outdated = before.and_then(|old| outdated_number(form, &old.xpath));
    texts.extend(
        outdated.map(|number| format!("The name says {number}, but the conditions no longer do.")),
    );
    texts.extend(about_options(settings, before, &fields, language));
    if settings.channels.is_empty() && settings.levels.iter().all(|one| one.channels.is_empty()) {
        let text = "No channel is chosen, so its incidents would only show on these pages.";
        texts.push(text.to_owned());
    }
    notes.extend(texts.into_iter().map(QuestionNote::new));
    Ok(notes)
}

/// What trying the expression on the stored things shows. `with_values` includes unlikely values.
async fn about_matches(
    explorer: &Explorer<'_>,
    form: &SubscriptionForm,
    xpath: &XPath,
    with_values: bool,
) -> Result<Vec<String>, Problem> {
    let event_type = form.event_type();
    if !form.has_conditions() {
        return Ok(vec![format!(
            "It has no condition, so you would be told of every {}: {} now, and each new one.",
            event_type.unwrap_or("thing of any type"),
            counted(explorer.things(event_type), "thing"),
        )]);
    }
    let fields = explorer.fields(event_type).await?;
    let preview = things::preview(explorer, xpath, event_type, None).await?;
    let analyzer = Analyzer::new(xpath.clone());
    let mut texts = match (preview.next.is_some(), with_values) {
        _ if preview.over_budget => {
            vec!["The XPath takes too much work for one thing, so it would be paused.".to_owned()]
        }
        // Its events are never stored.
        _ if event_type == Some(GONE_TYPE) => Vec::new(),
        _ if preview.things == 0 => vec![
            "There are no things of this type yet, so the conditions could not be tried."
                .to_owned(),
        ],
        (true, true) if preview.matching == 0 => analyzer.doubts(&fields),
        (true, _) => analyzer.unknown_paths(&fields),
        (false, true) => preview.diagnosis.doubts(),
        (false, false) => preview.diagnosis.hints,
    };
    texts.extend(ambiguity(xpath, &fields));
    Ok(texts)
}

/// Unknown names and unlikely values in the options' expressions that are new since `before`.
fn about_options(
    settings: &Subscription,
    before: Option<&Subscription>,
    fields: &Fields,
    language: &Language,
) -> Vec<String> {
    let mut texts = Vec::new();
    for (key, text) in settings.expressions() {
        let (label, reads_group) = match key {
            "watch" => ("Tell me again when this changes", true),
            "restore_when" => ("When it is over", false),
            "levels" => ("Severity", true),
            _ => continue,
        };
        let is_old = before.is_some_and(|old| old.expressions().any(|one| one == (key, text)));
        // A group's event has other fields than the things that `fields` was learned from.
        if is_old || reads_group && settings.group.is_some() {
            continue;
        }
        let Ok(xpath) = language.parse(text, &settings.namespaces, settings.strict) else {
            continue;
        };
        let tree = from_xpath(xpath.expr(), fields).unwrap_or_default();
        let mut found = Analyzer::new(xpath).unknown_paths(fields);
        found.extend(questions(&tree, fields).into_iter().map(|question| {
            let offer = (question.correction).map(|(_, likely)| format!(" Try {likely}."));
            question.text + &offer.unwrap_or_default()
        }));
        texts.extend(found.iter().map(|hint| format!("{label}: {hint}")));
    }
    texts
}
