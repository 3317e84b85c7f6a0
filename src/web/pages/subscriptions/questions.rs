//! What the editor asks before it saves a subscription that may not do what was meant.

use askama::Template;

use super::conditions::{shown_tree, write_address};
use super::form::SubscriptionForm;
use super::naming::outdated_number;
use crate::delivery::NoticeTemplates;
use crate::engine::levels::Level;
use crate::engine::{GONE_TYPE, Language};
use crate::explain::builder::form::{edit, from_xpath};
use crate::explain::builder::{Analyzer, Fields, MATCH_ALL, Question, levels, questions};
use crate::model::Id;
use crate::model::wording::counted;
use crate::services::recoveries::builder_form;
use crate::services::subscriptions::{self, Subscription};
use crate::services::things::{self, Explorer};
use crate::services::users::User;
use crate::services::{Services, warnings};
use crate::web::problem::Problem;
use crate::xpath::XPath;

/// How many subscriptions a new one is compared with.
const MAX_COMPARED: usize = 500;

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
    let has_same_conditions = before
        .is_some_and(|old| old.xpath == settings.xpath && old.event_type == settings.event_type);
    let (mut notes, mut texts) = (Vec::new(), Vec::new());
    if !has_same_conditions {
        notes = about_conditions(form, &fields, language);
        texts = about_matches(explorer, form, xpath, notes.is_empty()).await?;
    }
    let outdated = before.and_then(|old| outdated_number(form, &old.xpath));
    texts.extend(
        outdated.map(|number| format!("The name says {number}, but the conditions no longer do.")),
    );
    texts.extend(about_options(settings, before, &fields, language));
    texts.extend(about_levels(
        settings,
        before.filter(|_| has_same_conditions),
        language,
    ));
    if settings.channels.is_empty() && settings.levels.iter().all(|one| one.channels.is_empty()) {
        let text = "No channel is chosen, so its incidents would only show on these pages.";
        texts.push(text.to_owned());
    }
    notes.extend(texts.into_iter().map(QuestionNote::new));
    Ok(notes)
}

/// A mute may be for things that don't exist yet, so having no match is not questioned.
pub(super) async fn before_muting(
    explorer: &Explorer<'_>,
    language: &Language,
    form: &SubscriptionForm,
    xpath: XPath,
) -> Result<Vec<QuestionNote>, Problem> {
    if ["", MATCH_ALL].contains(&form.xpath.trim()) {
        let things = form.event_type().unwrap_or("thing");
        let text = format!("It has no condition, so it would mute every {things}.");
        return Ok(vec![QuestionNote::new(text)]);
    }
    let fields = explorer.fields(form.event_type()).await?;
    let mut notes = about_conditions(form, &fields, language);
    let unknown = Analyzer::new(xpath).unknown_paths(&fields);
    notes.extend(unknown.into_iter().map(QuestionNote::new));
    Ok(notes)
}

/// Asks if one of the user's newest subscriptions has the same name and conditions.
pub(super) async fn about_duplicate(
    services: &Services,
    user: &User,
    new: &Subscription,
) -> Result<Option<QuestionNote>, Problem> {
    let records = subscriptions::newest(services, user, Id::LAST, MAX_COMPARED).await?;
    let is_same = |old: &Subscription| {
        (old.name.trim(), old.xpath.trim(), &old.event_type, old.team)
            == (new.name.trim(), new.xpath.trim(), &new.event_type, new.team)
    };
    Ok(records.iter().any(|one| is_same(&one.settings)).then(|| {
        QuestionNote::new(format!(
            "“{}” exists already, with the same conditions.",
            new.name.trim()
        ))
    }))
}

/// Asks about an escalation that can't work as meant, unless it was so `before` an edit.
pub(super) async fn about_escalation(
    services: &Services,
    user: &User,
    settings: &Subscription,
    before: Option<&Subscription>,
) -> Result<Vec<QuestionNote>, Problem> {
    let mut found = warnings::of_escalations(services, user, &[settings])
        .await?
        .concat();
    let accepted = warnings::of_escalations(services, user, before.as_slice())
        .await?
        .concat();
    found.retain(|text| !accepted.contains(text));
    let question = |text| QuestionNote::new(format!("Escalation: {text}"));
    Ok(found.iter().map(question).collect())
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
    let expressions_of = |one: &Subscription| {
        let templates = NoticeTemplates::parse(language, one).ok();
        let in_templates = templates
            .iter()
            .flat_map(NoticeTemplates::event_expressions);
        Vec::from_iter(
            one.expressions()
                .chain(in_templates)
                .map(|(key, text)| (key, text.clone())),
        )
    };
    let (old, mut texts) = (before.map(expressions_of).unwrap_or_default(), Vec::new());
    for expression @ (key, text) in &expressions_of(settings) {
        let (label, reads_group) = match *key {
            "watch" => ("Tell me again when this changes", true),
            "restore_when" => ("When it is over", false),
            "levels" => ("Severity", true),
            "subject" | "text" | "link" => ("The message", true),
            _ => continue,
        };
        // A group's event has other fields than the things that `fields` was learned from.
        if old.contains(expression) || reads_group && settings.group.is_some() {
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

/// Asks about each new level that every incident would reach.
fn about_levels(
    settings: &Subscription,
    before: Option<&Subscription>,
    language: &Language,
) -> Vec<String> {
    let form = builder_form(settings, language).unwrap_or_default();
    let is_new = |level: &&Level| before.is_none_or(|old| !old.levels.contains(level));
    let question = |level: &Level| {
        let value = levels::value_of(&form, &level.xpath)?;
        levels::implies_level(&form, value).then(|| {
            format!("Severity: whatever meets the conditions is past {value}, so no incident would be below {}.", level.severity)
        })
    };
    settings
        .levels
        .iter()
        .filter(is_new)
        .filter_map(question)
        .collect()
}
