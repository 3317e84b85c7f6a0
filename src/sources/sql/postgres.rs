//! Reading PostgreSQL. Rows are fetched in text format, which every type has, even an extension's.

use std::time::Duration;

use jiff::tz::TimeZone;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgRow, PgTypeInfo, PgTypeKind};
use sqlx::{ConnectOptions, Executor, PgConnection, Row, ValueRef};
use url::Url;

use super::encoding::Block;
use super::value::{ColumnType, Value};
use crate::net::PostgresProxy;

/// The driver has set dates to ISO.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL bytea_output = hex; SET LOCAL intervalstyle = iso_8601; SET LOCAL lc_monetary = 'C';
    SET LOCAL extra_float_digits = 3";

/// The zone's name, and 1 if its offset is zero in each of the coming twelve months.
pub const SERVER_ZONE: &str = "SELECT current_setting('timezone'),
        bool_and(extract(timezone FROM now() + n * interval '1 month') = 0)::int
    FROM generate_series(0, 11) AS n";

pub const OPEN_TRANSACTIONS: &str =
    "SELECT txid_snapshot_xmin(s), txid_snapshot_xmax(s) FROM txid_current_snapshot() AS s";

pub async fn connect(url: &Url) -> sqlx::Result<PgConnection> {
    let proxy = PostgresProxy::in_server_zone(url)?;
    let options = PgConnectOptions::from_url(proxy.url())?.disable_statement_logging();
    let name = options.get_application_name().unwrap_or("pathbell");
    // A pooler refuses `extra_float_digits` as a startup parameter, and would leak named statements
    // to other clients.
    let options = options
        .clone()
        .extra_float_digits(None)
        .statement_cache_capacity(0);
    options.application_name(name).connect().await
}

pub async fn begin(mut connection: PgConnection) -> sqlx::Result<PgConnection> {
    connection.execute(BEGIN).await?;
    Ok(connection)
}

pub fn timeout_sql(left: Duration) -> String {
    format!("SET LOCAL statement_timeout = {}", left.as_millis())
}

pub fn hint(error: &PgDatabaseError) -> Option<&str> {
    error.hint()
}

pub fn column_type(info: &PgTypeInfo) -> ColumnType {
    // The OIDs of built-in types never change.
    const BOOL: u32 = 16;
    const BYTEA: u32 = 17;
    const XML: u32 = 142;
    const FLOAT4: u32 = 700;
    const FLOAT8: u32 = 701;
    const MONEY: u32 = 790;
    const BOX_ARRAY: u32 = 1020;
    const BPCHAR: u32 = 1042;
    const TIMESTAMP: u32 = 1114;
    const TIMESTAMPTZ: u32 = 1184;
    const TIMETZ: u32 = 1266;
    match (info.oid().map_or(0, |oid| oid.0), info.kind()) {
        (BOOL, _) => ColumnType::Boolean,
        (BYTEA, _) => ColumnType::Hex,
        (XML, _) => ColumnType::Xml,
        (FLOAT4 | FLOAT8, _) => ColumnType::Float,
        (MONEY, _) => ColumnType::Money,
        (BPCHAR, _) => ColumnType::Padded,
        (TIMESTAMP, _) => ColumnType::LocalTimestamp(TimeZone::UTC),
        (TIMESTAMPTZ, _) => ColumnType::Timestamp,
        (TIMETZ, _) => ColumnType::TimeWithOffset,
        // The only array type whose items are not separated by commas.
        (BOX_ARRAY, _) => ColumnType::Plain,
        (_, PgTypeKind::Domain(base)) => column_type(base),
        (_, PgTypeKind::Array(item)) => ColumnType::Array(column_type(item).into()),
        _ => ColumnType::Plain,
    }
}

/// Like [`value`], without an allocation.
pub fn push_value(block: &mut Block, row: &PgRow, index: usize) -> sqlx::Result<()> {
    let value = row.try_get_raw(index)?;
    block.push_text((!value.is_null()).then(|| value.as_bytes().unwrap_or_default()));
    Ok(())
}

pub fn value(row: &PgRow, index: usize, _: &ColumnType) -> sqlx::Result<Value> {
    Ok(row
        .try_get_raw(index)?
        .as_bytes()
        .map_or(Value::Null, Value::text))
}
