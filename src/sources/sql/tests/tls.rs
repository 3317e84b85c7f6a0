//! Which servers a source talks to, by the TLS parameters of its URL.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::{Db, Dbms};
use crate::net::provider;
use crate::sources::Checkpoint;

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Puts TLS in front of the PostgreSQL at `url`, and returns the new port. It requires TLS.
async fn serve(url: &Url, certificate: Vec<u8>, key: &KeyPair) -> u16 {
    let key = (provider().key_provider).load_private_key(key.serialize_der().try_into().unwrap());
    let identity = CertifiedKey::new(vec![certificate.into()], key.unwrap());
    let config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, backend) = (listener.local_addr().unwrap().port(), url.port().unwrap());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                if client.read_u64().await? == 8 << 32 | 80877103 {
                    client.write_all(b"S").await?;
                    let mut client = acceptor.accept(client).await?;
                    let mut server = TcpStream::connect(("127.0.0.1", backend)).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
                }
                std::io::Result::Ok(())
            });
        }
    });
    port
}

/// The error of a poll, or "ok".
async fn outcome(db: &mut Db, host: &str, port: u16, parameters: &str) -> String {
    let mut url = Url::parse(&db.url).unwrap();
    url.set_host(Some(host)).unwrap();
    url.set_port(Some(port)).unwrap();
    url.set_query(Some(parameters));
    db.url = url.into();
    let source = db.source("SELECT 1 AS a", "key = '1'");
    let poll = source.poll(&Checkpoint::default()).await;
    poll.map_or_else(|error| error.to_string(), |_| "ok".to_owned())
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgres_parameters_mean_what_they_do_to_libpq() {
    let mut db = Db::new(Dbms::Postgres).await;
    let (url, ca, key) = (
        Url::parse(&db.url).unwrap(),
        authority(),
        KeyPair::generate().unwrap(),
    );
    db.env.write("ca.pem", ca.pem());
    db.env.write("other.pem", authority().pem());
    let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    let mut certificate = params.signed_by(&key, &ca).unwrap().der().to_vec();
    let issued = serve(&url, certificate.clone(), &key).await;
    let self_signed = serve(&url, ca.der().to_vec(), ca.key()).await;
    let version = certificate
        .windows(5)
        .position(|field| field == [0xA0, 3, 2, 1, 2]);
    certificate[version.unwrap() + 4] = 0;
    let version_1 = serve(&url, certificate, &key).await;
    let plain = url.port().unwrap();

    for (host, port, parameters, expected) in [
        ("localhost", issued, "", "ok"),
        ("localhost", issued, "sslmode=allow", "ok"),
        ("localhost", issued, "sslmode=require", "ok"),
        (
            "localhost",
            issued,
            "sslmode=require&sslrootcert=other.pem",
            "sslrootcert=FILE",
        ),
        (
            "localhost",
            issued,
            "sslmode=verify-full",
            "sslrootcert=FILE",
        ),
        (
            "localhost",
            issued,
            "sslrootcert=system",
            "sslrootcert=FILE",
        ),
        (
            "localhost",
            issued,
            "sslmode=verify-full&sslrootcert=ca.pem",
            "ok",
        ),
        (
            "127.0.0.1",
            issued,
            "sslmode=verify-full&sslrootcert=ca.pem",
            "subjectAltName",
        ),
        (
            "127.0.0.1",
            issued,
            "sslmode=verify-ca&sslrootcert=ca.pem",
            "ok",
        ),
        (
            "localhost",
            self_signed,
            "sslmode=verify-full&sslrootcert=ca.pem",
            "ok",
        ),
        (
            "localhost",
            self_signed,
            "sslmode=require&sslrootcert=other.pem",
            "marked as an authority",
        ),
        ("localhost", version_1, "sslmode=require", "ok"),
        (
            "localhost",
            version_1,
            "sslmode=verify-ca&sslrootcert=ca.pem",
            "X.509 version 1",
        ),
        (
            "localhost",
            plain,
            "sslmode=require",
            "write sslmode=disable",
        ),
    ] {
        let outcome = outcome(&mut db, host, port, parameters).await;
        let is_expected = if expected == "ok" {
            outcome == "ok"
        } else {
            outcome.contains(expected)
        };
        assert!(is_expected, "{host} {parameters}: {outcome}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and MariaDB: run under scripts/with-servers"]
async fn a_server_on_another_host_gets_no_password_in_clear() {
    for (dbms, disable) in [
        (Dbms::Postgres, "sslmode=disable"),
        (Dbms::MySql, "ssl-mode=disabled"),
    ] {
        let mut db = Db::new(dbms).await;
        let port = Url::parse(&db.url).unwrap().port().unwrap();
        // The resolver reads this as 127.0.0.1, while Pathbell takes it for a host's name.
        let error = outcome(&mut db, "127.1", port, "").await;
        assert!(error.contains(&format!("write {disable}")), "{error}");
        assert_eq!(outcome(&mut db, "127.1", port, disable).await, "ok");
    }
}
