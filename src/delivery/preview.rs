//! The mail that a subscription would send about an event, for the builder.

use jiff::tz::TimeZone;

use super::channel::{Notice, Report, preview_mail};
use super::notice_writer::NoticeWriter;
use crate::engine::Language;
use crate::model::{NoticeKind, Time};
use crate::store::Subscription;
use crate::xml::Event;
use crate::xpath::Moment;

pub(crate) struct MailPreview {
    pub subject: String,
    pub html: String,
    /// How a template fails on the event. It completes the sentence "The template …".
    pub problem: Option<String>,
}

/// `url` stands in for each of the mail's links to Pathbell. It evaluates expressions, so it may block.
pub(crate) fn preview(
    language: &Language,
    subscription: &Subscription,
    event: Event,
    earlier: Vec<(Moment, String)>,
    url: &str,
    zone: TimeZone,
) -> Option<MailPreview> {
    let now = Time::now();
    let mut notice = Notice::sample("example", &subscription.name, event, url.to_owned(), now);
    notice.acknowledge_url = Some(url.to_owned());
    (notice.earlier, notice.detail.severity) = (earlier, subscription.severity);
    NoticeWriter::new(language, subscription, Some(&zone)).write(&mut notice);
    let problem = notice.rendered.problem.clone();
    let mut report = Report::new(notice.id.clone(), now, url.to_owned(), url.to_owned(), zone);
    (report.notices, report.counts) = (vec![notice], vec![(NoticeKind::Matched, 1)]);
    let (subject, html) = preview_mail(&report)?;
    Some(MailPreview {
        subject,
        html,
        problem,
    })
}
