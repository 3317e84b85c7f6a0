//! Acknowledging one incident, several, or whole groups.

use axum::Form;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{Html, IntoResponse};

use super::wording::counted;
use crate::model::{Id, Span, Time};
use crate::notify::Phase;
use crate::store::User;
use crate::store::history::Selection;
use crate::web::pages::{Rendered, Visitor, redirect};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

/// Keeps each transaction short, as events wait behind it.
const MOST_AT_ONCE: usize = 1000;

/// The values and words of the field `lasts`.
pub(super) const EXPIRIES: [(&str, &str); 6] = [
    ("", "Until it is over"),
    ("1h", "For 1 hour"),
    ("4h", "For 4 hours"),
    ("1d", "For 1 day"),
    ("3d", "For 3 days"),
    ("7d", "For 1 week"),
];

/// When an acknowledgement that lasts so long ends.
pub(super) fn expiry(lasts: &str) -> Result<Option<Time>, Problem> {
    let span = (!lasts.is_empty()).then(|| lasts.parse::<Span>());
    Ok(span
        .transpose()
        .map_err(Problem::invalid)?
        .map(|span| Time::now() + span))
}

impl App {
    /// Returns how many were open. Of a group it leaves alone those that are acknowledged already.
    pub(in crate::web) async fn acknowledge_selection(
        &self,
        user: &User,
        selection: Selection,
        comment: &str,
        until: Option<Time>,
    ) -> Result<usize, Problem> {
        if selection.incidents.len().max(selection.groups.len()) > MOST_AT_ONCE {
            return Err(Problem::invalid(format!(
                "name at most {MOST_AT_ONCE} at once"
            )));
        }
        let owner = user.id;
        for (subscription, _) in &selection.groups {
            let found = self
                .store
                .read()
                .await?
                .subscription(owner, *subscription)
                .await?;
            found.ok_or_else(|| Problem::not_found("subscription"))?;
        }
        let acknowledge = async |ids: Vec<Id>| {
            let done = self
                .accounts
                .acknowledge(owner, &ids, &user.email, comment, until)
                .await?;
            let open = done
                .iter()
                .filter(|listed| listed.incident.state.phase == Phase::Open);
            Ok::<_, Problem>(open.count())
        };
        let mut count = acknowledge(selection.incidents).await?;
        for (subscription, mut newest) in selection.groups {
            loop {
                let mut db = self.store.read().await?;
                let ids = db
                    .unacknowledged_incidents(owner, subscription, newest, MOST_AT_ONCE as i64)
                    .await?;
                drop(db);
                let Some(oldest) = ids.last() else { break };
                newest = Id(oldest.0 - 1);
                count += acknowledge(ids).await?;
            }
        }
        Ok(count)
    }
}

pub(super) async fn submit(
    State(app): Shared,
    visitor: Visitor,
    headers: HeaderMap,
    Form(fields): Form<Vec<(String, String)>>,
) -> Rendered {
    let id = |text: &str| {
        text.parse()
            .map(Id)
            .map_err(|_| Problem::not_found("incident"))
    };
    let (mut selection, mut comment, mut until) = (Selection::default(), "", None);
    let mut back = "/".to_owned();
    for (name, value) in &fields {
        match name.as_str() {
            "incident" => selection.incidents.push(id(value)?),
            // The newest that the page knew of, so that none is acknowledged unseen.
            "group" => {
                let (subscription, newest) = value.split_once('-').unwrap_or_default();
                selection.groups.push((id(subscription)?, id(newest)?));
            }
            "comment" => comment = value,
            "lasts" => until = expiry(value)?,
            "back" => back = format!("/incidents/{}", id(value)?),
            _ => {}
        }
    }
    if selection.incidents.is_empty() && selection.groups.is_empty() {
        return Err(Problem::invalid("select the incidents to acknowledge").into());
    }
    let said = match app
        .acknowledge_selection(&visitor.user, selection, comment, until)
        .await?
    {
        0 => "Nothing was left to acknowledge.".to_owned(),
        count => format!("Acknowledged {}.", counted(count, "incident")),
    };
    match headers.contains_key("hx-request") {
        true => Ok(([("hx-trigger", "refresh")], Html(said)).into_response()),
        false => redirect(&back, &said),
    }
}
