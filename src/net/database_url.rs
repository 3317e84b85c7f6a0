//! Parses and validates the URL of a database server.

use url::Url;

use super::database_tls::with_mysql_tls_mode;
use super::postgres_tls::PostgresServer;
use crate::model::nearest;

/// The parameters that the drivers support. They silently ignore any other, even one that asks for
/// TLS.
const COMMON_PARAMETERS: [&str; 8] = [
    "sslmode",
    "ssl-mode",
    "ssl-ca",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
    "statement-cache-capacity",
];
const POSTGRES_PARAMETERS: [&str; 10] = [
    "sslrootcert",
    "ssl-root-cert",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const MYSQL_PARAMETERS: [&str; 7] = [
    "sslca",
    "charset",
    "collation",
    "tls-sni-servername",
    "socket",
    "timezone",
    "time-zone",
];

/// A MySQL URL gets its default TLS mode. Errors don't quote the URL, which may hold a password.
pub(crate) fn database_url(text: &str) -> Result<Url, String> {
    const HINT: &str = "in a password, write / as %2F, ? as %3F and # as %23";
    let url = Url::parse(text).map_err(|error| format!("{error}; {HINT}"))?;
    let misplaced_password =
        url.path().contains('@') || url.query_pairs().any(|(name, _)| name.contains('@'));
    if misplaced_password || url.fragment().is_some() || url.cannot_be_a_base() {
        return Err(format!(
            "must be written SCHEME://USER:PASSWORD@HOST/DATABASE; {HINT}"
        ));
    }
    let is_postgres = url.scheme().starts_with("postgres");
    let known = match is_postgres {
        true => [&COMMON_PARAMETERS[..], &POSTGRES_PARAMETERS].concat(),
        false => [&COMMON_PARAMETERS[..], &MYSQL_PARAMETERS].concat(),
    };
    // A name may have a suffix, as in `options[search_path]`.
    let is_known = |name: &str| name.split('[').take(1).any(|name| known.contains(&name));
    let Some((name, _)) = url.query_pairs().find(|(name, _)| !is_known(name)) else {
        return match is_postgres {
            true => PostgresServer::new(&url).map(|_| url),
            false => Ok(with_mysql_tls_mode(url)),
        };
    };
    let advice = match nearest(&name, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("remove it, or use one of {}", known.join(", ")),
    };
    Err(format!("the parameter {name:?} is not supported; {advice}"))
}

#[cfg(test)]
mod tests {
    use super::database_url;

    #[test]
    fn an_unsupported_parameter_is_refused_without_showing_its_value() {
        for (url, advice) in [
            (
                "mysql://u@h/d?sslMode=VERIFY_IDENTITY",
                "did you mean sslmode?",
            ),
            ("mysql://u@h/d?sslrootcert=secret", "is not supported"),
            ("postgres://u@h/d?ssl=true", "sslmode"),
            ("postgres://u@h/d?sslpassword=secret", "is not supported"),
            ("postgres://u:secret#1@h/d", "%23"),
        ] {
            let error = database_url(url).unwrap_err();
            assert!(
                error.contains(advice) && !error.contains("secret"),
                "{error}"
            );
        }
        database_url("postgresql://u@h/d?sslmode=verify-full&sslrootcert=ca.pem").unwrap();
        database_url("postgres://u@h/d?options[search_path]=grid").unwrap();
    }
}
