//! The TLS crypto provider, reading PEM files, and readable TLS errors.

use std::path::Path;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::model::{decode_text, root_cause};

pub(crate) fn read_pem(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(decode_text(&bytes, None).text.into_owned())
}

/// The certificates in a `ca_file`. It is an error if there are none.
pub(crate) fn read_authorities(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    let cause = match found {
        Ok(all) if !all.is_empty() => return Ok(all),
        Ok(_) => "no line says -----BEGIN CERTIFICATE-----".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("{}: {cause}", path.display()))
}

/// The root cause of a failed connection, with advice for TLS errors that give only a code.
pub(crate) fn cause_of(error: &(dyn std::error::Error + 'static)) -> String {
    const ADVICE: [(&str, &str); 3] = [
        (
            "UnknownIssuer",
            "name the authority of the server's certificate in ca_file",
        ),
        (
            "CaUsedAsEndEntity",
            "the server's certificate is marked as an authority; issue it with basicConstraints=CA:FALSE",
        ),
        (
            "UnsupportedCertVersion",
            "a certificate, the server's or that in cert_file, is not of X.509 version 3",
        ),
    ];
    let cause = root_cause(error).to_string();
    match ADVICE.iter().find(|(fault, _)| cause.contains(fault)) {
        Some((_, advice)) => format!("{cause}; {advice}"),
        None => cause,
    }
}

/// Makes ring the crypto provider of every TLS client in the process.
pub(crate) fn install_provider() {
    // This fails only if a provider is installed already.
    let _ = provider().install_default();
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere"
)]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
