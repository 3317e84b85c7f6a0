//! A source's TLS files: the CAs that it trusts, and its client certificate.

use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::Error;
use super::keys::TlsKeys;
use super::sandbox::Access;
use crate::net::{cause_of, provider, read_authorities, read_pem};

pub(super) const INVALID_IDENTITY: &str =
    "must hold a PEM certificate, and it or key_file a private key without a passphrase";

#[derive(Clone)]
pub(super) struct CertificateFiles {
    ca_file: Option<PathBuf>,
    /// Also holds the private key, unless there is a `key_file`.
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

/// The contents of a source's [`CertificateFiles`].
#[derive(PartialEq)]
pub(super) struct Certificates {
    /// The trusted CAs. They replace the system's.
    pub ca_certificates: Option<Vec<CertificateDer<'static>>>,
    /// The client's certificate chain and private key, as PEM.
    pub identity: Option<String>,
}

impl CertificateFiles {
    pub fn new(config: &TlsKeys, folder: &Path) -> Result<Self, Error> {
        if config.key_file.is_some() && config.cert_file.is_none() {
            return Err(Error::of("key_file", "has no meaning without cert_file"));
        }
        let located = |path: &Option<PathBuf>| path.as_ref().map(|path| folder.join(path));
        Ok(Self {
            ca_file: located(&config.ca_file),
            cert_file: located(&config.cert_file),
            key_file: located(&config.key_file),
        })
    }

    /// Reads the files, with blocking I/O.
    pub fn read(&self, access: &Access) -> Result<Certificates, Error> {
        let files = self.checked(access)?;
        let read = |key: &str, path: Option<PathBuf>| {
            let pem = path.map(|path| read_pem(&path)).transpose();
            pem.map_err(|cause| Error::of(key, cause))
        };
        let ca_certificates = files.ca_file.as_deref().map(read_authorities).transpose();
        let key = read("key_file", files.key_file)?.unwrap_or_default();
        Ok(Certificates {
            ca_certificates: ca_certificates.map_err(|cause| Error::of("ca_file", cause))?,
            identity: read("cert_file", files.cert_file)?.map(|chain| chain + "\n" + &key),
        })
    }

    /// The resolved paths, if the sandbox allows all of them.
    fn checked(&self, access: &Access) -> Result<Self, Error> {
        let check_path = |key, path: &Option<PathBuf>| {
            let real = path.as_ref().map(|path| access.check_file(key, path));
            real.transpose()
        };
        // A sandbox violation takes priority: saving a source tolerates a missing file.
        let all = [
            check_path("ca_file", &self.ca_file),
            check_path("cert_file", &self.cert_file),
            check_path("key_file", &self.key_file),
        ];
        let mut errors = all.iter().filter_map(|checked| checked.as_ref().err());
        if let Some(denial) = errors.find(|error| error.is_denied()) {
            return Err(denial.clone());
        }
        let [ca_file, cert_file, key_file] = all;
        Ok(Self {
            ca_file: ca_file?,
            cert_file: cert_file?,
            key_file: key_file?,
        })
    }
}

impl Certificates {
    /// `None` if the source has no TLS files, so that the client's defaults apply.
    pub fn into_tls_config(self) -> Result<Option<ClientConfig>, Error> {
        if self.ca_certificates.is_none() && self.identity.is_none() {
            return Ok(None);
        }
        let system_roots = || rustls_native_certs::load_native_certs().certs;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.ca_certificates.unwrap_or_else(system_roots));
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .map_err(Error::new)?
            .with_root_certificates(roots);
        let Some(pem) = self.identity else {
            return Ok(Some(builder.with_no_client_auth()));
        };
        let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>();
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
        let (Ok(chain), Ok(key)) = (chain, key) else {
            return Err(Error::of("cert_file", INVALID_IDENTITY));
        };
        let config = builder.with_client_auth_cert(chain, key);
        config
            .map(Some)
            .map_err(|error| Error::of("cert_file", cause_of(&error)))
    }
}
