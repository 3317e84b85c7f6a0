//! The rules for the database URL of a sandboxed source.

use std::path::{Path, PathBuf};

use url::Url;

use crate::sources::Error;

/// The URL parameters that name files.
const FILE_PARAMETERS: [&str; 8] = [
    "sslrootcert",
    "ssl-root-cert",
    "sslca",
    "ssl-ca",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
];

/// The allowed parameters besides [`FILE_PARAMETERS`]. None names a server, socket or credential.
const PLAIN_PARAMETERS: [&str; 7] = [
    "sslmode",
    "ssl-mode",
    "application_name",
    "options",
    "charset",
    "collation",
    "statement-cache-capacity",
];

/// The driver takes these variables from the environment and can't unset them. Each is listed with
/// the parameters that override it.
const INHERITED: [(&str, &[&str]); 4] = [
    ("PGSSLCERT", &["sslcert", "ssl-cert"]),
    ("PGSSLKEY", &["sslkey", "ssl-key"]),
    ("PGHOSTADDR", &[]),
    ("PGOPTIONS", &[]),
];

pub(super) fn names_file(parameter: &str, value: &str) -> bool {
    FILE_PARAMETERS.contains(&parameter) && !matches!(value, "" | "system")
}

pub(super) fn is_plain_parameter(name: &str) -> bool {
    PLAIN_PARAMETERS.contains(&name) || FILE_PARAMETERS.contains(&name)
}

/// Keeps a source from connecting with the service's own identity. Refuses URLs that would, and
/// sets the defaults that the driver would otherwise take from the environment and `~/.pgpass`.
pub(super) fn restrict_url(url: &mut Url) -> Result<(), Error> {
    let host = url.host_str().unwrap_or_default();
    // Over a Unix socket, the server would authenticate the service's OS user.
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
            [&PLAIN_PARAMETERS[..], &FILE_PARAMETERS]
                .concat()
                .join(", ")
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

/// The TLS files that a server's URL names.
pub(super) fn files(url: &str, folder: &Path) -> Vec<PathBuf> {
    let Ok(url) = Url::parse(url) else {
        return Vec::new();
    };
    (url.query_pairs())
        .filter(|(name, value)| names_file(name, value))
        .map(|(_, path)| folder.join(&*path))
        .collect()
}
