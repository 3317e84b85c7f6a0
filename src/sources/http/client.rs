//! A source's HTTP client, with the certificates that it trusts and shows.

use std::path::Path;
use std::sync::{Arc, Mutex};

use reqwest::{Certificate, Client, Identity, redirect};
use url::{Host, Url};

use crate::model::lock;
use crate::net::{cause_of_request, http_client};
use crate::sources::certificates::{CertificateFiles, Certificates, UNFIT_IDENTITY};
use crate::sources::poll::Job;
use crate::sources::{Error, SourceConfig};

/// A source's client, made anew when its certificate files change, so that renewal needs no restart.
#[derive(Clone)]
pub(in crate::sources) struct Clients {
    files: CertificateFiles,
    /// No proxy can reach this machine's loopback.
    is_local: bool,
    latest: Arc<Mutex<Option<(Certificates, Client)>>>,
}

impl Clients {
    pub fn new(config: &SourceConfig, url: &Url, folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            files: CertificateFiles::new(config, folder)?,
            is_local: match url.host() {
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                host => host == Some(Host::Domain("localhost")),
            },
            latest: Arc::default(),
        })
    }

    pub async fn current(&self, job: &Job) -> Result<Client, Error> {
        let clients = self.clone();
        job.blocking(move |job| {
            let certificates = clients.files.read(&job.reach)?;
            let mut latest = lock(&clients.latest);
            if let Some((_, client)) = latest.as_ref().filter(|(known, _)| *known == certificates) {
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
        if let Some(authorities) = &certificates.authorities {
            let authorities: Result<Vec<_>, _> = authorities
                .iter()
                .map(|der| Certificate::from_der(der))
                .collect();
            builder = builder.tls_certs_only(authorities.map_err(unusable)?);
        }
        if let Some(pem) = &certificates.identity {
            let identity = Identity::from_pem(pem.as_bytes());
            builder =
                builder.identity(identity.map_err(|_| Error::of("cert_file", UNFIT_IDENTITY))?);
        }
        builder.build().map_err(unusable)
    }
}
