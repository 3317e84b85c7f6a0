//! Suggests `follow` for a source that reads one table whole.

use super::catalog::{literal, text};
use super::config::FollowConfig;
use crate::sources::Error;
use crate::sources::poll::PollContext;
use crate::sources::sql::connector::Connector;
use crate::sources::sql::query::Dbms;

const NEW_PUBLICATION: &str = "pathbell";

/// Follows `table` by the column that is the source's `key`, or else by its primary key, in a
/// publication that has it already if there is one. `None` if it is a view, or has no such column.
pub(in crate::sources::sql) async fn offer(
    connector: &Connector,
    table: &str,
    key: &str,
    context: &PollContext,
) -> Result<Option<FollowConfig>, Error> {
    if connector.database.dbms() != Dbms::Postgres {
        return Ok(None);
    }
    let (name, key) = (literal(&Dbms::Postgres.table(table)?), literal(key.trim()));
    let sql = format!(
        "SELECT attname, coalesce((
                 SELECT min(pubname::text) FROM pg_publication_tables
                 WHERE schemaname = nspname AND tablename = relname), '{NEW_PUBLICATION}')
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
         WHERE c.oid = to_regclass({name}) AND relkind IN ('r', 'p') AND attnum > 0 AND (attname = {key} OR EXISTS (
             SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indkey[0] = attnum))
         ORDER BY attname <> {key}"
    );
    let mut transaction = connector.open(context).await?;
    let rows = transaction.plain_rows(sql, 2).await?;
    transaction.close().await;
    Ok(rows.first().map(|row| FollowConfig {
        publication: text(&row[1]),
        column: text(&row[0]),
        tables: [(table.to_owned(), text(&row[0]))].into(),
    }))
}
