//! Rendering Pathbell's own mail.

use askama::Template;
use serde::{Deserialize, Serialize};

use super::mime::MailContent;
use crate::delivery::channel::text::line;
use crate::model::Time;

const MAX_SUBJECT_LENGTH: usize = 200;

/// A mail from Pathbell itself, such as an invitation. The outbox stores it as JSON with these keys.
#[derive(Serialize, Deserialize)]
pub(crate) struct SystemMail {
    pub subject: String,
    pub paragraphs: Vec<String>,
    /// A button's label and URL.
    pub action: Option<(String, String)>,
}

#[derive(Template)]
#[template(path = "mail/system/body.html")]
struct SystemMailHtml<'a> {
    mail: &'a SystemMail,
}

#[derive(Template)]
#[template(path = "mail/system/body.txt")]
struct SystemMailText<'a> {
    mail: &'a SystemMail,
}

impl SystemMail {
    pub fn render(&self, id: &str) -> askama::Result<MailContent> {
        // The text quotes users and receivers, so it may contain line breaks and control characters.
        let mail = &Self {
            subject: line(&self.subject, MAX_SUBJECT_LENGTH),
            paragraphs: Vec::from_iter(self.paragraphs.iter().map(|text| line(text, usize::MAX))),
            action: self.action.clone(),
        };
        Ok(MailContent {
            id: id.to_owned(),
            date: Time::now(),
            subject: mail.subject.clone(),
            text: SystemMailText { mail }.render()?,
            html: SystemMailHtml { mail }.render()?,
            ..MailContent::default()
        })
    }
}
