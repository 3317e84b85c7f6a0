//! The page that creates or edits a subscription.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::conditions::{Conditions, FieldList};
use super::form::{FormPairs, SubscriptionForm};
use super::incident_panel::IncidentPanel;
use super::options::{ESCALATIONS, RECOVERIES};

use super::expectations::{BoundInput, bound_inputs};
use crate::explain::builder::form::{edit, from_xpath, to_xpath};
use crate::explain::builder::{Analyzer, Group, shortened};
use crate::model::Id;
use crate::model::wording::grouped;
use crate::qoi::format_value;
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::quality::{self, Assessment};
use crate::services::rules_file;
use crate::services::subscriptions::{self, Subscription};
use crate::services::things::{self, EventType, Explorer};
use crate::services::{Page, ServiceError, teams};
use crate::web::pages::insight::badge::badge_class;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, mutes, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};
use crate::xpath::XPath;

const MAX_SUGGESTED_NAME: usize = 120;

const HOLDS: &[(&str, &str)] = &[
    ("0s", "at once"),
    ("1m", "after 1 minute"),
    ("5m", "after 5 minutes"),
    ("15m", "after 15 minutes"),
    ("1h", "after 1 hour"),
];
const REPEATS: &[(&str, &str)] = &[
    ("never", "never"),
    ("15m", "every 15 minutes"),
    ("1h", "every hour"),
    ("4h", "every 4 hours"),
    ("1d", "every day"),
    ("7d", "every week"),
];
const FREQUENCIES: &[(&str, &str)] = &[
    ("", "as my profile says"),
    ("0s", "without a pause"),
    ("5m", "every 5 minutes"),
    ("1h", "every hour"),
    ("1d", "every day"),
    ("daily 08:00", "as a digest at 08:00"),
    ("daily 17:00", "as a digest at 17:00"),
];

#[derive(Template)]
#[template(path = "subscriptions/editor.html")]
struct SubscriptionEditor {
    context: PageContext,
    /// `None` for a new subscription.
    id: Option<String>,
    form: SubscriptionForm,
    types: Vec<EventType>,
    /// Each channel with its public ID and its team's, which is empty for a personal channel.
    channels: Vec<(String, String, Channel)>,
    /// IDs and names.
    teams: Vec<(String, String)>,
    /// The paths of the type's fields, as suggestions for `watch`.
    watchable: Vec<String>,
    bound_inputs: Vec<BoundInput>,
    /// The state of a saved subscription's expectations.
    assessment: Option<Assessment>,
    conditions: Conditions,
    field_list: FieldList,
    incident_panel: IncidentPanel,
    failure: Option<SaveFailure>,
}

/// Why the form was not saved.
enum SaveFailure {
    Invalid(String),
    /// The user can confirm, and save in spite of these.
    Warnings(Vec<String>),
}

impl SubscriptionEditor {
    /// The form's sources that don't exist, or no longer.
    fn unknown_sources(&self) -> Vec<&String> {
        let exists = |name: &String| self.types.iter().any(|one| one.source_names.contains(name));
        let named = self.form.sources.iter();
        named.filter(|name| !exists(name)).collect()
    }

    /// Whether no source has the form's type.
    fn has_other_type(&self) -> bool {
        self.form
            .event_type()
            .is_some_and(|name| self.types.iter().all(|known| known.name != name))
    }
}

fn has_choice(choices: &[(&str, &str)], value: &str) -> bool {
    choices.iter().any(|choice| choice.0 == value)
}

async fn show(
    app: &App,
    explorer: &Explorer<'_>,
    mut viewer: Viewer,
    id: Option<Id>,
    form: SubscriptionForm,
    failure: Option<SaveFailure>,
) -> PageResult {
    let fields = explorer.fields(form.event_type()).await?;
    let channels = channels::list(&app.services, &viewer.user, Page::ALL).await?;
    let teams = teams::list(&app.services, &viewer.user).await?;
    let assessment = match id {
        Some(id) => quality::assessment(&app.services, &viewer.user, id).await?,
        None => None,
    };
    let status = match failure {
        Some(_) => StatusCode::UNPROCESSABLE_ENTITY,
        None => StatusCode::OK,
    };
    let with_ids = |channel: Channel| {
        let team = app.show_team(&viewer.user, channel.owner);
        (app.show_id(channel.id), team.unwrap_or_default(), channel)
    };
    viewer.context.managing_files =
        rules_file::managing_files(&app.services, id.as_slice()).await?;
    let mut response = render(&SubscriptionEditor {
        context: viewer.context,
        id: id.map(|id| app.show_id(id)),
        channels: channels.into_iter().map(with_ids).collect(),
        teams: teams
            .into_iter()
            .map(|team| (app.show_id(team.id), team.name))
            .collect(),
        watchable: fields
            .all()
            .iter()
            .filter(|field| !field.samples().is_empty())
            .map(|field| field.path.clone())
            .collect(),
        bound_inputs: bound_inputs(&app.services.settings.qoi),
        assessment: assessment.filter(|assessment| !assessment.expectations.is_empty()),
        conditions: Conditions::new(&form, &fields, &app.services.language),
        field_list: FieldList::new(&fields, explorer.things(form.event_type())),
        incident_panel: IncidentPanel::new(app, explorer, &viewer.user, &form, id).await?,
        types: explorer.types.clone(),
        form,
        failure,
    })?;
    *response.status_mut() = status;
    Ok(response)
}

