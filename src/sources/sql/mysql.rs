//! Reading MySQL and MariaDB, by the text protocol.

use std::time::Duration;

use sqlx::mysql::{MySqlConnectOptions, MySqlRow, MySqlTypeInfo};
use sqlx::{
    Column, ColumnOrigin, ConnectOptions, Executor, MySql, MySqlConnection, Row, Type, TypeInfo,
};

use super::value::{Shape, Value};

const BEGIN: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    START TRANSACTION WITH CONSISTENT SNAPSHOT";

pub async fn begin(options: &MySqlConnectOptions) -> sqlx::Result<MySqlConnection> {
    // The server's sql_mode stays, so that a query means what it does in the admin's own client.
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

/// Only MariaDB runs the first comment, and only MySQL the second.
pub fn time_limit(left: Duration) -> String {
    let (milliseconds, seconds) = (left.as_millis(), left.as_secs_f64());
    format!(
        "SET lock_wait_timeout = {}, /*M! max_statement_time = {seconds:.3} */ /*!50708 max_execution_time = {milliseconds} */",
        seconds.ceil()
    )
}

pub fn shape(info: &MySqlTypeInfo) -> Shape {
    match info.name() {
        "FLOAT" | "DOUBLE" => Shape::Float,
        "DATETIME" | "TIMESTAMP" => Shape::Timestamp,
        "BIT" => Shape::Bits,
        "GEOMETRY" => Shape::Binary,
        // The name would call text with a binary collation a BLOB, and so all of MariaDB's JSON.
        _ if <[u8] as Type<MySql>>::compatible(info) && !<str as Type<MySql>>::compatible(info) => {
            Shape::Binary
        }
        _ => Shape::Plain,
    }
}

pub fn value(row: &MySqlRow, index: usize, shape: &Shape) -> sqlx::Result<Value> {
    let Some(bytes) = row.try_get_unchecked::<Option<&[u8]>, _>(index)? else {
        return Ok(Value::Null);
    };
    let column = row.try_column(index)?;
    let type_name = column.type_info().name();
    // MariaDB sends the bits of an expression, such as `max(up)`, as digits.
    let is_spelt = || {
        matches!(column.origin(), ColumnOrigin::Expression) && bytes.iter().all(u8::is_ascii_digit)
    };
    Ok(match (shape, type_name) {
        (Shape::Binary, _) => Value::Bytes(bytes.into()),
        (Shape::Bits, _) if is_spelt() => Value::Number(String::from_utf8_lossy(bytes).into()),
        (Shape::Bits, _) => {
            let number = bytes
                .iter()
                .fold(0, |number: u64, byte| number << 8 | u64::from(*byte));
            Value::Number(number.to_string().into())
        }
        // The "zero date" stands for none.
        (_, "DATE" | "DATETIME" | "TIMESTAMP") if bytes.starts_with(b"0000-00-00") => Value::Null,
        // As text, a large cursor value would be compared as a float, and lose digits.
        (_, "BIGINT" | "BIGINT UNSIGNED" | "DECIMAL") => {
            Value::Number(String::from_utf8_lossy(bytes).into())
        }
        _ => Value::text(bytes),
    })
}
