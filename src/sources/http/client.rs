//! A source's HTTP client, configured with its TLS files.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use reqwest::{Certificate, Client, Identity, redirect};
use url::Url;

use crate::model::lock;
use crate::net::{cause_of_request, http_client, is_loopback};
use crate::sources::Error;
use crate::sources::certificates::{CertificateFiles, Certificates, INVALID_IDENTITY};
use crate::sources::keys::TlsKeys;
use crate::sources::poll::PollContext;

/// The clients in use. Sources with the same TLS settings share one, because each client loads all
/// of the system's authorities.
static SHARED: Mutex<Vec<Weak<SharedClient>>> = Mutex::new(Vec::new());

struct SharedClient {
    certificates: Certificates,
    is_local: bool,
    client: Client,
}

/// Caches a source's client. It is rebuilt when the TLS files change, so renewing a certificate
/// needs no restart.
#[derive(Clone)]
pub(in crate::sources) struct ClientCache {
    files: CertificateFiles,
    /// The server is on loopback, which a proxy could not reach.
    is_local: bool,
    latest: Arc<Mutex<Option<Arc<SharedClient>>>>,
}

impl ClientCache {
    pub fn new(tls: &TlsKeys, url: &Url, folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            files: CertificateFiles::new(tls, folder)?,
            is_local: is_loopback(url.as_str()),
            latest: Arc::default(),
        })
    }

    pub async fn current(&self, context: &PollContext) -> Result<Client, Error> {
        let clients = self.clone();
        context
            .blocking(move |context| {
                let certificates = clients.files.read(&context.access)?;
                let shared = clients.shared(certificates)?;
                Ok(lock(&clients.latest).insert(shared).client.clone())
            })
            .await
    }

    fn shared(&self, certificates: Certificates) -> Result<Arc<SharedClient>, Error> {
        let (mut all, is_local) = (lock(&SHARED), self.is_local);
        all.retain(|one| one.strong_count() > 0);
        let mut in_use = all.iter().filter_map(Weak::upgrade);
        if let Some(same) =
            in_use.find(|one| one.is_local == is_local && one.certificates == certificates)
        {
            return Ok(same);
        }
        let new = Arc::new(SharedClient {
            client: self.build(&certificates)?,
            certificates,
            is_local,
        });
        all.push(Arc::downgrade(&new));
        Ok(new)
    }

    fn build(&self, certificates: &Certificates) -> Result<Client, Error> {
        let mut builder = http_client().redirect(redirect::Policy::none());
        if self.is_local {
            builder = builder.no_proxy();
        }
        let unusable = |error| Error::of("the certificates can't be used", cause_of_request(error));
        if let Some(ca_certificates) = &certificates.ca_certificates {
            let ca_certificates: Result<Vec<_>, _> = ca_certificates
                .iter()
                .map(|der| Certificate::from_der(der))
                .collect();
            builder = builder.tls_certs_only(ca_certificates.map_err(unusable)?);
        }
        if let Some(pem) = &certificates.identity {
            let identity = Identity::from_pem(pem.as_bytes());
            builder =
                builder.identity(identity.map_err(|_| Error::of("cert_file", INVALID_IDENTITY))?);
        }
        builder.build().map_err(unusable)
    }
}
