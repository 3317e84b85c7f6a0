//! Email: a report as a text part and an HTML part, threaded by incident.

use askama::Template;

use crate::delivery::channel::integration::{
    Clients, Integration, KindInfo, Secret, Sending, Transport,
};
use crate::delivery::channel::item::Urgency;
use crate::delivery::channel::mail::{MailContent, parse_address};
use crate::delivery::channel::message::{Message, abridge};
use crate::delivery::channel::report::{Recipient, Report};
use crate::delivery::channel::text::{line, local_time};

/// Gmail clips a mail at 102 KB, which would hide the link to the whole report.
const MAX_HTML_BYTES: usize = 90_000;
const MAX_PREVIEW_LENGTH: usize = 140;
const MAX_REFERENCES: usize = 10;

pub(super) struct Email;

impl Integration for Email {
    fn info(&self) -> KindInfo {
        KindInfo {
            label: "Email",
            address_label: "Address",
            address_example: "on-call@example.org",
            help: "It gets reports once its holder has followed the link that we send to it.",
            transport: Transport::Mail,
            secret: Secret::None,
        }
    }

    fn validate(&self, _: &Clients, address: &str) -> Result<String, String> {
        Ok(parse_address(address)?.to_string())
    }

    fn display_address(&self, address: &str) -> String {
        address.to_owned()
    }

    fn send<'a>(&self, clients: &'a Clients, to: &'a Recipient, report: &'a Report) -> Sending<'a> {
        let content = abridge(report, render, |content| {
            !content
                .as_ref()
                .is_ok_and(|content| content.html.len() > MAX_HTML_BYTES)
        });
        Box::pin(clients.mail.send(&to.address, content))
    }
}

/// The subject and the HTML of the mail that a small report makes.
pub(crate) fn preview_mail(report: &Report) -> Option<(String, String)> {
    let content = abridge(report, render, |_| true).ok()?;
    Some((content.subject, content.html))
}

fn render(message: &Message) -> askama::Result<MailContent> {
    let report = message.report;
    Ok(MailContent {
        id: report.id.clone(),
        date: report.created,
        subject: message.subject(),
        text: ReportText { message }.render()?,
        html: ReportHtml { message }.render()?,
        unsubscribe_url: report.unsubscribe_url.clone(),
        references: references(report),
    })
}

/// The earlier reports that announced this report's incidents.
fn references(report: &Report) -> Vec<String> {
    let mut earlier = Vec::new();
    for id in report
        .notices
        .iter()
        .flat_map(|notice| &notice.opening_report)
    {
        if *id != report.id && !earlier.contains(id) && earlier.len() < MAX_REFERENCES {
            earlier.push(id.clone());
        }
    }
    earlier
}

#[derive(Template)]
#[template(path = "mail/report/body.html")]
struct ReportHtml<'a> {
    message: &'a Message<'a>,
}

#[derive(Template)]
#[template(path = "mail/report/body.txt")]
struct ReportText<'a> {
    message: &'a Message<'a>,
}

impl ReportHtml<'_> {
    fn created(&self) -> String {
        local_time(self.message.report.created, &self.message.report.time_zone)
    }

    /// The text that an inbox shows after the subject.
    fn preview(&self) -> String {
        let items: Vec<String> = (self.message.items().take(3))
            .map(|item| {
                let values = item
                    .values
                    .iter()
                    .map(|(label, value)| format!(", {label} {value}"));
                let text = item.text.iter().map(|line| format!(" {line}"));
                format!("{}{}", item.thing, text.chain(values).collect::<String>())
            })
            .collect();
        line(&items.join(" · "), MAX_PREVIEW_LENGTH)
    }

    /// The summary, with non-breaking spaces so that it wraps only at commas.
    fn headline(&self) -> String {
        self.message
            .summary
            .replace(' ', "\u{a0}")
            .replace(",\u{a0}", ", ")
    }

    /// Short values such as numbers and names are bold; sentences are not.
    fn is_bold(value: &str) -> bool {
        value.chars().count() <= 40
    }

    /// The CSS class and the background color of a status badge.
    fn badge(urgency: &Urgency) -> (&'static str, &'static str) {
        match urgency {
            Urgency::Problem => ("trouble", "#fef3c7"),
            Urgency::Neutral => ("neutral", "#e4e4e7"),
            Urgency::Recovery => ("relief", "#dcfce7"),
        }
    }
}
