//! Opening an account: anyone's by a mailed link, and the first admin's by a printed one.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::routing::get;

use super::form::{Complaint, Credentials, Message, enter, render_form};
use crate::services::registration;
use crate::services::users::UserStatus;
use crate::web::client::Client;
use crate::web::pages::{Rendered, Routes, Shell, render};
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/register", get(show_request).post(request))
        .route("/register/{secret}", get(show_completion).post(complete))
        .route("/setup/{secret}", get(show_setup).post(set_up))
}

#[derive(Template)]
#[template(path = "account/register.html")]
struct RequestPage {
    shell: Shell,
    email: String,
    needs_approval: bool,
    complaint: Option<Complaint>,
}

fn request_page(app: &App, shell: Shell, email: String, complaint: Option<Complaint>) -> Rendered {
    let needs_approval = registration::initial_status(&app.services)? == UserStatus::Pending;
    let page = RequestPage {
        shell,
        email,
        needs_approval,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show_request(State(app): Shared, shell: Shell) -> Rendered {
    request_page(&app, shell, String::new(), None)
}

async fn request(
    State(app): Shared,
    shell: Shell,
    Client(client): Client,
    Form(Credentials { email, .. }): Form<Credentials>,
) -> Rendered {
    if let Err(refusal) = registration::request(&app.services, &email, client).await {
        return request_page(&app, shell, email, Some(Complaint::of(refusal)?));
    }
    let text =
        format!("A mail is on its way to {email}. Follow the link in it to choose your password.");
    render(&Message {
        shell,
        title: "Check your mail",
        text,
    })
}

#[derive(Template)]
#[template(path = "account/confirmed.html")]
struct CompletionPage {
    shell: Shell,
    email: String,
    complaint: Option<Complaint>,
}

async fn completion_page(
    app: &App,
    shell: Shell,
    secret: &str,
    complaint: Option<Complaint>,
) -> Rendered {
    let email = registration::address_to_register(&app.services, secret).await?;
    let page = CompletionPage {
        shell,
        email,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show_completion(State(app): Shared, shell: Shell, Path(secret): Path<String>) -> Rendered {
    completion_page(&app, shell, &secret, None).await
}

async fn complete(
    State(app): Shared,
    shell: Shell,
    Path(secret): Path<String>,
    Form(form): Form<Credentials>,
) -> Rendered {
    match registration::register(&app.services, &secret, &form.password).await {
        Ok(Some(session)) => enter(&session, "/", "Welcome to Pathbell."),
        Ok(None) => {
            let text = "Your address is confirmed, and the admins have been told. You get a mail when one of them has approved your account.";
            render(&Message {
                shell,
                title: "Waiting for approval",
                text: text.to_owned(),
            })
        }
        Err(refusal) => completion_page(&app, shell, &secret, Some(Complaint::of(refusal)?)).await,
    }
}

#[derive(Template)]
#[template(path = "account/setup.html")]
struct SetupPage {
    shell: Shell,
    email: String,
    complaint: Option<Complaint>,
}

async fn show_setup(State(app): Shared, shell: Shell, Path(secret): Path<String>) -> Rendered {
    registration::check_setup_link(&app.services, &secret).await?;
    render(&SetupPage {
        shell,
        email: String::new(),
        complaint: None,
    })
}

async fn set_up(
    State(app): Shared,
    shell: Shell,
    Path(secret): Path<String>,
    Form(Credentials { email, password }): Form<Credentials>,
) -> Rendered {
    match registration::set_up(&app.services, &secret, &email, &password).await {
        Ok(session) => enter(
            &session,
            "/admin/sources",
            "Welcome to Pathbell. You are its first admin.",
        ),
        Err(refusal) => {
            let page = SetupPage {
                shell,
                email,
                complaint: Some(Complaint::of(refusal)?),
            };
            render_form(&page, &page.complaint)
        }
    }
}
