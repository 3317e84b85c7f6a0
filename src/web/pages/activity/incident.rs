//! An incident's page.

use askama::Template;
use axum::extract::State;

use super::acknowledge::EXPIRIES;
use super::timeline::{Dossier, Step};
use super::unseen_types;
use super::wording::{Label, Labelled, Tone, label, lasted};
use crate::delivery::telling_values;
use crate::engine::{Language, Latest, Phase, health};
use crate::explain::builder::{Group, Outline, outline};
use crate::model::Time;
use crate::store::Subscription;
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
            values: telling_values(language, subscription, event, at),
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

    dossier: Dossier,
    steps: Vec<Step>,
    opening: Option<Exhibit>,
    present: Option<Exhibit>,
    /// No healthy source reports things of its type.
    is_unseen: bool,
}

impl IncidentPage {
    /// The expression that matches this thing alone.
    fn thing_xpath(&self) -> String {
        let incident = &self.dossier.incident;
        Group::of_envelope(&[("Type", &incident.event_type), ("Key", &incident.key)]).xpath()
    }
}

pub(super) async fn close(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    app.services.close_incident(&visitor.user, id).await?;
    redirect(
        &format!("/incidents/{}", app.show_id(id)),
        "The incident is closed.",
    )
}

pub(super) async fn page(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let dossier = app.dossier(visitor.user.id, id).await?;
    let (incident, now) = (&dossier.incident, Time::now());
    let mut db = app.store.read().await?;
    let opening = match incident.event {
        Some(event) => db.event_copy(event).await?,
        None => None,
    };
    // Who was an admin once may still have incidents of sources.
    let may_see = visitor.user.admin || incident.event_type != health::EVENT_TYPE;
    let present = db
        .present_event(&incident.event_type, &incident.key)
        .await?;
    let present = present.filter(|_| may_see).map(|xml| Event {
        event_type: incident.event_type.clone(),
        key: incident.key.clone(),
        xml,
    });
    let is_unseen = unseen_types(&mut db).await?.contains(&incident.event_type);
    drop(db);
    let exhibit = |event: Option<Event>, at| {
        let (language, settings) = (&app.services.language, &dossier.subscription.settings);
        tokio::task::block_in_place(|| Exhibit::new(language, settings, &event?, at))
    };
    render(&IncidentPage {
        shell: visitor.shell,

        steps: dossier.timeline(now),
        opening: exhibit(opening, dossier.opened_at.unwrap_or(now)),
        present: exhibit(present, now),
        is_unseen,
        dossier,
    })
}
