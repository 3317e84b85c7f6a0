//! Signing in, the pages of one's own account, and the admins' page of users.

mod form;
mod password;
mod profile;
mod registration;
mod sign_in;
mod tokens;
mod users;

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .merge(password::routes())
        .merge(profile::routes())
        .merge(registration::routes())
        .merge(sign_in::routes())
        .merge(tokens::routes())
        .merge(users::routes())
}
