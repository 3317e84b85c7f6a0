//! Signing in, and the pages of one's own account.

use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use super::visitor::{SESSION_COOKIE, cookie};
use super::{Rendered, Routes};
use crate::store::Purpose;
use crate::web::Shared;
use crate::web::problem::Problem;

pub(super) fn routes() -> Routes {
    Routes::new().route("/sign-in/{secret}", get(sign_in_by_link))
}

async fn sign_in_by_link(State(app): Shared, Path(secret): Path<String>) -> Rendered {
    let user = app.accounts.authenticate(Purpose::SignIn, &secret).await?;
    let user = user.ok_or_else(|| Problem::not_found("link, or it has expired"))?;
    let (_, session) = app
        .accounts
        .issue_token(Purpose::Session, Some(user.id), "")
        .await?;
    let cookie = cookie(SESSION_COOKIE, session).to_string();
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}
