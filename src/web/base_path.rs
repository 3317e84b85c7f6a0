//! Serving under the path of `public_url`.
//!
//! Handlers and templates write their URLs from the root, as in `/incidents`. This one layer takes the
//! path off each request, and puts it on the redirects, cookies and links of each response.

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::AppState;

/// Probes and scrapers call a node directly, and need not know where a proxy has put it.
const AT_THE_ROOT_TOO: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
const URL_HEADERS: [&str; 2] = ["location", "hx-redirect"];
const URL_ATTRIBUTES: [&str; 6] = ["href", "src", "action", "formaction", "hx-get", "hx-post"];

pub(super) async fn apply(State(app): AppState, mut request: Request, next: Next) -> Response {
    let (base, path) = (app.settings.base_path(), request.uri().path());
    if base.is_empty() {
        return next.run(request).await;
    }
    match without_base(request.uri(), base) {
        Some(uri) => *request.uri_mut() = uri,
        None if AT_THE_ROOT_TOO.contains(&path) => {}
        None if path == "/" || path == base => {
            return Redirect::to(&format!("{base}/")).into_response();
        }
        None => {
            let advice = format!("Pathbell is served under {base}/, the path of its public_url\n");
            return (StatusCode::NOT_FOUND, advice).into_response();
        }
    }
    with_base(next.run(request).await, base).await
}

fn without_base(uri: &Uri, base: &str) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix(base)?;
    rest.starts_with('/').then(|| rest.parse().ok())?
}

async fn with_base(response: Response, base: &str) -> Response {
    let (mut head, body) = response.into_parts();
    for (name, value) in &mut head.headers {
        let text = value.to_str().unwrap_or_default();
        let changed = if name == header::SET_COOKIE {
            text.replacen("; Path=/", &format!("; Path={base}/"), 1)
        } else if URL_HEADERS.contains(&name.as_str()) && is_from_root(text) {
            format!("{base}{text}")
        } else {
            continue;
        };
        if let Ok(changed) = HeaderValue::try_from(changed) {
            *value = changed;
        }
    }
    let content_type = head.headers.get(header::CONTENT_TYPE);
    if !content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        return Response::from_parts(head, body);
    }
    let Ok(html) = to_bytes(body, usize::MAX).await else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    head.headers.remove(header::CONTENT_LENGTH);
    let html = links_with_base(&String::from_utf8_lossy(&html), base);
    Response::from_parts(head, Body::from(html))
}

fn is_from_root(url: &str) -> bool {
    url.starts_with('/') && !url.starts_with("//")
}

/// Templates escape each `"` in users' text, so `="` can only begin an attribute's value.
fn links_with_base(html: &str, base: &str) -> String {
    let mut changed = String::with_capacity(html.len() + html.len() / 16);
    let mut is_url = false;
    for piece in html.split_inclusive("=\"") {
        if is_url && is_from_root(piece) {
            changed += base;
        }
        changed += piece;
        let attribute = piece
            .trim_end_matches("=\"")
            .rsplit(char::is_whitespace)
            .next();
        is_url = attribute.is_some_and(|name| URL_ATTRIBUTES.contains(&name));
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urls_from_the_root_get_the_path() {
        let html = |base: &str| {
            format!(
                r##"<a href="{base}/">x</a><a href="//other/">href=&#34;/y</a><a href="#top"></a>
                <form action="{base}/mutes"
                hx-post="{base}/a?b=/c"><input value="/Event" placeholder="/*"></form>"##
            )
        };
        assert_eq!(links_with_base(&html(""), "/alerts"), html("/alerts"));
    }

    #[test]
    fn the_path_ends_at_a_slash() {
        let rest =
            |uri: &str| without_base(&uri.parse().unwrap(), "/a/b").map(|uri| uri.to_string());
        assert_eq!(rest("/a/b/things?q=1").as_deref(), Some("/things?q=1"));
        assert_eq!((rest("/a/bc/things"), rest("/things")), (None, None));
    }
}