/// Shows a new form. The query can preset `type`, and conditions as pairs of `field` and `value`.
pub(super) async fn new(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<FormPairs>,
) -> PageResult {
    let all = |wanted: &'static str| {
        query
            .iter()
            .filter(move |(name, _)| name == wanted)
            .map(|(_, value)| value.clone())
    };
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let channels = channels::defaults(&app.services, &viewer.user)
        .await?
        .remove(&None)
        .unwrap_or_default();
    let mut form = SubscriptionForm::of(Subscription::new("", "", channels), &app.services);
    let largest = explorer.types.iter().rev().max_by_key(|known| known.things);
    let first_type = || largest.map(|known| known.name.clone());
    form.event_type = all("type").next().or_else(first_type).unwrap_or_default();
    let values: FormPairs = all("field")
        .zip(all("value"))
        .take(crate::explain::builder::MAX_DEPTH)
        .collect();
    let tree = match values.is_empty() {
        true => Group::default(),
        false => edit::with_values(&values, &*explorer.fields(form.event_type()).await?),
    };
    (form.xpath, form.tree) = (to_xpath(&tree), Some(tree));
    show(&app, &explorer, viewer, None, form, None).await
}

async fn saved_form(app: &App, viewer: &Viewer, id: Id) -> Result<SubscriptionForm, Problem> {
    let record = subscriptions::get(&app.services, &viewer.user, id).await?;
    Ok(SubscriptionForm::of(record.settings, &app.services))
}

pub(super) async fn edit(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let mut form = saved_form(&app, &viewer, id).await?;
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    // Clear a generated name, so that it is generated again from the edited conditions.
    let xpath = form.compile(&app.services.language).ok();
    if form.name == suggested_name(&explorer, &form, xpath.as_ref()).await? {
        form.name.clear();
    }
    show(&app, &explorer, viewer, Some(id), form, None).await
}

pub(super) async fn duplicate(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
) -> PageResult {
    let mut form = saved_form(&app, &viewer, id).await?;
    form.name = format!("{} (copy)", shortened(&form.name, 190));
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    show(&app, &explorer, viewer, None, form, None).await
}

pub(super) async fn add(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    save(&app, viewer, None, SubscriptionForm::read(pairs)?).await
}

pub(super) async fn change(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    subscriptions::get(&app.services, &viewer.user, id).await?;
    save(&app, viewer, Some(id), SubscriptionForm::read(pairs)?).await
}

/// Opens the form for a new mute, with the editor's conditions.
pub(super) async fn mute(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    if let Err(cause) = validate(&app, &form) {
        let explorer = Explorer::new(&app.services, &viewer.user).await?;
        let failure = Some(SaveFailure::Invalid(cause));
        return show(&app, &explorer, viewer, None, form, failure).await;
    }
    let xpath = match form.event_type() {
        Some(event_type) => format!(
            "{} and ({})",
            to_xpath(&Group::of_envelope(&[("Type", event_type)])),
            form.xpath.trim()
        ),
        None => form.xpath.clone(),
    };

    let mute = mutes::MuteForm::of(xpath, form.options.team);
    mutes::show(&app, viewer, mute, None).await
}

async fn save(app: &App, viewer: Viewer, id: Option<Id>, form: SubscriptionForm) -> PageResult {
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    match store(app, &explorer, &viewer, id, &form).await? {
        Ok(name) => redirect("/subscriptions", &format!("Saved: {name}")),
        Err(failure) => show(app, &explorer, viewer, id, form, Some(failure)).await,
    }
}

