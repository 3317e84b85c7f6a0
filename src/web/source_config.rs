//! Parsing a source's configuration, for the API and the editor.

use serde_json::{Map, Value};

use super::problem::Problem;
use crate::sources::SourceConfig;

/// Reads a source's configuration from JSON. Errors name the key at fault.
pub(super) fn read_table(table: Map<String, Value>) -> Result<SourceConfig, Problem> {
    serde_path_to_error::deserialize(Value::Object(table)).map_err(Problem::invalid)
}
