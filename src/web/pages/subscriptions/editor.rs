//! The page on which a subscription is made or changed, and saving it.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::conditions::{Catalogue, Conditions};
use super::draft::{Draft, Pairs};
use super::options::{ESCALATIONS, RECOVERIES};

use super::wishes::{Question, questions};
use crate::explain::builder::form::{edit, from_xpath, to_xpath};
use crate::explain::builder::{Analyzer, Group, shortened};
use crate::model::Id;
use crate::model::wording::grouped;
use crate::qoi::{self, format_value};
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::subscriptions::{self, Subscription};
use crate::services::things::{self, EventType, Explorer};
use crate::services::{Page, ServiceError, quality, teams};
use crate::web::pages::insight::badge::tone;
use crate::web::pages::{PageId, Rendered, Shell, Visitor, mutes, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};
use crate::xpath::XPath;

const LONGEST_SUGGESTED_NAME: usize = 120;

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
struct Editor {
    shell: Shell,
    /// Of the subscription that is changed.
    id: Option<String>,
    draft: Draft,
    types: Vec<EventType>,
    /// Each with its ID, and its team's if it has one.
    channels: Vec<(String, String, Channel)>,
    /// IDs and names.
    teams: Vec<(String, String)>,
    /// The paths of the type's fields.
    watchable: Vec<String>,
    questions: Vec<Question>,
    standing: Option<Standing>,
    conditions: Conditions,
    catalogue: Catalogue,
    objection: Option<Objection>,
}

/// How a saved subscription's expectations stand.
struct Standing {
    states: Vec<qoi::Satisfaction>,
    share: Option<f64>,
}

/// Why a draft was not saved.
enum Objection {
    Refused(String),
    /// It may be saved anyway.
    Doubts(Vec<String>),
}

impl Editor {
    /// Whether the draft's type has no source now.
    fn has_other_type(&self) -> bool {
        self.draft
            .event_type()
            .is_some_and(|name| self.types.iter().all(|known| known.name != name))
    }
}

fn offers(choices: &[(&str, &str)], value: &str) -> bool {
    choices.iter().any(|choice| choice.0 == value)
}

async fn show(
    app: &App,
    explorer: &Explorer<'_>,
    visitor: Visitor,
    id: Option<Id>,
    draft: Draft,
    objection: Option<Objection>,
) -> Rendered {
    let fields = explorer.fields(draft.event_type()).await?;
    let channels = channels::list(&app.services, &visitor.user, Page::ALL).await?;
    let teams = teams::list(&app.services, &visitor.user).await?;
    let assessment = match id {
        Some(id) => quality::assessment(&app.services, &visitor.user, id).await?,
        None => None,
    };
    let standing = assessment.map(|assessment| Standing {
        states: assessment
            .expectations
            .iter()
            .map(|feedback| feedback.state)
            .collect(),
        share: assessment.satisfied_share,
    });
    let status = if objection.is_some() {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    };
    let mut response = render(&Editor {
        shell: visitor.shell,
        id: id.map(|id| app.show_id(id)),
        channels: channels
            .into_iter()
            .map(|channel| {
                (
                    app.show_id(channel.id),
                    app.show_team(&visitor.user, channel.owner)
                        .unwrap_or_default(),
                    channel,
                )
            })
            .collect(),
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
        questions: questions(&app.services.settings.qoi),
        standing: standing.filter(|standing| !standing.states.is_empty()),
        conditions: Conditions::new(&draft, &fields, &app.services.language),
        catalogue: Catalogue::new(&fields, explorer.things(draft.event_type())),
        types: explorer.types.clone(),
        draft,
        objection,
    })?;
    *response.status_mut() = status;
    Ok(response)
}

