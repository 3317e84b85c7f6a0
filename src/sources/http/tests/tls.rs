//! Mutual TLS with a private CA.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use super::HOSTS;
use super::server::{Server, answer};
use crate::net::http_client;
use crate::sources::Checkpoint;
use crate::sources::testing::{TestEnv, keys, poll};

struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    /// Starts a server that has a certificate from this CA, and requires one from clients.
    async fn serve(&self, response: Vec<u8>) -> Server {
        drop(http_client()); // installs the provider
        let provider = CryptoProvider::get_default().unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let (certificate, key) = self.issue();
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .unwrap(),
            )
            .with_single_cert(
                vec![certificate.der().clone()],
                key.serialize_der().try_into().unwrap(),
            );
        Server::start_with(Some(Arc::new(config.unwrap()).into()), move |_| {
            response.clone()
        })
        .await
    }

    fn write_files(&self, env: &TestEnv) {
        let (certificate, key) = self.issue();
        env.write("ca.pem", self.0.pem());
        env.write("cert.pem", certificate.pem());
        env.write("key.pem", key.serialize_pem());
        env.write("both.pem", key.serialize_pem() + &certificate.pem());
    }
}

const FILES: &str = "ca_file = 'ca.pem'\ncert_file = 'cert.pem'\nkey_file = 'key.pem'";

#[tokio::test]
async fn both_sides_must_present_a_trusted_certificate() {
    let (env, ca) = (TestEnv::new(), Ca::new());
    ca.write_files(&env);
    let server = ca.serve(answer(200, &[], HOSTS)).await;
    let pem = std::fs::read_to_string(env.path("ca.pem")).unwrap();
    env.write("marked.pem", format!("\u{feff}{pem}"));
    for files in [
        FILES,
        &FILES.replace("ca.pem", "marked.pem"),
        "ca_file = 'ca.pem'\ncert_file = 'both.pem'",
    ] {
        assert_eq!(keys(&env.view(&(server.table("/") + files)).await), ["a"]);
    }
    for (files, cause) in [
        ("cert_file = 'both.pem'", "name the authority"),
        ("ca_file = 'ca.pem'", &server.url),
        ("ca_file = 'absent.pem'", "absent.pem: "),
        ("ca_file = 'key.pem'", "key.pem: no line says -----BEGIN"),
        (
            "ca_file = 'ca.pem'\ncert_file = 'cert.pem'",
            "cert_file: must hold",
        ),
    ] {
        let error = env.failure(&(server.table("/") + files)).await;
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_refusal_despite_a_certificate_names_the_late_request_for_it() {
    let (env, ca) = (TestEnv::new(), Ca::new());
    ca.write_files(&env);
    let server = ca.serve(answer(403, &[], "")).await;
    let error = env.failure(&(server.table("/") + FILES)).await;
    assert!(
        error.contains("403 Forbidden; if the server asks for the client certificate only after"),
        "{error}"
    );
}

#[tokio::test]
async fn renewed_files_are_used_without_a_restart() {
    let (env, ca) = (TestEnv::new(), Ca::new());
    let server = ca.serve(answer(200, &[], HOSTS)).await;
    let source = env.source(&(server.table("/") + FILES));
    Ca::new().write_files(&env);
    source.poll(&Checkpoint::default()).await.unwrap_err();
    ca.write_files(&env);
    assert_eq!(
        keys(&poll(&source, &mut Checkpoint::default()).await.unwrap()),
        ["a"]
    );
}

#[tokio::test]
async fn a_redirect_from_https_to_http_is_not_followed() {
    let (env, ca) = (TestEnv::new(), Ca::new());
    ca.write_files(&env);
    let plain = Server::start(|_| answer(200, &[], HOSTS)).await;
    let server = ca
        .serve(answer(302, &[&format!("Location: {}", plain.url)], ""))
        .await;
    let error = env.failure(&(server.table("/") + FILES)).await;
    assert_eq!(
        error,
        format!("a redirect: leads from HTTPS to {}/", plain.url)
    );
    assert!(plain.requests().is_empty());
}
