//! An incident's page.

use askama::Template;
use axum::extract::State;

use super::acknowledge::EXPIRIES;
use super::timeline::{Step, timeline};
use super::wording::{Label, Labelled, Tone, label, lasted};
use crate::delivery::matched_values;
use crate::engine::{Language, Latest, Phase};
use crate::explain::builder::form::to_xpath;
use crate::explain::builder::{Group, Outline, outline};
use crate::model::Time;
use crate::services::incident_history::{self, IncidentHistory};
use crate::services::subscriptions::Subscription;
use crate::services::{dashboard, incidents};
use crate::web::Shared;
use crate::web::pages::{PageId, Rendered, Shell, Visitor, redirect, render};
use crate::xml::{self, Event};

/// An event, as the subscription sees it.
struct Exhibit {
    outline: Outline,
    values: Vec<(String, String)>,
    /// `None` where the subscription could not be evaluated.
    matches: Option<bool>,
}

impl Exhibit {
    fn new(
        language: &Language,
        subscription: &Subscription,
        event: &Event,
        at: Time,
    ) -> Option<Self> {
        let document = xml::read::parse(&event.xml, &language.limits).ok()?;
        let xpath = subscription.compile(language).ok();
        let environment = language.environment(at);
        Some(Self {
            outline: outline(&document, xpath.as_ref(), environment),
            values: matched_values(language, subscription, event, at),
            matches: xpath.and_then(|xpath| {
                Some(xpath.evaluate(document.root(), environment).ok()?.boolean())
            }),
        })
    }

    fn verdict(&self) -> Label {
        match self.matches {
            Some(true) => label("Matches", Tone::Bad),
            Some(false) => label("Does not match", Tone::Good),
            None => label("Undecided", Tone::Plain),
        }
    }
}

#[derive(Template)]
#[template(path = "activity/incident.html")]
struct IncidentPage {
    shell: Shell,

    history: IncidentHistory,
    steps: Vec<Step>,
    opening: Option<Exhibit>,
    present: Option<Exhibit>,
    /// No healthy source reports things of its type.
    is_unseen: bool,
}

impl IncidentPage {
    /// The expression that matches this thing alone.
    fn thing_xpath(&self) -> String {
        let incident = &self.history.incident;
        to_xpath(&Group::of_envelope(&[
            ("Type", &incident.event_type),
            ("Key", &incident.key),
        ]))
    }
}

pub(super) async fn close(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    incidents::close(&app.services, &visitor.user, id).await?;
    redirect(
        &format!("/incidents/{}", app.show_id(id)),
        "The incident is closed.",
    )
}

pub(super) async fn page(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let history = incident_history::get(&app.services, &visitor.user, id).await?;
    let (incident, now) = (&history.incident, Time::now());
    let [opening, present] =
        incident_history::events(&app.services, &visitor.user, &history).await?;
    let is_unseen = dashboard::blind_types(&app.services, &visitor.user)
        .await?
        .contains(&incident.event_type);
    let exhibit = |event: Option<Event>, at| {
        let (language, settings) = (&app.services.language, &history.subscription.settings);
        tokio::task::block_in_place(|| Exhibit::new(language, settings, &event?, at))
    };
    render(&IncidentPage {
        shell: visitor.shell,

        steps: timeline(&history, now),
        opening: exhibit(opening, history.opened_at.unwrap_or(now)),
        present: exhibit(present, now),
        is_unseen,
        history,
    })
}