/// Takes a `type`, and a `field` and a `value` for each condition to start with.
pub(super) async fn new(
    State(app): Shared,
    visitor: Visitor,
    Query(asked): Query<Pairs>,
) -> Rendered {
    let all = |wanted: &'static str| {
        asked
            .iter()
            .filter(move |(name, _)| name == wanted)
            .map(|(_, value)| value.clone())
    };
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    let channels = channels::defaults(&app.services, &visitor.user)
        .await?
        .remove(&None)
        .unwrap_or_default();
    let mut draft = Draft::of(
        Subscription::new("", "", channels),
        app.services.id_prefix(),
        &app.services.language,
    );
    let first_type = || {
        explorer
            .types
            .iter()
            .rev()
            .max_by_key(|known| known.things)
            .map(|known| known.name.clone())
    };
    draft.event_type = all("type").next().or_else(first_type).unwrap_or_default();
    let values: Pairs = all("field")
        .zip(all("value"))
        .take(crate::explain::builder::MAX_DEPTH)
        .collect();
    let form = match values.is_empty() {
        true => Group::default(),
        false => edit::with_values(&values, &*explorer.fields(draft.event_type()).await?),
    };
    (draft.xpath, draft.form) = (to_xpath(&form), Some(form));
    show(&app, &explorer, visitor, None, draft, None).await
}

async fn saved_draft(app: &App, visitor: &Visitor, id: Id) -> Result<Draft, Problem> {
    let settings = subscriptions::get(&app.services, &visitor.user, id)
        .await?
        .settings;
    Ok(Draft::of(
        settings,
        app.services.id_prefix(),
        &app.services.language,
    ))
}

pub(super) async fn edit(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let mut draft = saved_draft(&app, &visitor, id).await?;
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    // A name that only repeats the conditions goes on following them.
    let xpath = draft.compile(&app.services.language).ok();
    if draft.name == suggested_name(&explorer, &draft, xpath.as_ref()).await? {
        draft.name.clear();
    }
    show(&app, &explorer, visitor, Some(id), draft, None).await
}

pub(super) async fn duplicate(
    State(app): Shared,
    visitor: Visitor,
    PageId(id): PageId,
) -> Rendered {
    let mut draft = saved_draft(&app, &visitor, id).await?;
    draft.name = format!("{} (copy)", shortened(&draft.name, 190));
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    show(&app, &explorer, visitor, None, draft, None).await
}

pub(super) async fn add(
    State(app): Shared,
    visitor: Visitor,
    Form(pairs): Form<Pairs>,
) -> Rendered {
    save(&app, visitor, None, Draft::read(pairs)?).await
}

pub(super) async fn change(
    State(app): Shared,
    visitor: Visitor,
    PageId(id): PageId,
    Form(pairs): Form<Pairs>,
) -> Rendered {
    subscriptions::get(&app.services, &visitor.user, id).await?;
    save(&app, visitor, Some(id), Draft::read(pairs)?).await
}

/// Takes the conditions over into the form for a mute.
pub(super) async fn mute(
    State(app): Shared,
    visitor: Visitor,
    Form(pairs): Form<Pairs>,
) -> Rendered {
    let draft = Draft::read(pairs)?;
    if let Err(cause) = complete(&app, &draft) {
        let explorer = Explorer::new(&app.services, &visitor.user).await?;
        return show(
            &app,
            &explorer,
            visitor,
            None,
            draft,
            Some(Objection::Refused(cause)),
        )
        .await;
    }
    let xpath = match draft.event_type() {
        Some(event_type) => format!(
            "{} and ({})",
            to_xpath(&Group::of_envelope(&[("Type", event_type)])),
            draft.xpath.trim()
        ),
        None => draft.xpath.clone(),
    };

    mutes::show(
        &app,
        visitor,
        mutes::Draft::of(xpath, draft.options.team),
        None,
    )
    .await
}

async fn save(app: &App, visitor: Visitor, id: Option<Id>, draft: Draft) -> Rendered {
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    match store(app, &explorer, &visitor, id, &draft).await? {
        Ok(name) => redirect("/subscriptions", &format!("Saved: {name}")),
        Err(objection) => show(app, &explorer, visitor, id, draft, Some(objection)).await,
    }
}

