//! Queries over past incidents and reports, for the pages and the API. Each reads a bounded range of an
//! index, so its cost does not grow with the history. A text search therefore scans a fixed number of
//! rows, and returns a cursor from which to resume.

pub(crate) mod audit;
mod incidents;
mod reports;
#[cfg(test)]
mod tests;

pub(crate) use incidents::{Bucket, IncidentGroup, Selection};
pub(crate) use reports::{ListedNotice, ListedReport, Search, Table};
