//! A source's HTTP client, configured with its TLS files.

use std::path::Path;
use std::sync::{Arc, Mutex};

use reqwest::{Certificate, Client, Identity, redirect};
use url::{Host, Url};

use crate::model::lock;
use crate::net::{cause_of_request, http_client};
use crate::sources::Error;
use crate::sources::certificates::{CertificateFiles, Certificates, INVALID_IDENTITY};
use crate::sources::keys::TlsKeys;
use crate::sources::poll::PollContext;

/// Caches a source's client. It is rebuilt when the TLS files change, so renewing a certificate
/// needs no restart.
#[derive(Clone)]
pub(in crate::sources) struct ClientCache {
    files: CertificateFiles,
    /// The server is on loopback, which a proxy could not reach.
    is_local: bool,
    latest: Arc<Mutex<Option<(Certificates, Client)>>>,
}

impl ClientCache {
    pub fn new(tls: &TlsKeys, url: &Url, folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            files: CertificateFiles::new(tls, folder)?,
            is_local: match url.host() {
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                host => host == Some(Host::Domain("localhost")),
            },
            latest: Arc::default(),
        })
    }

    pub async fn current(&self, context: &PollContext) -> Result<Client, Error> {
        let clients = self.clone();
        context
            .blocking(move |context| {
                let certificates = clients.files.read(&context.access)?;
                let mut latest = lock(&clients.latest);
                if let Some((_, client)) =
                    latest.as_ref().filter(|(known, _)| *known == certificates)
                {
                    return Ok(client.clone());
                }
                let client = clients.build(&certificates)?;
                *latest = Some((certificates, client.clone()));
                Ok(client)
            })
            .await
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
