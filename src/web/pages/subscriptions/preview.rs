//! The panel that tells what the draft would match.

use askama::Template;
use axum::Form;
use axum::extract::State;

use super::draft::{Draft, Fault, Pairs};
use super::editor::suggested_name;
use crate::explain::builder::form::from_xpath;
use crate::explain::builder::{Fields, recovery};
use crate::model::Mode;
use crate::model::wording::grouped;
use crate::services::things::{self, Explorer, MatchPreview};
use crate::web::Shared;
use crate::web::pages::{Rendered, Visitor, render};

/// How much of an expression is quoted on each side of an error.
const AROUND_ERROR: usize = 30;

#[derive(Template)]
#[template(path = "subscriptions/preview.html")]
struct Panel {
    draft: Draft,
    /// For a subscription that is given none.
    name: String,
    outcome: Result<MatchPreview, Fault>,
    is_news: bool,
    /// On which side of its one threshold it recovers.
    recovers: Option<&'static str>,
}

impl Panel {
    /// The text before an error, the character at it, and the text after.
    fn place_of_error(&self) -> Option<[String; 3]> {
        let Err(Fault::Syntax(error)) = &self.outcome else {
            return None;
        };
        let at = error.position().saturating_sub(1);
        let piece = |from: usize, to: usize| {
            self.draft
                .xpath
                .chars()
                .chain([' '])
                .take(to)
                .skip(from)
                .collect()
        };
        Some([
            piece(at.saturating_sub(AROUND_ERROR), at),
            piece(at, at + 1),
            piece(at + 1, at + AROUND_ERROR),
        ])
    }
}

pub(super) async fn fragment(
    State(app): Shared,
    visitor: Visitor,
    Form(pairs): Form<Pairs>,
) -> Rendered {
    let draft = Draft::read(pairs)?;
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    let xpath = draft.compile(&app.services.language);
    let name = suggested_name(&explorer, &draft, xpath.as_ref().ok()).await?;
    let form = xpath
        .as_ref()
        .ok()
        .and_then(|xpath| from_xpath(xpath.expr(), &Fields::default()));
    let outcome = match xpath {
        Ok(xpath) => Ok(things::preview(
            &explorer,
            &xpath,
            draft.event_type(),
            draft.after.as_deref(),
        )
        .await?),
        Err(fault) => Err(fault),
    };
    let is_news = explorer
        .selected(draft.event_type())
        .any(|known| known.mode == Mode::Stream);
    render(&Panel {
        draft,
        name,
        outcome,
        is_news,
        recovers: form.and_then(|form| recovery::healthy_side(&form)),
    })
}
