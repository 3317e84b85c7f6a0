//! The certificates that a source trusts and shows.

use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::confinement::Reach;
use super::{Error, SourceConfig};
use crate::net::{cause_of, provider, read_authorities, read_pem};

pub(super) const UNFIT_IDENTITY: &str =
    "must hold a PEM certificate, and it or key_file a private key without a passphrase";

#[derive(Clone)]
pub(super) struct CertificateFiles {
    ca_file: Option<PathBuf>,
    /// Holds the private key too, unless there is a `key_file`.
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

/// What a source's [`CertificateFiles`] hold.
#[derive(PartialEq)]
pub(super) struct Certificates {
    /// In place of the system's.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    /// The certificate chain and its private key, as PEM.
    pub identity: Option<String>,
}

impl CertificateFiles {
    pub fn new(config: &SourceConfig, folder: &Path) -> Result<Self, Error> {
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

    /// This blocks.
    pub fn read(&self, reach: &Reach) -> Result<Certificates, Error> {
        let files = self.admitted(reach)?;
        let read = |key: &str, path: Option<PathBuf>| {
            let pem = path.map(|path| read_pem(&path)).transpose();
            pem.map_err(|cause| Error::of(key, cause))
        };
        let authorities = files.ca_file.as_deref().map(read_authorities).transpose();
        let key = read("key_file", files.key_file)?.unwrap_or_default();
        Ok(Certificates {
            authorities: authorities.map_err(|cause| Error::of("ca_file", cause))?,
            identity: read("cert_file", files.cert_file)?.map(|chain| chain + "\n" + &key),
        })
    }

    /// The paths to open, if all may be read now.
    fn admitted(&self, reach: &Reach) -> Result<Self, Error> {
        let admit = |key, path: &Option<PathBuf>| {
            let real = path.as_ref().map(|path| reach.admit_file(key, path));
            real.transpose()
        };
        // A file that is missing must not hide one that is forbidden.
        let all = [
            admit("ca_file", &self.ca_file),
            admit("cert_file", &self.cert_file),
            admit("key_file", &self.key_file),
        ];
        let mut errors = all.iter().filter_map(|admitted| admitted.as_ref().err());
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
    /// `None` where there are none.
    pub fn into_tls_config(self) -> Result<Option<ClientConfig>, Error> {
        if self.authorities.is_none() && self.identity.is_none() {
            return Ok(None);
        }
        let of_system = || rustls_native_certs::load_native_certs().certs;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities.unwrap_or_else(of_system));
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
            return Err(Error::of("cert_file", UNFIT_IDENTITY));
        };
        let config = builder.with_client_auth_cert(chain, key);
        config
            .map(Some)
            .map_err(|error| Error::of("cert_file", cause_of(&error)))
    }
}
