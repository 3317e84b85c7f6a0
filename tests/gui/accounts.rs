//! Registration, signing in, account settings and user administration.

mod browser;
mod cluster;
mod settings;
mod sign_in;

use crate::gui::browser::{PASSWORD, Session};
use crate::support::{Answer, Service};

const ANN: &str = "ann@example.org";
const OTHER_PASSWORD: &str = "quite another one, é";

async fn try_to_sign_in(session: &Session, email: &str, password: &str) -> Answer {
    session
        .post("/sign-in", &[("email", email), ("password", password)])
        .await
}

async fn signed_in(service: &Service, email: &str) -> Session {
    let session = Session::stranger(service);
    assert_eq!(try_to_sign_in(&session, email, PASSWORD).await.status, 303);
    session
}

async fn is_signed_in(session: &Session) -> bool {
    session.get("/profile").await.status == 200
}

#[track_caller]
fn assert_response(answer: Answer, status: u16, words: &str) {
    assert_eq!(answer.status, status, "{}", answer.text);
    assert!(answer.text.contains(words), "{}", answer.text);
}
