//! What most handlers take from a request: who calls, which ID, which page.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::Id;
use crate::services::access::{AdminRights, Bearer};
use crate::services::users::User;
use crate::services::{Page, tokens};
use crate::web::App;
use crate::web::problem::Problem;

impl FromRequestParts<Arc<App>> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let unauthorized = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
        let authorization = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let (_, secret) = authorization
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| unauthorized("send a token, as in Authorization: Bearer TOKEN"))?;
        let bearer = tokens::bearer(&app.services, secret.trim()).await?;
        bearer.ok_or_else(|| unauthorized("the token is not valid"))
    }
}

/// The user whose API token came with the request.
pub(super) struct Caller(pub User);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(
            Bearer::from_request_parts(parts, app).await?.into_user()?,
        ))
    }
}

/// A [`Caller`] who is an admin.
pub(super) struct AdminCaller(pub AdminRights);

impl FromRequestParts<Arc<App>> for AdminCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(
            Bearer::from_request_parts(parts, app)
                .await?
                .admin_rights()?,
        ))
    }
}

/// axum's `Path`, refusing with a problem.
pub(super) struct Segments<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<App>> for Segments<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(Path::from_request_parts(parts, app).await?.0))
    }
}

/// axum's `Query`, refusing with a problem.
pub(super) struct Parameters<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

/// The one `{id}` of the path.
pub(super) struct PathId(pub Id);

impl FromRequestParts<Arc<App>> for PathId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let Segments::<String>(text) = Segments::from_request_parts(parts, app).await?;
        app.read_id(&text, "ID").map(Self)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PageParameters {
    #[param(default = 100, minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

impl PageParameters {
    pub fn limit(&self) -> Result<usize, Problem> {
        Some(self.limit.unwrap_or(100))
            .filter(|limit| (1..=1000).contains(limit))
            .ok_or_else(|| Problem::invalid("limit: must be from 1 to 1000"))
    }

    /// A page of a short list whose items have no IDs. Its cursor is a position.
    pub fn portion<T>(&self, all: impl IntoIterator<Item = T>) -> Result<List<T>, Problem> {
        let start = self.after.as_deref().map_or(Ok(0), str::parse::<usize>);
        let start = start.map_err(|_| Problem::bad_cursor())?;
        let mut rest = all.into_iter().skip(start);
        let items: Vec<T> = rest.by_ref().take(self.limit()?).collect();
        let next = rest.next().map(|_| (start + items.len()).to_string());
        Ok(List { items, next })
    }
}

/// The page of a list that the request asks for.
#[derive(Clone, Copy)]
pub(super) struct Paging(Page);

impl FromRequestParts<Arc<App>> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let Parameters::<PageParameters>(asked) =
            Parameters::from_request_parts(parts, app).await?;
        Ok(Self(Page {
            limit: asked.limit()? as i64,
            after: app.read_cursor(asked.after.as_deref())?,
        }))
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct List<T> {
    pub items: Vec<T>,
    /// What to pass as `after` for the next page; null on the last.
    pub next: Option<String>,
}

impl Paging {
    /// Asks for one row more than is shown, to learn whether a page follows.
    pub fn page(self) -> Page {
        Page {
            limit: self.0.limit + 1,
            ..self.0
        }
    }

    /// As [`list`](Self::list), from all rows of a short list, in the order of their IDs.
    pub fn list_among<R, T>(
        self,
        app: &App,
        mut rows: Vec<R>,
        id: fn(&R) -> Id,
        show: impl FnMut(R) -> T,
    ) -> List<T> {
        rows.retain(|row| Some(id(row)) > self.0.after);
        self.list(app, rows, id, show)
    }

    /// `rows` are those of [`page`](Self::page).
    pub fn list<R, T>(
        self,
        app: &App,
        mut rows: Vec<R>,
        id: fn(&R) -> Id,
        show: impl FnMut(R) -> T,
    ) -> List<T> {
        let has_more = rows.len() as i64 > self.0.limit;
        rows.truncate(self.0.limit as usize);
        let next = rows
            .last()
            .filter(|_| has_more)
            .map(|last| app.show_id(id(last)));
        List {
            items: rows.into_iter().map(show).collect(),
            next,
        }
    }
}
