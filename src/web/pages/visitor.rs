//! Who is looking at a page.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::{PageError, Shell};

use crate::services::access::AdminRights;
use crate::services::users::User;
use crate::web::App;
use crate::web::problem::Problem;

/// A user who is signed in. Anyone else is sent to the sign-in page.
pub(super) struct Visitor {
    pub user: User,
    pub shell: Shell,
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let shell = Shell::from_request_parts(parts, app).await?;
        let user = shell.user.clone().ok_or(PageError::SignIn)?;
        Ok(Self { user, shell })
    }
}

/// A [`Visitor`] who is an admin.
pub(super) struct Admin(pub Visitor, pub AdminRights);

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let visitor = Visitor::from_request_parts(parts, app).await?;
        let rights = AdminRights::of(&visitor.user);
        let rights = rights.ok_or_else(|| Problem::forbidden("this page is for admins"))?;
        Ok(Self(visitor, rights))
    }
}
