//! Keeping a database source within its [`Confinement`].

use std::path::{Path, PathBuf};

use url::Url;

use super::database::{Engine, FILE_PARAMETERS, Snapshot};
use super::value::Value;
use crate::sources::{Confinement, Error};

/// With [`FILE_PARAMETERS`], those that name no server, socket or credential.
const SETTINGS: [&str; 7] = [
    "sslmode",
    "ssl-mode",
    "application_name",
    "options",
    "charset",
    "collation",
    "statement-cache-capacity",
];

/// The driver takes these from the environment, and offers no way to unset them.
const INHERITED: [(&str, &[&str]); 4] = [
    ("PGSSLCERT", &["sslcert", "ssl-cert"]),
    ("PGSSLKEY", &["sslkey", "ssl-key"]),
    ("PGHOSTADDR", &[]),
    ("PGOPTIONS", &[]),
];

pub(in crate::sources) fn is_plain_parameter(name: &str) -> bool {
    SETTINGS.contains(&name) || FILE_PARAMETERS.contains(&name)
}

/// Refuses a server's URL that would borrow the service's identity, and fills the gaps that the
/// driver would fill from the environment and `~/.pgpass`.
pub(super) fn close_gaps(url: &mut Url) -> Result<(), Error> {
    let host = url.host_str().unwrap_or_default();
    // Over a Unix socket, a server knows its client as the service's own user.
    if host.is_empty() || host.contains('%') || url.username().is_empty() {
        return Err(Error::denied(
            "must name a user and a host, not a socket, as in SCHEME://USER:PASSWORD@HOST/DATABASE",
        ));
    }
    if url
        .query_pairs()
        .any(|(name, _)| !is_plain_parameter(&name))
    {
        return Err(Error::denied(format_args!(
            "has a parameter that only the configuration may use; allowed here: {}",
            [&SETTINGS[..], &FILE_PARAMETERS].concat().join(", ")
        )));
    }
    if !url.scheme().starts_with("postgres") {
        return Ok(());
    }
    for (variable, parameters) in INHERITED {
        let is_overridden = url.query_pairs().any(|(name, value)| {
            let shows_no_certificate =
                matches!(&*name, "sslmode" | "ssl-mode") && value == "disable";
            parameters.contains(&&*name) || !parameters.is_empty() && shows_no_certificate
        });
        if !is_overridden && std::env::var_os(variable).is_some() {
            return Err(Error::denied(format_args!(
                "would take {variable} from the service's environment; set that in the URL of database instead"
            )));
        }
    }
    if url.path().trim_start_matches('/').is_empty() {
        let user = url.username().to_owned();
        url.set_path(&user);
    }
    if url.port().is_none() {
        url.query_pairs_mut().append_pair("port", "5432");
    }
    if url.password().is_none() {
        url.query_pairs_mut().append_pair("password", "");
    }
    Ok(())
}

/// The certificates and keys that a server's URL names.
pub(super) fn files(url: &str, folder: &Path) -> Vec<PathBuf> {
    let Ok(url) = Url::parse(url) else {
        return Vec::new();
    };
    (url.query_pairs())
        .filter(|(name, _)| FILE_PARAMETERS.contains(&&**name))
        .map(|(_, path)| folder.join(&*path))
        .collect()
}

/// Asks the catalog, which no privilege or search path hides.
pub(super) async fn refuse_own(
    snapshot: &mut Snapshot,
    confinement: &Confinement,
) -> Result<(), Error> {
    let engine = snapshot.engine();
    let (table, column) = confinement.own_column;
    let [table, column] = [table, column].map(|name| engine.literal(&Value::Text(name.into())));
    let sql = match engine {
        Engine::Sqlite => format!(
            "SELECT name FROM sqlite_schema WHERE name = {table} AND instr(sql, {column})"
        ),
        Engine::Postgres => format!(
            "SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a
             ON a.attrelid OPERATOR(pg_catalog.=) c.oid
             WHERE c.relname OPERATOR(pg_catalog.=) {table} AND a.attname OPERATOR(pg_catalog.=) {column}"
        ),
        Engine::MySql => return Ok(()),
    };
    match snapshot.all(&sql).await?.is_empty() {
        true => Ok(()),
        false => Err(Error::denied("is Pathbell's own database, or a copy of it")),
    }
}
