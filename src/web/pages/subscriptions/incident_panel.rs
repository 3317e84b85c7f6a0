//! The part of the editor that shows the [`IncidentOptions`]. Its menus follow the chosen type.

use askama::Template;
use axum::Form;
use axum::extract::State;
use strum::VariantArray;

use super::form::{FormPairs, SubscriptionForm};
use super::incident_options::{CauseRow, IncidentOptions, LevelRow, OWN_XPATH, PAST_THRESHOLD};
use crate::engine::levels::MAX_LEVELS;
use crate::explain::builder::FieldKind;
use crate::model::{Id, Severity};
use crate::services::things::Explorer;
use crate::services::users::User;
use crate::services::{Page, channels, subscriptions};
use crate::web::pages::{PageResult, Viewer, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

/// The menu of causes has this many of the newest subscriptions, and the chosen ones.
const MAX_LISTED_CAUSES: usize = 200;

#[derive(Template)]
#[template(path = "subscriptions/incident_options.html")]
pub(super) struct IncidentPanel {
    /// Each list ends in a blank row, for a further entry.
    options: IncidentOptions,
    /// The paths and labels of the fields that have values.
    fields: Vec<(String, String)>,
    channels: Vec<Choice>,
    causes: Vec<Choice>,
}

struct Choice {
    id: String,
    /// Empty for a personal one.
    team: String,
    name: String,
}

impl IncidentPanel {
    /// `edited` is the subscription that the form is for, which can't be its own cause.
    pub async fn new(
        app: &App,
        explorer: &Explorer<'_>,
        user: &User,
        form: &SubscriptionForm,
        edited: Option<Id>,
    ) -> Result<Self, Problem> {
        let (services, mut options) = (&app.services, form.incidents.clone());
        options.levels = form.incidents.filled_levels().cloned().collect();
        options.causes = form.incidents.filled_causes().cloned().collect();
        let mut causes = subscriptions::newest(services, user, Id::LAST, MAX_LISTED_CAUSES).await?;
        for row in options.causes.iter().take(MAX_LISTED_CAUSES) {
            let id = services.id_prefix().read_or_unused(&row.subscription);
            if causes.iter().all(|known| known.id != id) {
                causes.extend(subscriptions::get(services, user, id).await.ok());
            }
        }
        causes.retain(|cause| Some(cause.id) != edited);
        causes.sort_by_cached_key(|cause| cause.settings.name.to_lowercase());
        (options.levels).extend((options.levels.len() < MAX_LEVELS).then(LevelRow::default));
        options.causes.push(CauseRow::default());

        let choice = |id, owner, name| Choice {
            id: app.show_id(id),
            team: app.show_team(user, owner).unwrap_or_default(),
            name,
        };
        let channels = channels::list(services, user, Page::ALL).await?.into_iter();
        let fields = explorer.fields(form.event_type()).await?;
        let with_values = fields
            .all()
            .into_iter()
            .filter(|one| one.kind() != FieldKind::Element && one.path != "/Event/@Type");
        Ok(Self {
            options,
            fields: with_values
                .map(|one| (one.path.clone(), fields.label("", one)))
                .collect(),
            channels: channels
                .map(|one| choice(one.id, one.owner, one.name))
                .collect(),
            causes: causes
                .into_iter()
                .map(|one| choice(one.id, one.owner, one.settings.name))
                .collect(),
        })
    }

    fn is_grouped(&self) -> bool {
        self.options.is_grouped()
    }

    /// Whether a menu of fields needs an entry for this expression, which was written by hand.
    fn is_unlisted(&self, expression: &str) -> bool {
        !["", OWN_XPATH, PAST_THRESHOLD].contains(&expression)
            && self.fields.iter().all(|(path, _)| path != expression)
    }
}

pub(super) async fn fragment(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = SubscriptionForm::read(pairs)?;
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    render(&IncidentPanel::new(&app, &explorer, &viewer.user, &form, None).await?)
}
