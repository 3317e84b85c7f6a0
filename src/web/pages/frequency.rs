//! The choice between an interval and a daily digest, in the forms of profiles and teams.

use askama::Template;
use serde::Deserialize;

use crate::engine::Frequency;

#[derive(Default, Deserialize, Template)]
#[serde(default)]
#[template(path = "frequency.html")]
pub(super) struct FrequencyForm {
    frequency: String,
    /// Not empty if the box is checked.
    digest: String,
    digest_at: String,
}

impl FrequencyForm {
    pub fn of(frequency: &Frequency) -> Self {
        let text = frequency.to_string();
        let (frequency, digest, digest_at) = match text.strip_prefix("daily ") {
            Some(time) => ("5m", "on", time),
            None => (text.as_str(), "", "08:00"),
        };
        Self {
            frequency: frequency.to_owned(),
            digest: digest.to_owned(),
            digest_at: digest_at.to_owned(),
        }
    }

    pub fn parse(&self) -> Result<Frequency, String> {
        match (self.digest.as_str(), self.digest_at.as_str()) {
            ("", _) => self.frequency.parse(),
            (_, "") => Err("choose the time of the daily digest".to_owned()),
            (_, time) => format!("daily {time}").parse(),
        }
    }
}
