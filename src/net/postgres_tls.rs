//! Where a PostgreSQL server is, and what the TLS parameters of its URL mean to libpq.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::database_tls::{is_loopback, parameter};
use super::tls::{provider, read_pem};

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

pub(super) enum Address {
    Tcp(String, u16),
    Socket(PathBuf),
}

pub(super) struct PostgresServer {
    pub options: PgConnectOptions,
    pub address: Address,
    pub mode: PgSslMode,
    /// The only authorities that are trusted. Without it, `verify-full` trusts the system's.
    pub root_file: Option<String>,
    client_files: Option<(String, String)>,
}

impl PostgresServer {
    /// What the URL leaves out comes from libpq's environment variables.
    pub fn new(url: &Url) -> Result<Self, String> {
        let setting = |names: &[&str], variable: &str| {
            parameter(url, names).or_else(|| std::env::var(variable).ok().filter(|v| !v.is_empty()))
        };
        let options = PgConnectOptions::from_url(url)
            .map_err(|e| crate::model::root_cause(&e).to_string())?;
        let (host, port) = (options.get_host(), options.get_port());
        let folder = options.get_socket().map(PathBuf::as_path);
        let address = match folder.or(host.starts_with('/').then_some(Path::new(host))) {
            Some(folder) => Address::Socket(folder.join(format!(".s.PGSQL.{port}"))),
            None => {
                let host = setting(&["hostaddr"], "PGHOSTADDR").unwrap_or(host.to_owned());
                Address::Tcp(host.trim_matches(['[', ']']).to_owned(), port)
            }
        };
        let mode = setting(&["sslmode", "ssl-mode"], "PGSSLMODE").map(|mode| mode.parse());
        let mode = mode
            .transpose()
            .map_err(|e: sqlx::Error| crate::model::root_cause(&e).to_string())?;
        let mut root_file = setting(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT")
            .or_else(default_root_file);
        let is_system = root_file.take_if(|file| file == "system").is_some();
        let mode = match (mode, &address) {
            (None | Some(PgSslMode::VerifyFull), Address::Tcp(..)) if is_system => {
                PgSslMode::VerifyFull
            }
            (_, Address::Socket(_)) => PgSslMode::Disable,
            _ if is_system => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            (Some(PgSslMode::VerifyCa), _) if root_file.is_none() => {
                return Err("sslmode=verify-ca needs sslrootcert=FILE; \
                    for the system's authorities, write sslmode=verify-full"
                    .into());
            }
            (Some(mode), _) => mode,
            (None, Address::Tcp(host, _)) if is_loopback(host) => PgSslMode::Prefer,
            (None, _) => PgSslMode::VerifyFull,
        };
        let client_files = match (
            setting(&["sslcert", "ssl-cert"], "PGSSLCERT"),
            setting(&["sslkey", "ssl-key"], "PGSSLKEY"),
        ) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            _ => None,
        };
        Ok(Self {
            options,
            address,
            mode,
            root_file,
            client_files,
        })
    }

    /// Reads the certificates' files, so call it on a thread that may block.
    pub fn tls_config(&self) -> Result<ClientConfig, String> {
        let checks_name = matches!(self.mode, PgSslMode::VerifyFull);
        let trusted = match &self.root_file {
            Some(file) => Some(certificates(file)?),
            None => checks_name.then(|| SYSTEM_ROOTS.clone()),
        };
        let verifier = Verifier {
            trusted,
            checks_name,
            algorithms: provider().signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.client_files else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes());
        let key = key.map_err(|error| format!("sslkey: {error}"))?;
        (builder.with_client_auth_cert(certificates(certificate)?, key))
            .map_err(|error| format!("sslcert: {error}"))
    }
}

fn default_root_file() -> Option<String> {
    let file = std::env::home_dir()?.join(".postgresql/root.crt");
    file.exists().then(|| file.to_string_lossy().into_owned())
}

/// An environment variable may hold the PEM text in place of a file's name.
fn pem(file: &str) -> Result<String, String> {
    match file.trim_start().starts_with("-----BEGIN") {
        true => Ok(file.to_owned()),
        false => read_pem(file.as_ref()),
    }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem(file)?.as_bytes()).collect();
    (found.ok().filter(|all| !all.is_empty()))
        .ok_or_else(|| format!("{file:.200}: holds no certificate in PEM"))
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any server, even one whose certificate is too old a kind for rustls to parse.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            intermediates,
            now,
            algorithms,
        ) {
            // PostgreSQL's manual makes a self-signed certificate that is marked as an authority.
            // The dates are checked before that mark.
            Err(error)
                if error.to_string().contains("CaUsedAsEndEntity")
                    && trusted.contains(certificate) => {}
            result => result?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trusted {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trusted {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::PostgresServer;

    #[test]
    fn a_server_on_another_host_is_verified_unless_the_url_says_otherwise() {
        for (rest, expected) in [
            ("db.example.org/d", "VerifyFull"),
            ("192.0.2.1/d?sslrootcert=ca.pem", "VerifyFull"),
            ("localhost/d?host=db.example.org", "VerifyFull"),
            ("localhost/d?hostaddr=192.0.2.1", "VerifyFull"),
            ("db.example.org/d?sslmode=disable", "Disable"),
            ("localhost/d", "Prefer"),
            ("[::1]/d", "Prefer"),
            ("%2Frun%2Fpostgresql/d?sslmode=require", "Disable"),
            ("localhost/d?sslrootcert=system", "VerifyFull"),
            (
                "h/d?sslrootcert=system&sslmode=require",
                "sslrootcert=system needs",
            ),
            ("h/d?sslmode=verify-ca", "sslmode=verify-ca needs"),
        ] {
            let server = PostgresServer::new(&format!("postgres://u@{rest}").parse().unwrap());
            let outcome = server.map_or_else(|error| error, |server| format!("{:?}", server.mode));
            assert!(outcome.starts_with(expected), "{rest}: {outcome}");
        }
    }
}
