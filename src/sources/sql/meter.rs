//! Limits how much one poll fetches.

use futures_util::TryStreamExt;

use super::query::Query;
use super::transaction::ReadTransaction;
use super::value::{Row, Value};
use crate::sources::Error;
use crate::sources::poll::PollContext;

/// Counts the bytes of fetched rows, and fails once they must exceed `limits.view_size`. This
/// bounds memory before any XML is written.
pub(super) struct SizeMeter<'a> {
    pub context: &'a PollContext,
    pub bytes: usize,
}

impl SizeMeter<'_> {
    pub fn count(&mut self, row: &[Value]) -> Result<(), Error> {
        // Even a row of NULLs takes memory and a tag.
        self.bytes += 4 + row
            .iter()
            .map(|value| value.bytes().len() + 2)
            .sum::<usize>();
        self.context.check_size(self.bytes)
    }

    pub async fn fetch(
        &mut self,
        transaction: &mut ReadTransaction,
        query: &Query,
    ) -> Result<Vec<Row>, Error> {
        let mut stream = transaction.rows(query).await?;
        let mut rows = Vec::new();
        while let Some(row) = stream.try_next().await? {
            self.count(&row)?;
            rows.push(row);
        }
        drop(stream);
        transaction.convert_to_utc(query, &mut rows).await?;
        Ok(rows)
    }
}
