//! Requesting a password reset link, and setting the password through it.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::routing::get;

use super::form::{
    Credentials, FormError, MessagePage, NewPasswordPage, redirect_with_session, render_form,
};
use crate::services::sessions;
use crate::web::client::ClientIp;
use crate::web::pages::{PageContext, PageResult, Routes, render};
use crate::web::{App, AppState};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/password", get(show_request).post(request))
        .route(
            "/password/{secret}",
            get(show_new_password).post(set_password),
        )
}

#[derive(Template)]
#[template(path = "account/reset_request.html")]
struct ResetRequestPage {
    context: PageContext,
    email: String,
    error: Option<FormError>,
}

async fn show_request(State(app): AppState, context: PageContext) -> PageResult {
    sessions::require_passwords(&app.services)?;
    render(&ResetRequestPage {
        context,
        email: String::new(),
        error: None,
    })
}

async fn request(
    State(app): AppState,
    context: PageContext,
    ClientIp(client): ClientIp,
    Form(Credentials { email, .. }): Form<Credentials>,
) -> PageResult {
    if let Err(error) = sessions::request_reset(&app.services, &email, client).await {
        let page = ResetRequestPage {
            context,
            email,
            error: Some(FormError::of(error)?),
        };
        return render_form(&page, &page.error);
    }
    let text = format!(
        "If {email} has an account, a link that sets a new password is on its way. It works for two hours."
    );
    render(&MessagePage {
        context,
        title: "Check your mail",
        text,
    })
}

async fn new_password_page(
    app: &App,
    context: PageContext,
    secret: &str,
    error: Option<FormError>,
) -> PageResult {
    let email = sessions::user_to_set_password(&app.services, secret)
        .await?
        .email;
    let page = NewPasswordPage {
        is_new_account: false,
        context,
        email,
        error,
    };
    render_form(&page, &page.error)
}

async fn show_new_password(
    State(app): AppState,
    context: PageContext,
    Path(secret): Path<String>,
) -> PageResult {
    new_password_page(&app, context, &secret, None).await
}

async fn set_password(
    State(app): AppState,
    context: PageContext,
    Path(secret): Path<String>,
    Form(form): Form<Credentials>,
) -> PageResult {
    match sessions::set_password(&app.services, &secret, &form.password).await {
        Ok(session) => redirect_with_session(&session, "/", "Your password is set."),
        Err(error) => new_password_page(&app, context, &secret, Some(FormError::of(error)?)).await,
    }
}
