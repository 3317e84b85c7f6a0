//! Finds what a database lacks for `follow`, and the statement that mends each thing.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use super::catalog::{Publication, Relation, is_true, literal, text};
use super::config::Follow;
use super::pgoutput::WatchedTables;
use super::replication::Replication;
use super::transforms;
use crate::model::{Limits, Mode};
use crate::sources::Error;
use crate::sources::poll::PollContext;
use crate::sources::sql::query::Dbms;
use crate::sources::sql::schema::Schema;
use crate::sources::sql::transaction::ReadTransaction;
use crate::sources::sql::value::Row;

/// The replication client asks for an option that PostgreSQL 14 introduced.
const MIN_VERSION: u32 = 14;
const MIN_STANDBY_VERSION: u32 = 16;

/// Amazon RDS gives the right to replicate through a role.
const SERVER: &str = "SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(),
        current_setting('wal_level'), quote_ident(rolname),
        rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'member'), false)
    FROM pg_roles WHERE rolname = session_user";

/// Preparing a statement locks each table that it reads, also through views.
const LOCKED_TABLES: &str = "SELECT c.oid FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND c.relkind <> 'v' AND c.relkind <> 'i'
        AND c.relnamespace <> 'pg_catalog'::regnamespace ORDER BY 1";

/// Something about the database that keeps `follow` from working fully.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = FollowFinding)]
pub(crate) struct Finding {
    pub impact: Impact,
    pub problem: String,
    /// The SQL that mends it, for the database's admin to run.
    pub statement: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FollowImpact)]
pub(crate) enum Impact {
    /// The source can only poll.
    PreventsFollowing,
    /// Some changes are noticed at once, but cost a full poll.
    CausesFullPolls,
    /// The changes of a table that `follow.tables` does not list wait for the next poll.
    DelaysChanges,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)?;
        (self.statement.iter()).try_for_each(|statement| write!(f, ". Run: {statement}"))
    }
}

#[derive(Default)]
pub(super) struct Prerequisites {
    /// In the order in which their statements are to be run.
    pub findings: Vec<Finding>,
    pub watched: WatchedTables,
}

/// Inspects the database and signs in for replication, but creates no slot.
pub(in crate::sources::sql) async fn check(
    follow: &Follow,
    context: &PollContext,
) -> Result<Vec<Finding>, Error> {
    let mut transaction = follow.queries.connector.open(context).await?;
    let mut found = Prerequisites::inspect(follow, &mut transaction, &context.limits).await?;
    transaction.close().await;
    if found.require().is_ok()
        && let Err(error) = Replication::connect(follow).await
    {
        found.lacks(format!("a replication connection fails: {error}"), None);
    }
    Ok(found.findings)
}

impl Prerequisites {
    pub async fn inspect(
        follow: &Follow,
        transaction: &mut ReadTransaction,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let mut this = Self::default();
        if !this.inspect_server(&transaction.one(SERVER.to_owned(), 5).await?) {
            return Ok(this);
        }
        let schema = follow.queries.describe(transaction, limits).await?;
        let read_tables = transaction.plain_rows(LOCKED_TABLES.to_owned(), 1).await?;
        if let Err(error) = schema.main().query.find_column(&follow.config.column) {
            this.lacks(format!("follow.column: {error}"), None);
        }
        let publication = Publication::read(&follow.config.publication, transaction).await?;
        let mut unpublished = Vec::new();
        for (table, column) in &follow.config.tables {
            let oid = format!("to_regclass({})", literal(&Dbms::Postgres.table(table)?));
            let family = Relation::family(&oid, column, transaction).await?;
            unpublished.extend(this.inspect_table(table, column, &family, &publication));
        }
        this.inspect_publication(&publication, &unpublished, follow.mode);
        for row in read_tables {
            let oid = row[0].parse().unwrap_or_default();
            if !this.watched.contains_key(&oid) {
                let family = Relation::family(&oid.to_string(), "", transaction).await?;
                this.inspect_unlisted_table(&family, &publication);
            }
        }
        this.inspect_transforms(follow, &schema, transaction)
            .await?;
        Ok(this)
    }

    /// Makes each change cause a full poll if the logged values would not find its rows.
    async fn inspect_transforms(
        &mut self,
        follow: &Follow,
        schema: &Schema,
        transaction: &mut ReadTransaction,
    ) -> Result<(), Error> {
        let is_followed = |word: &str| follow.config.tables.values().any(|column| column == word);
        let is_boundary = |letter: char| !letter.is_alphanumeric() && letter != '_';
        for part in &schema.parts {
            let followed = || part.query.find_column(&follow.config.column).ok();
            let Some(column) = part.parent.or_else(followed) else {
                continue;
            };
            let mut found = transforms::of_column(&part.query, column, transaction).await?;
            // A nest's `parent` may be made of other columns, if `follow.column` is not the key.
            found.retain(|one| part.parent.is_none() || one.split(is_boundary).any(is_followed));
            if let Some(expression) = found.first() {
                self.watched.values_mut().for_each(|column| *column = None);
                self.findings.push(Finding {
                    impact: Impact::CausesFullPolls,
                    problem: format!(
                        "{} is computed as {expression}, so each change takes a full poll; return the \
                         table's column as it is, and follow that",
                        part.query.columns[column].name
                    ),
                    statement: None,
                });
            }
        }
        Ok(())
    }

