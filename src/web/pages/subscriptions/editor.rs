//! The page that creates or edits a subscription.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::conditions::{Conditions, FieldList};
use super::expectations::{BoundInput, bound_inputs};
use super::form::{DIGEST, FormPairs, SubscriptionForm};
use super::incident_panel::IncidentPanel;
use super::naming::{name_of_copy, suggested_name};
use super::options::{ESCALATIONS, RECOVERIES, WatchChoices};
use super::questions::QuestionNote;
use crate::delivery::channel::ChannelKindExt;
use crate::explain::builder::form::{edit, to_xpath};
use crate::explain::builder::{Condition, MATCH_ALL, MAX_DEPTH, Part, Test};
use crate::model::Id;
use crate::model::wording::grouped;
use crate::qoi::format_value;
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::quality::{self, Assessment};
use crate::services::subscriptions::{self, Subscription};
use crate::services::things::{EventType, Explorer};
use crate::services::{Page, rules_file, teams};
use crate::web::pages::insight::badge::badge_class;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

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
    ("0s", "as they come"),
    ("5m", "at most every 5 minutes"),
    ("1h", "at most every hour"),
    ("1d", "at most every day"),
    (DIGEST, "as a daily digest"),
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
    /// Those that are ticked when their owner is chosen.
    default_channels: Vec<Id>,
    /// IDs and names.
    teams: Vec<(String, String)>,
    team_time_zones: Vec<(String, String)>,
    watch_choices: WatchChoices,
    /// Set if the service has paused the subscription.
    pause_reason: Option<String>,
    bound_inputs: Vec<BoundInput>,
    /// The state of a saved subscription's expectations.
    assessment: Option<Assessment>,
    conditions: Conditions,
    field_list: FieldList,
    incident_panel: IncidentPanel,
    objection: Option<Objection>,
}

/// Why the form was not saved.
pub(super) struct Objection {
    pub status: StatusCode,
    /// `None` if the user may save in spite of the questions.
    pub error: Option<String>,
    pub questions: Vec<QuestionNote>,
    /// The user chose “Mute these instead”.
    pub is_about_mute: bool,
}

impl Objection {
    /// The word that follows “Not” in the heading.
    fn participle(&self) -> &'static str {
        if self.is_about_mute { "muted" } else { "saved" }
    }
}

impl SubscriptionEditor {
    /// The form's sources that don't exist, or no longer.
    fn unknown_sources(&self) -> Vec<&String> {
        let exists = |name: &String| self.types.iter().any(|one| one.source_names.contains(name));
        let named = self.form.sources.iter();
        named.filter(|name| !exists(name)).collect()
    }

    /// Whether the user has set when or how often to be told.
    fn has_own_timing(&self) -> bool {
        let (usual, form) = (Subscription::new("", "", Vec::new()), &self.form);
        (form.hold != usual.hold.to_string() || form.repeat != usual.repeat.to_string())
            || !form.frequency.is_empty()
            || form.restored != usual.restored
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

pub(super) async fn show(
    app: &App,
    explorer: &Explorer<'_>,
    mut viewer: Viewer,
    id: Option<Id>,
    form: SubscriptionForm,
    objection: Option<Objection>,
) -> PageResult {
    let fields = explorer.fields(form.event_type()).await?;
    let channels = channels::list(&app.services, &viewer.user, Page::ALL).await?;
    let teams = teams::list(&app.services, &viewer.user).await?;
    let defaults = channels::defaults(&app.services, &viewer.user).await?;
    let (assessment, pause_reason) = match id {
        Some(id) => (
            quality::assessment(&app.services, &viewer.user, id).await?,
            (subscriptions::get(&app.services, &viewer.user, id).await?).pause_reason,
        ),
        None => (None, None),
    };
    let status = objection.as_ref().map_or(StatusCode::OK, |one| one.status);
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
        default_channels: defaults.into_values().flatten().collect(),
        team_time_zones: teams::time_zones(&app.services, &viewer.user).await?,
        teams: teams
            .into_iter()
            .map(|team| (app.show_id(team.id), team.name))
            .collect(),
        watch_choices: WatchChoices::new(&fields, form.incidents.is_grouped()),
        pause_reason,
        bound_inputs: bound_inputs(&app.services.settings.qoi),
        assessment: assessment.filter(|assessment| !assessment.expectations.is_empty()),
        conditions: Conditions::new(&form, &fields, &app.services.language),
        field_list: FieldList::new(&fields, explorer.things(form.event_type())),
        incident_panel: IncidentPanel::new(app, explorer, &viewer.user, &form, id).await?,
        types: explorer.types.clone(),
        form,
        objection,
    })?;
    *response.status_mut() = status;
    Ok(response)
}

/// Shows a new form. The query can preset `type`, and conditions as pairs of `field` and `value`.
/// With `changes`, the subscription tells of every change of the things that meet them.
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
    let values: FormPairs = all("field").zip(all("value")).take(MAX_DEPTH).collect();
    let mut tree = edit::with_values(&values, &*explorer.fields(form.event_type()).await?);
    if all("changes").next().is_some() {
        tree.parts.push(Part::Condition(Condition {
            field: MATCH_ALL.to_owned(),
            test: Test::Changes,
            ..Condition::default()
        }));
    }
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
    let fields = explorer.fields(form.event_type()).await?;
    // Clear a generated name, so that it is generated again from the edited conditions.
    if form.name == suggested_name(&form, &fields, &app.services.language) {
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
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let fields = explorer.fields(form.event_type()).await?;
    form.name = name_of_copy(&form, &fields, &app.services.language);
    show(&app, &explorer, viewer, None, form, None).await
}
