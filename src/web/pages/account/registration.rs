//! Creating an account: through a mailed link, or for the first admin through the setup link.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::routing::get;

use super::form::{
    Credentials, FormError, MessagePage, NewPasswordPage, redirect_with_session, render_form,
};
use crate::services::registration;
use crate::services::users::UserStatus;
use crate::web::client::ClientIp;
use crate::web::pages::{PageContext, PageResult, Routes, render};
use crate::web::{App, AppState};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/register", get(show_request).post(request))
        .route("/register/{secret}", get(show_completion).post(complete))
        .route("/setup/{secret}", get(show_setup).post(set_up))
}

#[derive(Template)]
#[template(path = "account/register.html")]
struct RegistrationPage {
    context: PageContext,
    email: String,
    needs_approval: bool,
    error: Option<FormError>,
}

fn request_page(
    app: &App,
    context: PageContext,
    email: String,
    error: Option<FormError>,
) -> PageResult {
    let needs_approval = registration::status_with_password(&app.services)? == UserStatus::Pending;
    let page = RegistrationPage {
        context,
        email,
        needs_approval,
        error,
    };
    render_form(&page, &page.error)
}

async fn show_request(State(app): AppState, context: PageContext) -> PageResult {
    request_page(&app, context, String::new(), None)
}

async fn request(
    State(app): AppState,
    context: PageContext,
    ClientIp(client): ClientIp,
    Form(Credentials { email, .. }): Form<Credentials>,
) -> PageResult {
    if let Err(error) = registration::request(&app.services, &email, client).await {
        return request_page(&app, context, email, Some(FormError::of(error)?));
    }
    let text =
        format!("A mail is on its way to {email}. Follow the link in it to choose your password.");
    render(&MessagePage {
        context,
        title: "Check your mail",
        text,
    })
}

async fn completion_page(
    app: &App,
    context: PageContext,
    secret: &str,
    error: Option<FormError>,
) -> PageResult {
    let email = registration::address_to_register(&app.services, secret).await?;
    let page = NewPasswordPage {
        is_new_account: true,
        context,
        email,
        error,
    };
    render_form(&page, &page.error)
}

async fn show_completion(
    State(app): AppState,
    context: PageContext,
    Path(secret): Path<String>,
) -> PageResult {
    completion_page(&app, context, &secret, None).await
}

async fn complete(
    State(app): AppState,
    context: PageContext,
    Path(secret): Path<String>,
    Form(form): Form<Credentials>,
) -> PageResult {
    match registration::register(&app.services, &secret, &form.password).await {
        Ok(Some(session)) => redirect_with_session(&session, "/", "Welcome to Pathbell."),
        Ok(None) => {
            let text = "Your address is confirmed, and the admins have been told. You get a mail when one of them has approved your account.";
            render(&MessagePage {
                context,
                title: "Waiting for approval",
                text: text.to_owned(),
            })
        }
        Err(error) => completion_page(&app, context, &secret, Some(FormError::of(error)?)).await,
    }
}

#[derive(Template)]
#[template(path = "account/setup.html")]
struct SetupPage {
    context: PageContext,
    email: String,
    error: Option<FormError>,
}

async fn show_setup(
    State(app): AppState,
    context: PageContext,
    Path(secret): Path<String>,
) -> PageResult {
    registration::check_setup_link(&app.services, &secret).await?;
    render(&SetupPage {
        context,
        email: String::new(),
        error: None,
    })
}

async fn set_up(
    State(app): AppState,
    context: PageContext,
    Path(secret): Path<String>,
    Form(Credentials { email, password }): Form<Credentials>,
) -> PageResult {
    match registration::set_up(&app.services, &secret, &email, &password).await {
        Ok(session) => redirect_with_session(
            &session,
            "/admin/sources",
            "Welcome to Pathbell. You are its first admin.",
        ),
        Err(error) => {
            let page = SetupPage {
                context,
                email,
                error: Some(FormError::of(error)?),
            };
            render_form(&page, &page.error)
        }
    }
}