/// Validates and saves the form. Returns the subscription's name.
async fn store(
    app: &App,
    explorer: &Explorer<'_>,
    viewer: &Viewer,
    id: Option<Id>,
    form: &SubscriptionForm,
) -> Result<Result<String, SaveFailure>, Problem> {
    let (mut settings, xpath) = match validate(app, form) {
        Ok(both) => both,
        Err(cause) => return Ok(Err(SaveFailure::Invalid(cause))),
    };
    if form.action != "insist" {
        let warnings = find_warnings(explorer, form, &xpath).await?;
        if !warnings.is_empty() {
            return Ok(Err(SaveFailure::Warnings(warnings)));
        }
    }
    if settings.name.trim().is_empty() {
        settings.name = suggested_name(explorer, form, Some(&xpath)).await?;
    }
    let name = settings.name.trim().to_owned();
    let stored = match id {
        None => subscriptions::add(&app.services, &viewer.user, vec![settings])
            .await
            .map(drop),
        Some(id) => {
            let replace = |stored: &mut Subscription| {
                *stored = Subscription {
                    paused: stored.paused,
                    ..settings.clone()
                };
                Ok(())
            };
            subscriptions::edit(&app.services, &viewer.user, id, replace)
                .await
                .map(drop)
        }
    };
    match stored {
        Ok(()) => Ok(Ok(name)),
        Err(ServiceError::Invalid(cause) | ServiceError::Forbidden(cause)) => {
            Ok(Err(SaveFailure::Invalid(cause)))
        }
        Err(other) => Err(other.into()),
    }
}

fn validate(app: &App, form: &SubscriptionForm) -> Result<(Subscription, XPath), String> {
    if let Some(problem) = form.unfinished().into_iter().next() {
        return Err(problem);
    }
    if !form.choices.is_empty() {
        return Err(
            "A field has just been changed. Check its condition, and save again.".to_owned(),
        );
    }
    let xpath = form
        .compile(&app.services.language)
        .map_err(|error| error.to_string())?;
    Ok((form.subscription(&app.services)?, xpath))
}

/// Reasons why the subscription might never notify. Having no match now is not one, since every
/// thing may be healthy.
async fn find_warnings(
    explorer: &Explorer<'_>,
    form: &SubscriptionForm,
    xpath: &XPath,
) -> Result<Vec<String>, Problem> {
    let mut warnings = Vec::new();
    let preview = things::preview(explorer, xpath, form.event_type(), None).await?;
    if preview.over_budget {
        warnings.push(
            "It takes more steps than allowed (limits.steps), so it would be paused.".to_owned(),
        );
    } else if preview.things == 0 {
        warnings.push(
            "There are no things of this type yet, so the conditions could not be tried."
                .to_owned(),
        );
    } else if preview.next.is_some() && preview.matching == 0 {
        let fields = explorer.fields(form.event_type()).await?;
        warnings.extend(Analyzer::new(xpath.clone()).doubts(&fields));
    } else {
        warnings.extend(preview.diagnosis.doubts());
    }
    warnings.extend(ambiguity(explorer, form, xpath).await?);
    if form.channels.is_empty()
        && form
            .incidents
            .levels
            .iter()
            .all(|level| level.channels.is_empty())
    {
        warnings.push(
            "No channel is chosen, so its incidents would only show on these pages.".to_owned(),
        );
    }
    Ok(warnings)
}

/// Why a condition on a change would compare the wrong values, if one would.
pub(super) async fn ambiguity(
    explorer: &Explorer<'_>,
    form: &SubscriptionForm,
    xpath: &XPath,
) -> Result<Option<String>, Problem> {
    let fields = explorer.fields(form.event_type()).await?;
    let tree = from_xpath(xpath.expr(), &fields);
    Ok(tree.and_then(|tree| edit::ambiguous_change(&tree, &fields)))
}

pub(super) async fn suggested_name(
    explorer: &Explorer<'_>,
    form: &SubscriptionForm,
    xpath: Option<&XPath>,
) -> Result<String, Problem> {
    let fields = explorer.fields(form.event_type()).await?;
    let tree = xpath.and_then(|xpath| from_xpath(xpath.expr(), &fields));
    let words = tree.map_or_else(|| form.xpath.trim().to_owned(), |tree| tree.words());
    let name = match (form.event_type(), words.is_empty()) {
        (Some(event_type), true) => format!("Every {event_type}"),
        (Some(event_type), false) if words.starts_with(&format!("{event_type} › ")) => words,
        (Some(event_type), false) => format!("{event_type}: {words}"),
        (None, true) => "Everything".to_owned(),
        (None, false) => words,
    };
    Ok(shortened(&name, MAX_SUGGESTED_NAME))
}
