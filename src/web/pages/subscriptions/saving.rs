//! Saving the editor's form, or showing it again with what stands in the way.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Form};

use super::editor::{Objection, show};
use super::form::{FormPairs, SubscriptionForm};
use super::list::SubscriptionsQuery;
use super::naming::suggested_name;
use super::questions::{self, QuestionNote};
use crate::explain::builder::form::to_xpath;
use crate::explain::builder::{Group, MATCH_ALL};
use crate::model::{Id, Span};
use crate::services::subscriptions::{self, Subscription, SubscriptionRecord};
use crate::services::things::Explorer;
use crate::web::pages::forms::NothingSaved;
use crate::web::pages::response::sentence;
use crate::web::pages::{PageId, PageResult, Viewer, redirect};
use crate::web::problem::Problem;
use crate::web::{App, AppState};
use crate::xpath::{Moment, XPath};

/// The errors that the user can mend in the form, or overrule by saving again.
const SHOWN_IN_FORM: [StatusCode; 3] = [
    StatusCode::UNPROCESSABLE_ENTITY,
    StatusCode::FORBIDDEN,
    StatusCode::PRECONDITION_FAILED,
];

pub(super) async fn add(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    save(&app, viewer, None, form, "/subscriptions").await
}

pub(super) async fn change(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Query(query): Query<SubscriptionsQuery>,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let saved = subscriptions::get(&app.services, &viewer.user, id).await?;
    let mut form = SubscriptionForm::read(pairs)?;
    form.paused = form.paused.or(saved.settings.paused.then_some(true));
    save(&app, viewer, Some(saved), form, &query.list_path()).await
}

/// Opens the form for a new mute, with the editor's conditions.
pub(super) async fn mute(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let objection = match validate(&app, &form) {
        Err(cause) => Some(refusal(Problem::invalid(cause))),
        Ok(_) if form.action == "confirm" => None,
        Ok((_, xpath)) => {
            let questions =
                questions::before_muting(&explorer, &app.services.language, &form, xpath).await?;
            (!questions.is_empty()).then(|| with_questions(questions))
        }
    };
    if let Some(mut objection) = objection {
        objection.is_about_mute = true;
        return show(&app, &explorer, viewer, None, form, Some(objection)).await;
    }
    let of_type = |event_type| to_xpath(&Group::of_envelope(&[("Type", event_type)]));
    let xpath = match (form.event_type().map(of_type), form.xpath.trim()) {
        (Some(of_type), "" | MATCH_ALL) => of_type,
        (Some(of_type), conditions) => format!("{of_type} and ({conditions})"),
        (None, conditions) => conditions.to_owned(),
    };
    // Drafts are kept by URL, so each mute's form needs its own.
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("xpath", &xpath), ("team", &form.options.team)])
        .append_pair("from", "builder")
        .finish();
    let response = redirect(&format!("/mutes?{query}"), "")?;
    Ok((Extension(NothingSaved), response).into_response())
}

/// The action `show` saves nothing: the page's script restores a draft with it.
async fn save(
    app: &App,
    viewer: Viewer,
    saved: Option<SubscriptionRecord>,
    mut form: SubscriptionForm,
    list_path: &str,
) -> PageResult {
    let id = saved.as_ref().map(|record| record.id);
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let fields = explorer.fields(form.event_type()).await?;
    form.resolve_watch(&fields);
    if form.action == "show" {
        return show(app, &explorer, viewer, id, form, None).await;
    }
    let language = &app.services.language;
    let objection = match validate(app, &form) {
        Err(cause) => Objection {
            questions: questions::about_conditions(&form, &fields, language),
            ..refusal(Problem::invalid(cause))
        },
        Ok((mut settings, xpath)) => {
            let before = saved.as_ref().map(|record| &record.settings);
            if settings.name.trim().is_empty() {
                settings.name = suggested_name(&form, &fields, language);
            }
            let mut questions = Vec::new();
            if form.action != "confirm" {
                let checked = (&settings, &xpath);
                questions =
                    questions::before_saving(&explorer, language, &form, checked, before).await?;
                let (services, user) = (&app.services, &viewer.user);
                questions
                    .extend(questions::about_escalation(services, user, &settings, before).await?);
                if id.is_none() {
                    questions.extend(questions::about_duplicate(services, user, &settings).await?);
                }
            }
            if questions.is_empty() {
                let state = if settings.paused { ", and paused" } else { "" };
                let flash = format!("Saved{state}: {}", settings.name.trim());
                match store(app, &viewer, id, settings).await {
                    Ok(()) => return redirect(list_path, &flash),
                    Err(problem) if SHOWN_IN_FORM.contains(&problem.status) => refusal(problem),
                    Err(problem) => return Err(problem.into()),
                }
            } else {
                with_questions(questions)
            }
        }
    };
    show(app, &explorer, viewer, id, form, Some(objection)).await
}

fn refusal(problem: Problem) -> Objection {
    Objection {
        status: problem.status,
        error: Some(sentence(&problem.detail)),
        questions: Vec::new(),
        is_about_mute: false,
    }
}

fn with_questions(questions: Vec<QuestionNote>) -> Objection {
    Objection {
        status: StatusCode::UNPROCESSABLE_ENTITY,
        error: None,
        questions,
        is_about_mute: false,
    }
}

async fn store(
    app: &App,
    viewer: &Viewer,
    id: Option<Id>,
    settings: Subscription,
) -> Result<(), Problem> {
    let (services, user) = (&app.services, &viewer.user);
    if let Some(id) = id {
        let replace = |stored: &mut Subscription| {
            stored.clone_from(&settings);
            Ok(())
        };
        subscriptions::edit(services, user, id, replace).await?;
    } else {
        subscriptions::add(services, user, vec![settings]).await?;
    }
    Ok(())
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
    let language = &app.services.language;
    let xpath = form.compile(language).map_err(|error| error.to_string())?;
    let settings = form.subscription(&app.services)?;
    let needs_state = settings.hold > Span::ZERO || settings.group.is_some();
    if needs_state && xpath.moments().contains(&Moment::Previous) {
        return Err(
            "A change is over at once, so it can't be told after a wait or counted in a group. Choose “at once” and “each thing”."
                .to_owned(),
        );
    }
    if let Some(watch) = &settings.watch
        && let Err(error) = language.parse(watch, &settings.namespaces, settings.strict)
    {
        return Err(format!(
            "Tell me again when this changes: “{watch}” is not one of the fields in the list. For several, choose “Anything”. As XPath, it has an error ({error})."
        ));
    }
    Ok((settings, xpath))
}
