//! The hidden inputs of every form: adding them to a page, and taking them out of a request.

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::model::{Id, random_bytes};
use crate::services::audit;
use crate::web::AppState;
use crate::web::pages::cookies::{SESSION_COOKIE, read_cookie};
use crate::web::pages::response::is_html;

/// The new `_version` for a form that htmx has sent, since that form is not rendered again.
const VERSION_HEADER: &str = "pathbell-version";

/// What a form was sent with. It is an extension of the request, and of its response.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::web::pages) struct Stamp {
    pub key: Option<u128>,
    pub version: Option<Id>,
}

impl Stamp {
    /// Splits a URL-encoded body into its stamp and the other fields.
    pub(super) fn take_from(body: &[u8]) -> (Self, Vec<u8>) {
        let (mut stamp, mut others) = (Self::default(), Vec::new());
        for field in body.split(|byte| *byte == b'&') {
            let text = str::from_utf8(field).unwrap_or_default();
            match text.split_once('=') {
                Some(("_key", key)) => stamp.key = u128::from_str_radix(key, 16).ok(),
                Some(("_version", id)) => stamp.version = Some(Id(id.parse().unwrap_or(0))),
                _ => others.push(field),
            }
        }
        (stamp, others.join(&b'&'))
    }
}

pub(in crate::web::pages) async fn add_stamps(
    State(app): AppState,
    request: Request,
    next: Next,
) -> Response {
    let has_session = read_cookie(request.headers(), SESSION_COOKIE).is_some();
    let needs_version = has_session && !request.uri().path().starts_with("/static/");
    let newest = async || match needs_version {
        // Without the database, the oldest version is the safe one.
        true => audit::page_version(&app.services).await.unwrap_or_default(),
        false => Id::default(),
    };
    // Read before the page's data, so that a change in between counts as newer than the page.
    let version_of_get = match *request.method() == Method::GET {
        true => Some(newest().await),
        false => None,
    };
    let response = next.run(request).await;
    if !is_html(&response) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let Ok(html) = to_bytes(body, usize::MAX).await else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let sent = head.extensions.get::<Stamp>().copied().unwrap_or_default();
    let html = String::from_utf8_lossy(&html).into_owned();
    if sent.key.is_none() && !html.contains("<form") {
        return Response::from_parts(head, Body::from(html));
    }
    // A refused form keeps its version. One refused as outdated gets the newest, so that it can be
    // sent again on purpose.
    let keeps_version = !head.status.is_success() && head.status != StatusCode::PRECONDITION_FAILED;
    let version_of_refused = sent.version.filter(|_| keeps_version);
    let version = match version_of_get.or(version_of_refused) {
        Some(version) => version,
        None => newest().await,
    };
    let mut html = with_stamps(&html, version);
    if let Some(key) = sent.key {
        let body = format!(r#"<body data-sent-key="{key:032x}" data-version="{version}""#);
        html = html.replacen("<body", &body, 1);
        head.headers.insert(VERSION_HEADER, version.0.into());
    }
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, Body::from(html))
}

/// Templates escape each `<` and `"` in users' text, so `<form ` can only begin a tag.
fn with_stamps(html: &str, version: Id) -> String {
    let mut pieces = html.split_inclusive("<form ");
    let mut stamped = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let mut is_quoted = false;
        let end = piece.bytes().position(|byte| {
            is_quoted ^= byte == b'"';
            byte == b'>' && !is_quoted
        });
        let (attributes, content) = piece.split_at(end.map_or(0, |at| at + 1));
        stamped += attributes;
        if attributes.contains(r#"method="post""#) {
            stamped += &format!(
                r#"<input type="hidden" name="_key" value="{}"><input type="hidden" name="_version" value="{version}">"#,
                hex::encode(random_bytes::<16>())
            );
        }
        stamped += content;
    }
    stamped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_forms_that_post_get_a_stamp() {
        let html = r#"<form action="/a"><p>method="post"</form><form hx-select="a > b" method="post">é</form>"#;
        let stamped = with_stamps(html, Id(7));
        let (start, end) = html.split_once('é').unwrap();
        assert!(stamped.starts_with(&format!(r#"{start}<input type="hidden" name="_key""#)));
        assert!(stamped.ends_with(&format!(r#"name="_version" value="7">é{end}"#)));
        assert_ne!(stamped, with_stamps(html, Id(7)));
    }

    #[test]
    fn a_handler_gets_the_fields_without_the_stamp() {
        let (stamp, others) = Stamp::take_from(b"_key=ff&_version=12&a=_key%3D1&api_key=2");
        assert_eq!((stamp.key, stamp.version), (Some(255), Some(Id(12))));
        assert_eq!(others, b"a=_key%3D1&api_key=2");
    }
}
