//! What PostgreSQL's catalog says about a publication and its tables.

use std::collections::BTreeMap;

use crate::sources::Error;
use crate::sources::sql::query::Dbms;
use crate::sources::sql::transaction::ReadTransaction;
use crate::sources::sql::value::{Row, Value};

pub(super) struct Publication {
    /// Its name as it is written in SQL.
    pub name: String,
    pub exists: bool,
    pub has_inserts: bool,
    pub has_updates_or_deletes: bool,
    pub has_all_changes: bool,
    /// By OID, whether the table has a row filter.
    pub tables: BTreeMap<u32, bool>,
}

/// A table, or one of its partitions or children.
pub(super) struct Relation {
    pub oid: u32,
    pub name: String,
    /// As in `pg_class.relkind`.
    pub kind: char,
    pub has_column: bool,
    pub column_is_identity: bool,
    /// The OIDs under which its changes may be published: its own, and those above a partition.
    published_as: Vec<u32>,
}

impl Publication {
    /// One that does not exist is taken to have all kinds of change, as it will once it is created.
    pub async fn read(name: &str, transaction: &mut ReadTransaction) -> Result<Self, Error> {
        let name = literal(name);
        let sql = format!(
            "SELECT quote_ident({name}), p.oid IS NOT NULL, pubinsert, coalesce(pubupdate OR pubdelete, true),
                 pubinsert AND pubupdate AND pubdelete AND pubtruncate
             FROM (SELECT) AS one LEFT JOIN pg_publication p ON pubname = {name}"
        );
        let row = transaction.one(sql, 5).await?;
        // Only PostgreSQL 15 and later have the column `rowfilter`.
        let sql = format!(
            "SELECT c.oid, to_jsonb(p) ->> 'rowfilter' IS NOT NULL FROM pg_publication_tables p
             JOIN pg_namespace n ON n.nspname = p.schemaname
             JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = p.tablename WHERE pubname = {name}"
        );
        let tables = transaction.plain_rows(sql, 2).await?;
        let table = |row: &Row| Some((row[0].parse()?, is_true(&row[1])));
        Ok(Self {
            name: text(&row[0]),
            exists: is_true(&row[1]),
            has_inserts: is_true(&row[2]),
            has_updates_or_deletes: is_true(&row[3]),
            has_all_changes: is_true(&row[4]),
            tables: tables.iter().filter_map(table).collect(),
        })
    }

    pub fn oids_for(&self, relation: &Relation) -> impl Iterator<Item = u32> {
        let oids = relation.published_as.iter().copied();
        oids.filter(|oid| self.tables.contains_key(oid))
    }

    /// Whether it has each of the relations that hold rows.
    pub fn covers(&self, family: &[Relation]) -> bool {
        let mut with_rows = family.iter().filter(|one| one.kind == 'r');
        self.exists && with_rows.all(|one| self.oids_for(one).next().is_some())
    }
}

impl Relation {
    /// The table whose OID the SQL expression `oid` gives, and then all that inherit from it.
    pub async fn family(
        oid: &str,
        column: &str,
        transaction: &mut ReadTransaction,
    ) -> Result<Vec<Self>, Error> {
        let sql = format!(
            "WITH RECURSIVE family (oid, depth) AS (
                 SELECT {oid}::oid, 0 UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = family.oid)
             SELECT c.oid, c.oid::regclass, relkind, attnum IS NOT NULL,
                 relreplident = 'f' OR EXISTS (
                     SELECT FROM pg_index WHERE indrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])
                         AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END),
                 array_to_string(c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)), ' ')
             FROM family JOIN pg_class c ON c.oid = family.oid
             LEFT JOIN pg_attribute ON attrelid = c.oid AND attname = {} AND attnum > 0
             ORDER BY depth, c.oid",
            literal(column)
        );
        let relation = |row: &Row| Self {
            oid: row[0].parse().unwrap_or_default(),
            name: text(&row[1]),
            kind: row[2].parse().unwrap_or_default(),
            has_column: is_true(&row[3]),
            column_is_identity: is_true(&row[4]),
            published_as: text(&row[5]).split(' ').flat_map(str::parse).collect(),
        };
        let rows = transaction.plain_rows(sql, 6).await?;
        Ok(rows.iter().map(relation).collect())
    }
}

pub(super) fn literal(text: &str) -> String {
    Dbms::Postgres.literal(&Value::Text(text.into()))
}

pub(super) fn text(value: &Value) -> String {
    value.parse().unwrap_or_default()
}

pub(super) fn is_true(value: &Value) -> bool {
    value.bytes() == b"t"
}