/// Gives the name that it was saved under.
async fn store(
    app: &App,
    explorer: &Explorer<'_>,
    visitor: &Visitor,
    id: Option<Id>,
    draft: &Draft,
) -> Result<Result<String, Objection>, Problem> {
    let (mut settings, xpath) = match complete(app, draft) {
        Ok(both) => both,
        Err(cause) => return Ok(Err(Objection::Refused(cause))),
    };
    if draft.action != "insist" {
        let doubts = doubts(explorer, draft, &xpath).await?;
        if !doubts.is_empty() {
            return Ok(Err(Objection::Doubts(doubts)));
        }
    }
    if settings.name.trim().is_empty() {
        settings.name = suggested_name(explorer, draft, Some(&xpath)).await?;
    }
    let name = settings.name.trim().to_owned();
    let stored = match id {
        None => subscriptions::add(&app.services, &visitor.user, vec![settings])
            .await
            .map(drop),
        Some(id) => {
            let replace = |stored: &mut Subscription| {
                *stored = Subscription {
                    paused: stored.paused,
                    ..settings
                };
                Ok(())
            };
            subscriptions::edit(&app.services, &visitor.user, id, replace)
                .await
                .map(drop)
        }
    };
    match stored {
        Ok(()) => Ok(Ok(name)),
        Err(ServiceError::Invalid(cause) | ServiceError::Forbidden(cause)) => {
            Ok(Err(Objection::Refused(cause)))
        }
        Err(other) => Err(other.into()),
    }
}

fn complete(app: &App, draft: &Draft) -> Result<(Subscription, XPath), String> {
    if let Some(problem) = draft.unfinished().into_iter().next() {
        return Err(problem);
    }
    if !draft.choices.is_empty() {
        return Err(
            "A field has just been changed. Check its condition, and save again.".to_owned(),
        );
    }
    let xpath = draft
        .compile(&app.services.language)
        .map_err(|fault| fault.to_string())?;
    Ok((draft.subscription(&app.services)?, xpath))
}

/// Why it might never tell anything. That nothing matches now is no reason: all may be well.
async fn doubts(
    explorer: &Explorer<'_>,
    draft: &Draft,
    xpath: &XPath,
) -> Result<Vec<String>, Problem> {
    let mut doubts = Vec::new();
    let preview = things::preview(explorer, xpath, draft.event_type(), None).await?;
    if preview.over_budget {
        doubts.push(
            "It takes more steps than allowed (limits.steps), so it would be paused.".to_owned(),
        );
    } else if preview.things == 0 {
        doubts.push(
            "There are no things of this type yet, so the conditions could not be tried."
                .to_owned(),
        );
    } else if preview.next.is_some() && preview.matching == 0 {
        let fields = explorer.fields(draft.event_type()).await?;
        doubts.extend(Analyzer::new(xpath.clone()).doubts(&fields));
    } else {
        doubts.extend(preview.diagnosis.doubts());
    }
    if draft.channels.is_empty() {
        doubts.push(
            "No channel is chosen, so its incidents would only show on these pages.".to_owned(),
        );
    }
    Ok(doubts)
}

pub(super) async fn suggested_name(
    explorer: &Explorer<'_>,
    draft: &Draft,
    xpath: Option<&XPath>,
) -> Result<String, Problem> {
    let fields = explorer.fields(draft.event_type()).await?;
    let form = xpath.and_then(|xpath| from_xpath(xpath.expr(), &fields));
    let words = form.map_or_else(|| draft.xpath.trim().to_owned(), |form| form.words());
    let name = match (draft.event_type(), words.is_empty()) {
        (Some(event_type), true) => format!("Every {event_type}"),
        (Some(event_type), false) if words.starts_with(&format!("{event_type} › ")) => words,
        (Some(event_type), false) => format!("{event_type}: {words}"),
        (None, true) => "Everything".to_owned(),
        (None, false) => words,
    };
    Ok(shortened(&name, LONGEST_SUGGESTED_NAME))
}
