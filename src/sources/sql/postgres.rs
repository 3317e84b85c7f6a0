//! Reading PostgreSQL. Rows come in the text format, which every type has, an extension's too.

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgRow, PgTypeInfo, PgTypeKind};
use sqlx::{ConnectOptions, Executor, PgConnection, Row};

use super::value::{Shape, Value};

/// The driver has set dates to ISO and the time zone to UTC.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL bytea_output = hex; SET LOCAL intervalstyle = iso_8601; SET LOCAL lc_monetary = 'C';
    SET LOCAL extra_float_digits = 3";

pub async fn begin(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    let name = options.get_application_name().unwrap_or("pathbell");
    // A pooler refuses that parameter at the start, and would hand named statements on to others.
    let options = options
        .clone()
        .extra_float_digits(None)
        .statement_cache_capacity(0);
    let mut connection = options.application_name(name).connect().await?;
    connection.execute(BEGIN).await?;
    Ok(connection)
}

pub fn time_limit(left: Duration) -> String {
    format!("SET LOCAL statement_timeout = {}", left.as_millis())
}

pub fn hint(error: &PgDatabaseError) -> Option<&str> {
    error.hint()
}

pub fn shape(info: &PgTypeInfo) -> Shape {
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
        (BOOL, _) => Shape::Boolean,
        (BYTEA, _) => Shape::Hex,
        (XML, _) => Shape::Xml,
        (FLOAT4 | FLOAT8, _) => Shape::Float,
        (MONEY, _) => Shape::Money,
        (BPCHAR, _) => Shape::Padded,
        (TIMESTAMP | TIMESTAMPTZ, _) => Shape::Timestamp,
        (TIMETZ, _) => Shape::TimeWithOffset,
        // The one array whose items are not parted by commas.
        (BOX_ARRAY, _) => Shape::Plain,
        (_, PgTypeKind::Domain(base)) => shape(base),
        (_, PgTypeKind::Array(item)) => Shape::Array(shape(item).into()),
        _ => Shape::Plain,
    }
}

pub fn value(row: &PgRow, index: usize, _: &Shape) -> sqlx::Result<Value> {
    Ok(row
        .try_get_raw(index)?
        .as_bytes()
        .map_or(Value::Null, Value::text))
}

/// The items of an array such as `{{1,NULL},{"a \"b\"",4}}`, in order and without the NULLs.
pub fn array_items(array: &str) -> Vec<String> {
    // Bounds may come first, as in `[0:1]={1,2}`. The catalog's vectors have spaces and no braces.
    let Some((_, items)) = array.split_once('{') else {
        return array.split_whitespace().map(str::to_owned).collect();
    };
    let mut found = Vec::new();
    let mut item = String::new();
    let (mut in_quotes, mut was_quoted) = (false, false);
    let mut characters = items.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => item.extend(characters.next()),
            '"' => (in_quotes, was_quoted) = (!in_quotes, true),
            '{' | '}' | ',' if !in_quotes => {
                let item = std::mem::take(&mut item);
                if std::mem::take(&mut was_quoted) || !matches!(item.as_str(), "" | "NULL") {
                    found.push(item);
                }
            }
            _ => item.push(character),
        }
    }
    found
}
