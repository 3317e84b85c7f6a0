//! Setting and reading cookies.

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::AppendHeaders;
use cookie::{Cookie, SameSite};

use crate::model::Span;

pub(super) const FLASH_COOKIE: &str = "pathbell_flash";
pub(super) const SESSION_COOKIE: &str = "pathbell_session";

type SetCookie = AppendHeaders<[(HeaderName, String); 1]>;

/// Sets a cookie. `SameSite=Lax` keeps a user signed in when they follow a link in a mail.
pub(super) fn cookie(name: &str, value: &str, lifetime: Span) -> SetCookie {
    let cookie = Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .max_age(cookie::time::Duration::milliseconds(lifetime.0))
        .build();
    AppendHeaders([(header::SET_COOKIE, cookie.encoded().to_string())])
}

/// Tells `static/drafts.js` that the form with this key has been accepted.
pub(super) fn accepted_cookie(key: u128) -> SetCookie {
    let cookie = format!("pathbell_accepted={key:032x}; SameSite=Lax; Path=/");
    AppendHeaders([(header::SET_COOKIE, cookie)])
}

pub(super) fn remove_cookie(name: &str) -> SetCookie {
    cookie(name, "", Span::ZERO)
}

pub(super) fn read_cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
    cookies
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}
