//! Extractors for the caller, the IDs in the path, the query and the requested page.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::ApiResult;
use crate::model::{Id, IdPrefix};
use crate::services::access::{AdminRights, Bearer};
use crate::services::users::User;
use crate::services::{Page, tokens};
use crate::web::App;
use crate::web::paging::{page_to_load, truncate_page};
use crate::web::problem::Problem;

pub(in crate::web) fn bearer_secret(headers: &HeaderMap) -> Result<&str, Problem> {
    let missing = "send a token, as in Authorization: Bearer TOKEN";
    (headers.get(header::AUTHORIZATION))
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, secret)| secret.trim())
        .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, missing))
}

impl FromRequestParts<Arc<App>> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let bearer = tokens::bearer(&app.services, bearer_secret(&parts.headers)?).await?;
        bearer.ok_or_else(Problem::invalid_token)
    }
}

/// The user whose API token came with the request.
pub(super) struct Caller(pub User);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let bearer = Bearer::from_request_parts(parts, app).await?;
        let user = bearer.into_user()?;
        app.concurrency.admit(&user, parts).await;
        Ok(Self(user))
    }
}

/// A [`Caller`] who is an admin.
pub(super) struct AdminCaller(pub AdminRights);

impl FromRequestParts<Arc<App>> for AdminCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let bearer = Bearer::from_request_parts(parts, app).await?;
        Ok(Self(bearer.admin_rights()?))
    }
}

/// axum's `Path`, with a [`Problem`] as its rejection.
pub(super) struct ApiPath<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<App>> for ApiPath<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(Path::from_request_parts(parts, app).await?.0))
    }
}

/// axum's `Query`, with a [`Problem`] as its rejection.
pub(super) struct ApiQuery<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for ApiQuery<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

/// The `{id}` of a path that has no other parameter.
pub(super) struct PathId(pub Id);

impl FromRequestParts<Arc<App>> for PathId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let ApiPath::<String>(text) = ApiPath::from_request_parts(parts, app).await?;
        app.read_id(&text, "ID").map(Self)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PageQuery {
    #[param(default = 100, minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

impl PageQuery {
    pub fn limit(&self) -> Result<usize, Problem> {
        Some(self.limit.unwrap_or(100))
            .filter(|limit| (1..=1000).contains(limit))
            .ok_or_else(|| Problem::invalid("limit: must be from 1 to 1000"))
    }

    /// Pages through a short list whose items have no IDs. The cursor is an index.
    pub fn slice<T>(&self, all: impl IntoIterator<Item = T>) -> ApiResult<List<T>> {
        let start = self.after.as_deref().map_or(Ok(0), str::parse::<usize>);
        let start = start.map_err(|_| Problem::bad_cursor())?;
        let mut rest = all.into_iter().skip(start);
        let items: Vec<T> = rest.by_ref().take(self.limit()?).collect();
        let next = rest.next().map(|_| (start + items.len()).to_string());
        Ok(Json(List { items, next }))
    }
}

/// The requested page of a list that is ordered by ID.
pub(super) struct Paging {
    after: Option<Id>,
    limit: usize,
    prefix: IdPrefix,
}

impl FromRequestParts<Arc<App>> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let ApiQuery::<PageQuery>(query) = ApiQuery::from_request_parts(parts, app).await?;
        Ok(Self {
            limit: query.limit()?,
            after: app.read_cursor(query.after.as_deref())?,
            prefix: app.services.id_prefix().clone(),
        })
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct List<T> {
    pub items: Vec<T>,
    /// What to pass as `after` for the next page; null on the last.
    pub next: Option<String>,
}

impl Paging {
    /// The page to load: one row more than requested, to detect whether another page follows.
    pub fn page(&self) -> Page {
        page_to_load(self.after, self.limit)
    }

    /// Like [`list`](Self::list), but takes all rows of a short list, in ascending order of ID.
    pub fn list_from_all<R, T>(
        self,
        mut rows: Vec<R>,
        id: fn(&R) -> Id,
        show: impl FnMut(R) -> T,
    ) -> Json<List<T>> {
        rows.retain(|row| Some(id(row)) > self.after);
        self.list(rows, id, show)
    }

    /// Builds the response from the rows that were loaded for [`page`](Self::page).
    pub fn list<R, T>(
        self,
        mut rows: Vec<R>,
        id: fn(&R) -> Id,
        show: impl FnMut(R) -> T,
    ) -> Json<List<T>> {
        let next = truncate_page(&mut rows, self.limit, id).map(|id| self.prefix.show(id));
        let items = rows.into_iter().map(show).collect();
        Json(List { items, next })
    }
}
