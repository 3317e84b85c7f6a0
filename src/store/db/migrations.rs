//! The schema's migrations. One text serves both databases.

use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

/// Never edit a released migration: its checksum is stored.
pub(in crate::store) const MIGRATIONS: &[(&str, &str)] = &[
    (
        "schema",
        include_str!("../../../migrations/0001_schema.sql"),
    ),
    (
        "outbox",
        include_str!("../../../migrations/0002_outbox.sql"),
    ),
    ("names", include_str!("../../../migrations/0003_names.sql")),
    (
        "outages",
        include_str!("../../../migrations/0004_outages.sql"),
    ),
    (
        "quotas",
        include_str!("../../../migrations/0005_quotas.sql"),
    ),
    ("feeds", include_str!("../../../migrations/0006_feeds.sql")),
    (
        "conditions",
        include_str!("../../../migrations/0007_conditions.sql"),
    ),
    (
        "messages",
        include_str!("../../../migrations/0008_messages.sql"),
    ),
    (
        "organisation",
        include_str!("../../../migrations/0009_organisation.sql"),
    ),
    (
        "throughput",
        include_str!("../../../migrations/0010_throughput.sql"),
    ),
    ("forms", include_str!("../../../migrations/0011_forms.sql")),
    (
        "fill factor",
        include_str!("../../../migrations/0012_fill_factor.sql"),
    ),
    (
        "leaner indexes",
        include_str!("../../../migrations/0013_leaner_indexes.sql"),
    ),
];

/// Starts a line that is a comment to SQLite.
const ONLY_ON_POSTGRES: &str = "-- only on PostgreSQL: ";

pub(in crate::store) const NEWER: &str = "a newer Pathbell has written it; upgrade this one";

pub(in crate::store) fn migrator(is_sqlite: bool) -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        // A checkout with CRLF must give the same checksum.
        let sql = sql.replace('\r', "");
        let sql = match is_sqlite {
            // Only a key declared INTEGER is the row's own ID, and so needs no index.
            true => sql.replace("BIGINT", "INTEGER"),
            false => sql.replace(ONLY_ON_POSTGRES, ""),
        };
        let sql = AssertSqlSafe(sql).into_sql_str();
        Migration::new(version, (*name).into(), MigrationType::Simple, sql, false)
    });
    Migrator::with_migrations(migrations.collect())
}
