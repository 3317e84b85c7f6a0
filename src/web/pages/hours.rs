//! The picker of weekly windows, in the forms of subscriptions and mutes.
//!
//! Each row posts its `hours.day` boxes, then `hours.from`, and last `hours.until`.

use askama::Template;

use crate::model::Hours;
use crate::model::hours::DAYS;

/// Bounds the page that a posted form can ask for.
const MAX_ROWS: usize = 30;

#[derive(Default, Template)]
#[template(path = "hours.html")]
pub(super) struct HoursForm {
    /// Those with a day chosen.
    rows: Vec<Row>,
    /// The row that is being read.
    next: Row,
}

#[derive(Default)]
struct Row {
    days: Vec<String>,
    from: String,
    until: String,
}

impl HoursForm {
    pub fn of(hours: Option<Hours>) -> Self {
        let rows = hours.iter().flat_map(Hours::windows).map(|window| {
            let days = (0..).zip(DAYS).filter(|(day, _)| window.has_day(*day));
            let [from, until] = window.times();
            Row {
                days: days.map(|(_, name)| name.to_owned()).collect(),
                from,
                // A time input can't hold 24:00.
                until: until.replace("24:00", "00:00"),
            }
        });
        Self {
            rows: rows.collect(),
            next: Row::default(),
        }
    }

    /// Consumes a form field, or returns its value if it is not the picker's.
    pub fn take(&mut self, name: &str, value: String) -> Option<String> {
        match name {
            "hours.day" => self.next.days.push(value),
            "hours.from" => self.next.from = value,
            "hours.until" => {
                self.next.until = value;
                let row = std::mem::take(&mut self.next);
                if !row.days.is_empty() && self.rows.len() < MAX_ROWS {
                    self.rows.push(row);
                }
            }
            _ => return Some(value),
        }
        None
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn read(&self) -> Result<Option<Hours>, String> {
        if self
            .rows
            .iter()
            .any(|row| row.from.is_empty() || row.until.is_empty())
        {
            return Err("Give each row of days a start and an end.".to_owned());
        }
        let windows = self.rows.iter().map(|Row { days, from, until }| {
            format!(
                "{} {from}-{}",
                days.join(","),
                until.replace("00:00", "24:00")
            )
        });
        let text = Vec::from_iter(windows).join(";");
        (!text.is_empty()).then(|| text.parse()).transpose()
    }
}
