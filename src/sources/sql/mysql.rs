//! Reading MySQL and MariaDB, by the text protocol.

use std::time::Duration;

use sqlx::mysql::{MySqlConnectOptions, MySqlRow, MySqlTypeInfo};
use sqlx::{
    Column, ColumnOrigin, ConnectOptions, Executor, MySql, MySqlConnection, Row, Type, TypeInfo,
};

use super::value::{ColumnType, Value};

const BEGIN: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    START TRANSACTION WITH CONSISTENT SNAPSHOT";

pub async fn begin(options: &MySqlConnectOptions) -> sqlx::Result<MySqlConnection> {
    // Keep the server's sql_mode, so that a query means the same as in the admin's own client.
    let options = options
        .clone()
        .pipes_as_concat(false)
        .no_engine_substitution(false);
    let mut connection = options
        .timezone(Some("+00:00".to_owned()))
        .connect()
        .await?;
    connection.execute(BEGIN).await?;
    Ok(connection)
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
        "DATETIME" | "TIMESTAMP" => ColumnType::Timestamp,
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
