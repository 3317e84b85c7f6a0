//! What people ask of their incidents and reports. Each read costs about the same however long the
//! history has grown.

mod incidents;
mod reports;
#[cfg(test)]
mod tests;

pub(crate) use incidents::{Bucket, IncidentGroup, Selection};
pub(crate) use reports::{ListedNotice, ListedReport, Search, Table};
