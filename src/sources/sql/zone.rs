//! The `time_zone` of a source.

use jiff::tz::{Offset, TimeZone};

use crate::sources::Error;

/// A zone of the IANA database, or a fixed offset.
pub(super) struct Zone {
    pub rules: TimeZone,
}

impl Zone {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let offset = || jiff::fmt::strtime::parse("%:z", text).ok()?.offset();
        let rules = TimeZone::get(text).ok().filter(|zone| !zone.is_unknown());
        match rules.or_else(|| offset().map(TimeZone::fixed)) {
            Some(rules) => Ok(Self { rules }),
            None => Err(Error::new(format_args!(
                "{text:?} is not a time zone, such as \"Europe/Rome\", \"UTC\" or \"+02:00\""
            ))),
        }
    }

    /// The IANA name, or else the offset.
    pub fn name(&self) -> String {
        (self.rules.iana_name()).map_or_else(|| self.present_offset(), str::to_owned)
    }

    pub fn is_utc(&self) -> bool {
        matches!(self.name().as_str(), "UTC" | "Etc/UTC" | "+00:00")
    }

    /// As in `+02:00`.
    pub fn present_offset(&self) -> String {
        offset_text(self.rules.to_offset(jiff::Timestamp::now()))
    }

    /// PostgreSQL reads a bare offset by POSIX's rule, in which positive is west of Greenwich.
    pub fn postgres_name(&self) -> String {
        match (self.rules.iana_name(), self.rules.to_fixed_offset()) {
            (None, Ok(offset)) => offset_text(-offset),
            _ => self.name(),
        }
    }
}

fn offset_text(offset: Offset) -> String {
    let sign = if offset.is_negative() { '-' } else { '+' };
    let minutes = offset.seconds().abs() / 60;
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}
