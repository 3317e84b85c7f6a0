//! The middleware for pages: renders errors as HTML, clears the flash message and marks cookies
//! `Secure`.

use askama::Template;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use tower_http::csrf::ProtectionError;

use super::PageContext;
use super::cookies::{FLASH_COOKIE, read_cookie, remove_cookie};
use super::response::{is_from_htmx, is_html, redirect, referring_page, sentence, url_encode};
use crate::web::{App, AppState};

const MAX_DETAIL_BYTES: usize = 64 << 10;

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    context: PageContext,
    title: &'static str,
    detail: String,
    /// The page of the form that has failed.
    back: Option<String>,
}

pub(super) async fn finish_page(State(app): AppState, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let headers = request.headers().clone();
    let mut response = next.run(request).await;
    let status = response.status();
    let is_error = status.is_client_error() || status.is_server_error();
    let is_plain = content_type(&response).is_none_or(|kind| kind.starts_with("text/plain"));
    if is_error && is_plain {
        let form_page = referring_page(&app, &headers).filter(|_| method == Method::POST);
        response = match status {
            StatusCode::UNAUTHORIZED => send_to_sign_in(&method, &uri, &headers, form_page),
            _ => error_page(&app, &uri, &headers, form_page, response).await,
        };
    }
    if method == Method::POST
        && let Some(page) = referring_page(&app, &headers)
    {
        keep_search(response.headers_mut(), &page);
    }
    if is_html(&response) && read_cookie(&headers, FLASH_COOKIE).is_some() {
        // This page has shown the flash message, or the message is out of date.
        response = (remove_cookie(FLASH_COOKIE), response).into_response();
    }
    if app.settings.public_url.starts_with("https:") {
        secure_cookies(response.headers_mut());
    }
    response
}

/// Makes a redirect to a list keep the search, if the form was sent from that list.
fn keep_search(response: &mut HeaderMap, form_page: &str) {
    let Some((list, query)) = form_page.split_once('?') else {
        return;
    };
    if query.split('&').any(|pair| pair.starts_with("q="))
        && let Some(location) = response.get_mut(header::LOCATION)
        && *location == list
        && let Ok(with_search) = HeaderValue::from_str(form_page)
    {
        *location = with_search;
    }
}

fn content_type(response: &Response) -> Option<&str> {
    response.headers().get(header::CONTENT_TYPE)?.to_str().ok()
}

fn send_to_sign_in(
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    form_page: Option<String>,
) -> Response {
    if is_from_htmx(headers) {
        // Make htmx reload the whole page, so that signing in returns to the page and not to a
        // fragment.
        return (StatusCode::UNAUTHORIZED, [("hx-refresh", "true")]).into_response();
    }
    if let Some(page) = form_page {
        let flash =
            "Your sign-in has ended, so nothing was done. Sign in, and send the form again.";
        return redirect(&format!("/sign-in?next={}", url_encode(&page)), flash).into_response();
    }
    let target = uri.path_and_query().map_or("/", |target| target.as_str());
    if method != Method::GET || target == "/" {
        return Redirect::to("/sign-in").into_response();
    }
    Redirect::to(&format!("/sign-in?next={}", url_encode(target))).into_response()
}

/// Renders a plain-text error, from a handler or from axum, as a page.
async fn error_page(
    app: &App,
    uri: &Uri,
    headers: &HeaderMap,
    form_page: Option<String>,
    error: Response,
) -> Response {
    let (mut parts, body) = error.into_parts();
    let text = to_bytes(body, MAX_DETAIL_BYTES).await.unwrap_or_default();
    let detail = match String::from_utf8_lossy(&text) {
        _ if parts.extensions.get::<ProtectionError>().is_some() => {
            "the form was sent from another site, so nothing was done".into()
        }
        text if text.is_empty() => "there is no page to show at this address".into(),
        text if parts.status == StatusCode::NOT_FOUND && form_page.is_some() => {
            format!("{text}. It may have been deleted since the page was opened").into()
        }
        text => text,
    };
    let page = ErrorPage {
        context: PageContext::of(app, uri, headers)
            .await
            .unwrap_or_else(|_| PageContext::anonymous(app, uri)),
        title: match parts.status {
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => "Not found",
            StatusCode::PRECONDITION_FAILED => "Changed in the meantime",
            StatusCode::TOO_MANY_REQUESTS => "Not so fast",
            status if status.is_client_error() => "That can't be done",
            _ => "Something went wrong",
        },
        detail: sentence(&detail),
        back: form_page,
    };
    let Ok(html) = page.render() else {
        return (parts, page.detail).into_response();
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    (parts, Html(html)).into_response()
}

fn secure_cookies(headers: &mut HeaderMap) {
    for (name, value) in headers.iter_mut() {
        if name == header::SET_COOKIE
            && let Ok(secure) = HeaderValue::from_bytes(&[value.as_bytes(), b"; Secure"].concat())
        {
            *value = secure;
        }
    }
}
