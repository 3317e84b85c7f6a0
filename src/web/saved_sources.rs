//! Sources that admins add while the service runs.

use super::App;
use crate::publisher::Source;
use crate::store::Result;

impl App {
    /// The sources to start with the service, each with its rank.
    pub async fn saved_sources(&self) -> Result<Vec<(Source, i64)>> {
        Ok(Vec::new())
    }
}
