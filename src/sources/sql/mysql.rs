//! Reading MySQL and MariaDB, by the text protocol.

use std::time::Duration;

use jiff::tz::TimeZone;
use sqlx::mysql::{MySqlConnectOptions, MySqlRow, MySqlTypeInfo};
use sqlx::{
    Column, ColumnOrigin, ConnectOptions, Executor, MySql, MySqlConnection, Row, Type, TypeInfo,
};
use url::Url;

use super::value::{ColumnType, Value};
use crate::net::mysql_tls_advice;
use crate::sources::Error;

const BEGIN: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    START TRANSACTION WITH CONSISTENT SNAPSHOT";

/// The zone's name, and 1 if it is the same as UTC in winter and in summer.
pub const SERVER_ZONE: &str = "SELECT
    IF(@@time_zone = 'SYSTEM' AND @@system_time_zone = 'UTC', '+00:00', @@time_zone),
    UNIX_TIMESTAMP('2026-01-15') = 1768435200 AND UNIX_TIMESTAMP('2026-07-15') = 1784073600";

pub fn options(url: &Url) -> Result<MySqlConnectOptions, Error> {
    let options = MySqlConnectOptions::from_url(url)?;
    let encodings = [Some(options.get_charset()), options.get_collation()];
    if (encodings.iter().flatten()).any(|name| !name.to_lowercase().starts_with("utf8")) {
        return Err(Error::new(
            "charset and collation must be those of utf8mb4, into which the server converts \
             the text of every column; remove them",
        ));
    }
    // Keep the server's sql_mode and zone, so that a query means the same as in its own client.
    Ok(options
        .pipes_as_concat(false)
        .no_engine_substitution(false)
        .timezone(None)
        .disable_statement_logging())
}

/// The zone that a URL asks for with `timezone=`.
pub fn zone_of(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let zones = url
        .query_pairs()
        .filter(|(name, _)| matches!(&**name, "timezone" | "time-zone"));
    // In a URL, the plus sign of an offset reads as a space.
    let zone = zones.last()?.1.replace(' ', "+");
    (!zone.eq_ignore_ascii_case("SYSTEM")).then_some(zone)
}

pub async fn begin(options: &MySqlConnectOptions) -> Result<MySqlConnection, Error> {
    let mut connection = options.connect().await.map_err(|error| match error {
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) => Error::new(mysql_tls_advice(&error)),
        error => error.into(),
    })?;
    connection.execute(BEGIN).await?;
    Ok(connection)
}

/// Converts literals from the connection's zone to UTC, into one column each. In the hour that
/// repeats when clocks go back it takes the later instant, so that no fresh time looks an hour old.
pub fn to_utc_sql(literals: impl Iterator<Item = String>) -> String {
    let columns = literals.map(|local| {
        let utc = format!("CONVERT_TZ({local}, @@time_zone, '+00:00')");
        let later = format!("{utc} + INTERVAL 1 HOUR");
        format!("IF(CONVERT_TZ({later}, '+00:00', @@time_zone) = {local}, {later}, {utc})")
    });
    format!("SELECT {}", Vec::from_iter(columns).join(", "))
}

/// Only MariaDB executes the first comment, and only MySQL the second.
pub fn timeout_sql(left: Duration) -> String {
    let (milliseconds, seconds) = (left.as_millis(), left.as_secs_f64());
    format!(
        "SET lock_wait_timeout = {}, /*M! max_statement_time = {seconds:.3} */ /*!50708 max_execution_time = {milliseconds} */",
        seconds.ceil()
    )
}

pub fn column_type(info: &MySqlTypeInfo) -> ColumnType {
    match info.name() {
        "FLOAT" | "DOUBLE" => ColumnType::Float,
        "DATETIME" => ColumnType::LocalTimestamp(TimeZone::UTC),
        "TIMESTAMP" => ColumnType::Timestamp,
        "BIT" => ColumnType::Bits,
        "GEOMETRY" => ColumnType::Binary,
        // The type's name can't be used: it is BLOB for text with a binary collation, such as
        // MariaDB's JSON.
        _ if <[u8] as Type<MySql>>::compatible(info) && !<str as Type<MySql>>::compatible(info) => {
            ColumnType::Binary
        }
        _ => ColumnType::Plain,
    }
}

pub fn value(row: &MySqlRow, index: usize, column_type: &ColumnType) -> sqlx::Result<Value> {
    let Some(bytes) = row.try_get_unchecked::<Option<&[u8]>, _>(index)? else {
        return Ok(Value::Null);
    };
    let column = row.try_column(index)?;
    let type_name = column.type_info().name();
    // MariaDB sends the bits of an expression, such as `max(up)`, as digits.
    let is_digits = || {
        matches!(column.origin(), ColumnOrigin::Expression) && bytes.iter().all(u8::is_ascii_digit)
    };
    Ok(match (column_type, type_name) {
        (ColumnType::Binary, _) => Value::Bytes(bytes.into()),
        (ColumnType::Bits, _) if is_digits() => {
            Value::Number(String::from_utf8_lossy(bytes).into())
        }
        (ColumnType::Bits, _) => {
            let number = bytes
                .iter()
                .fold(0, |number: u64, byte| number << 8 | u64::from(*byte));
            Value::Number(number.to_string().into())
        }
        // MySQL's "zero date" means no date.
        (_, "DATE" | "DATETIME" | "TIMESTAMP") if bytes.starts_with(b"0000-00-00") => Value::Null,
        // As text, a large cursor value would be compared as a float, and lose digits.
        (_, "BIGINT" | "BIGINT UNSIGNED" | "DECIMAL") => {
            Value::Number(String::from_utf8_lossy(bytes).into())
        }
        _ => Value::text(bytes),
    })
}
