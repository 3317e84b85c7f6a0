//! Reading SQLite.

use std::path::Path;

use jiff::tz::TimeZone;
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow, SqliteTypeInfo};
use sqlx::{ConnectOptions, Executor, Row, SqliteConnection, TypeInfo, ValueRef};
use tokio::time::Instant;

use super::value::{ColumnType, Value};
use crate::sources::Error;
use crate::sources::poll::PollContext;

/// How many instructions SQLite runs between checks for cancellation.
const INSTRUCTIONS_PER_CHECK: i32 = 10_000;

const COMMENTS: [(&str, &str); 2] = [("--", "\n"), ("/*", "*/")];

pub fn options(url: &str, folder: &Path) -> Result<SqliteConnectOptions, Error> {
    let options: SqliteConnectOptions = url.parse()?;
    if options.get_filename().as_os_str().is_empty()
        || url.contains(":memory:")
        || url.contains("mode=memory")
    {
        return Err(Error::new("must name a file, as in sqlite:grid.db"));
    }
    let path = folder.join(options.get_filename());
    Ok(options
        .filename(path)
        .read_only(true)
        .create_if_missing(false)
        .row_buffer_size(256)
        .disable_statement_logging())
}

pub async fn begin(
    options: &SqliteConnectOptions,
    context: &PollContext,
) -> sqlx::Result<SqliteConnection> {
    let timeout = (context.deadline - Instant::now()).min(std::time::Duration::from_secs(5));
    let mut connection = options.clone().busy_timeout(timeout).connect().await?;
    let cancelled = context.cancelled.clone();
    connection
        .lock_handle()
        .await?
        .set_progress_handler(INSTRUCTIONS_PER_CHECK, move || !cancelled.is_cancelled());
    connection.execute("BEGIN").await?;
    Ok(connection)
}

/// `query` up to its semicolon. The driver would run further statements too, and once one of them
/// has ended the transaction, even a read-only connection can attach and write other files.
///
/// Double quotes around names become backticks. SQLite reads a double-quoted name as a string if no
/// such column exists, so a renamed column would look like a changed value instead of an error.
pub fn single_statement(query: &str) -> Result<String, Error> {
    const SPANS: [(&str, &str); 6] = [
        COMMENTS[0],
        COMMENTS[1],
        ("'", "'"),
        ("\"", "\""),
        ("`", "`"),
        ("[", "]"),
    ];
    if query.contains('\0') {
        return Err(Error::new("holds a NUL character"));
    }
    let mut end = None;
    let mut rest = query;
    let (mut statement, mut follows_name) = (String::new(), false);
    while let Some(character) = rest.chars().next() {
        let is_comment = rest.starts_with("--") || rest.starts_with("/*");
        if character == ';' {
            end = end.or(Some(query.len() - rest.len()));
        } else if end.is_some() && !is_comment && !character.is_whitespace() {
            return Err(Error::new("holds more than one statement"));
        } else if "$@:#?".contains(character) {
            // An unbound parameter would be NULL. Its name may also hold quotes, which would hide a
            // semicolon from this scanner.
            return Err(Error::new(format_args!(
                "holds a parameter, which nothing fills; put a name with {character} in double quotes"
            )));
        }
        let after = match SPANS.iter().find(|(opening, _)| rest.starts_with(opening)) {
            Some((opening, closing)) => rest[opening.len()..]
                .split_once(closing)
                .map_or("", |(_, after)| after),
            None => &rest[character.len_utf8()..],
        };
        let piece = &rest[..rest.len() - after.len()];
        let name = piece
            .strip_prefix('"')
            .and_then(|name| name.strip_suffix('"'));
        match name.map(|name| name.replace('`', "``")) {
            _ if end.is_some() => {}
            // A doubled quote is part of the name.
            Some(name) if follows_name => {
                statement.insert_str(statement.len() - 1, &format!("\"{name}"))
            }
            Some(name) => statement.push_str(&format!("`{name}`")),
            None => statement.push_str(piece),
        }
        (rest, follows_name) = (after, name.is_some());
    }
    Ok(statement)
}

/// Refuses anything but a query. Some pragmas affect the whole process as soon as they are
/// prepared.
pub fn require_select(statement: &str) -> Result<(), Error> {
    let mut rest = statement.trim_start();
    while let Some((opening, closing)) = COMMENTS
        .iter()
        .find(|(opening, _)| rest.starts_with(opening))
    {
        let after = rest[opening.len()..].split_once(closing);
        rest = after.map_or("", |(_, after)| after).trim_start();
    }
    let word = rest
        .split(|c: char| !c.is_alphabetic())
        .next()
        .unwrap_or_default();
    match word.to_ascii_uppercase().as_str() {
        "SELECT" | "WITH" | "VALUES" => Ok(()),
        _ => Err(Error::denied("must be a SELECT")),
    }
}

/// A declared type is only a hint: any column may hold any value.
pub fn column_type(declared: &SqliteTypeInfo) -> ColumnType {
    match declared.name() {
        "DATETIME" => ColumnType::LocalTimestamp(TimeZone::UTC),
        "BLOB" => ColumnType::Binary,
        _ => ColumnType::Plain,
    }
}

pub fn value(row: &SqliteRow, index: usize, _: &ColumnType) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(index)?;
    if raw.is_null() {
        return Ok(Value::Null);
    }
    Ok(match raw.type_info().name() {
        "INTEGER" => Value::Number(row.try_get_unchecked::<i64, _>(index)?.to_string().into()),
        "REAL" => Value::float(row.try_get_unchecked(index)?),
        "BLOB" => Value::Bytes(row.try_get_unchecked::<&[u8], _>(index)?.into()),
        _ => Value::text(row.try_get_unchecked(index)?),
    })
}

#[cfg(test)]
mod tests {
    use super::single_statement;

    #[test]
    fn a_name_in_double_quotes_can_never_be_taken_for_text() {
        let statement =
            single_statement(r#"SELECT "a""b`c" AS "@N", '"x"' FROM t; -- "y""#).unwrap();
        assert_eq!(statement, r#"SELECT `a"b``c` AS `@N`, '"x"' FROM t"#);
    }

    #[test]
    fn a_parameter_is_refused_rather_than_left_null() {
        for parameter in ["?", "?1", ":a", "@a", "$a"] {
            let error = single_statement(&format!("SELECT '?' WHERE a = {parameter}"));
            assert!(error.unwrap_err().to_string().contains("a parameter"));
        }
        single_statement("SELECT '?' -- why?").unwrap();
    }
}
