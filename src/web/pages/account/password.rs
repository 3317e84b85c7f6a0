//! Asking for a link that sets the password, and following one.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::routing::get;

use super::form::{Complaint, Credentials, Message, enter, render_form};
use crate::services::sessions;
use crate::web::client::Client;
use crate::web::pages::{Rendered, Routes, Shell, render};
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/password", get(show_request).post(request))
        .route("/password/{secret}", get(show_choice).post(choose))
}

#[derive(Template)]
#[template(path = "account/forgotten.html")]
struct RequestPage {
    shell: Shell,
    email: String,
    complaint: Option<Complaint>,
}

async fn show_request(shell: Shell) -> Rendered {
    render(&RequestPage {
        shell,
        email: String::new(),
        complaint: None,
    })
}

async fn request(
    State(app): Shared,
    shell: Shell,
    Client(client): Client,
    Form(Credentials { email, .. }): Form<Credentials>,
) -> Rendered {
    if let Err(refusal) = sessions::request_reset(&app.services, &email, client).await {
        let page = RequestPage {
            shell,
            email,
            complaint: Some(Complaint::of(refusal)?),
        };
        return render_form(&page, &page.complaint);
    }
    let text = format!(
        "If {email} has an account, a link that sets a new password is on its way. It works for two hours."
    );
    render(&Message {
        shell,
        title: "Check your mail",
        text,
    })
}

#[derive(Template)]
#[template(path = "account/password.html")]
struct ChoicePage {
    shell: Shell,
    email: String,
    complaint: Option<Complaint>,
}

async fn choice_page(
    app: &App,
    shell: Shell,
    secret: &str,
    complaint: Option<Complaint>,
) -> Rendered {
    let email = sessions::user_to_set_password(&app.services, secret)
        .await?
        .email;
    let page = ChoicePage {
        shell,
        email,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show_choice(State(app): Shared, shell: Shell, Path(secret): Path<String>) -> Rendered {
    choice_page(&app, shell, &secret, None).await
}

async fn choose(
    State(app): Shared,
    shell: Shell,
    Path(secret): Path<String>,
    Form(form): Form<Credentials>,
) -> Rendered {
    match sessions::set_password(&app.services, &secret, &form.password).await {
        Ok(session) => enter(&session, "/", "Your password is set."),
        Err(refusal) => choice_page(&app, shell, &secret, Some(Complaint::of(refusal)?)).await,
    }
}
