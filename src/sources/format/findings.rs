//! What reading a document has shown besides its content.

#[derive(Default)]
pub(crate) struct Findings {
    pub warnings: Vec<String>,
    /// The names of a CSV file's columns.
    pub columns: Vec<String>,
}