    /// Fails with all findings, if one prevents following.
    pub fn require(&self) -> Result<(), Error> {
        if (self.findings.iter()).all(|one| one.impact != Impact::PreventsFollowing) {
            return Ok(());
        }
        let needed = (self.findings.iter()).filter(|one| one.impact != Impact::DelaysChanges);
        let texts = Vec::from_iter(needed.map(Finding::to_string));
        Err(Error::new(texts.join(" Also, ")))
    }

    /// Returns whether the server is new enough for the other checks.
    fn inspect_server(&mut self, row: &Row) -> bool {
        let (version, is_standby) = (row[0].parse().unwrap_or(0), is_true(&row[1]));
        let (needed, server) = match is_standby {
            true => (MIN_STANDBY_VERSION, "a standby"),
            false => (MIN_VERSION, "the server"),
        };
        if version < needed {
            let problem =
                format!("{server} must be PostgreSQL {needed} or later, and is {version}");
            self.lacks(problem, None);
            return false;
        }
        let (level, role) = (text(&row[2]), text(&row[3]));
        if level != "logical" {
            self.lacks(
                format!(
                    "wal_level is {level} and must be logical, which takes a restart of the server"
                ),
                Some("ALTER SYSTEM SET wal_level = logical;".to_owned()),
            );
        }
        if !is_true(&row[4]) {
            let statement = format!("ALTER ROLE {role} REPLICATION;");
            self.lacks(
                format!("the role {role} may not replicate"),
                Some(statement),
            );
        }
        true
    }

    /// Returns the table's name in SQL, if it must be added to the publication.
    fn inspect_table(
        &mut self,
        table: &str,
        column: &str,
        family: &[Relation],
        publication: &Publication,
    ) -> Option<String> {
        let fault = match family.first() {
            None => Some("does not exist; write its name in its exact case".to_owned()),
            Some(own) if !matches!(own.kind, 'r' | 'p') => {
                Some("is not a table; for a view, list the tables that it reads".to_owned())
            }
            Some(own) if !own.has_column => Some(format!("has no column {column:?}")),
            Some(_) => None,
        };
        if let Some(fault) = fault {
            self.lacks(format!("follow.tables: {table} {fault}"), None);
            return None;
        }
        for relation in family {
            self.watched.insert(relation.oid, Some(column.to_owned()));
            for oid in publication.oids_for(relation) {
                self.watched.insert(oid, Some(column.to_owned()));
            }
            let name = &relation.name;
            let is_logged = relation.kind == 'r' || publication.tables.contains_key(&relation.oid);
            if is_logged && publication.has_updates_or_deletes && !relation.column_is_identity {
                self.findings.push(Finding {
                    impact: Impact::CausesFullPolls,
                    problem: format!(
                        "the replica identity of {name} lacks {column:?}, so the log does not say \
                         which key an update or a deletion had"
                    ),
                    statement: Some(format!("ALTER TABLE {name} REPLICA IDENTITY FULL;")),
                });
            }
            if publication.tables.get(&relation.oid) == Some(&true) {
                let alter = format!("ALTER PUBLICATION {}", publication.name);
                self.lacks(
                    format!("the publication has only some rows of {name}"),
                    Some(format!(
                        "{alter} DROP TABLE {name}; {alter} ADD TABLE {name};"
                    )),
                );
            }
        }
        (!publication.covers(family)).then(|| family[0].name.clone())
    }

    fn inspect_publication(&mut self, publication: &Publication, lacking: &[String], mode: Mode) {
        let (name, tables) = (&publication.name, lacking.join(", "));
        if !publication.exists {
            let statement = format!("CREATE PUBLICATION {name} FOR TABLE {tables};");
            let problem = format!("the publication {name} does not exist");
            return self.lacks(problem, (!lacking.is_empty()).then_some(statement));
        }
        if !lacking.is_empty() {
            let statement = format!("ALTER PUBLICATION {name} ADD TABLE {tables};");
            self.lacks(
                format!("the publication {name} lacks {tables}"),
                Some(statement),
            );
        }
        // A stream may be a log, to which rows are only added.
        if !(publication.has_all_changes || mode == Mode::Stream && publication.has_inserts) {
            self.lacks(
                format!("the publication {name} leaves out some kinds of change"),
                Some(format!(
                    "ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate');"
                )),
            );
        }
    }

    /// For a table that the queries read, such as one to look names up in, and that has no key.
    fn inspect_unlisted_table(&mut self, family: &[Relation], publication: &Publication) {
        for oid in family.iter().flat_map(|one| publication.oids_for(one)) {
            self.watched.entry(oid).or_default();
        }
        let Some(Relation { name, kind, .. }) = family.first() else {
            return;
        };
        if !matches!(kind, 'r' | 'p') || !publication.covers(family) {
            self.findings.push(Finding {
                impact: Impact::DelaysChanges,
                problem: format!(
                    "the query also reads {name}, whose changes wait for the next poll"
                ),
                statement: None,
            });
        }
    }

    fn lacks(&mut self, problem: String, statement: Option<String>) {
        self.findings.push(Finding {
            impact: Impact::PreventsFollowing,
            problem,
            statement,
        });
    }
}
