//! Connects sqlx to PostgreSQL as libpq would, through a proxy within this process.
//!
//! sqlx has no setting for two things. It trusts the system's authorities beside `sslrootcert`, and
//! it sends `TimeZone=UTC` at startup, after which no query can find the server's own zone. So it
//! connects to a loopback port instead, where the proxy edits the startup message, sets up TLS and
//! then only copies bytes. A secret in that message keeps other local users out.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use sqlx::ConnectOptions;
use sqlx::postgres::PgSslMode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::database_tls::{NO_TLS, Spelling, with_advice};
use super::postgres_tls::{Address, PostgresServer};
use crate::model::random_bytes;

/// Its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xD2, 0x16, 0x2F];
/// The server's own limit for a startup message.
const MAX_MESSAGE_SIZE: usize = 10_000;
/// Large, so that a long result takes few system calls.
const RESULT_BUFFER_SIZE: usize = 64 << 10;
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

const SPELLING: Spelling = Spelling {
    authority: "sslrootcert=FILE",
    any_name: "sslmode=verify-ca",
    unverified: "sslmode=require",
    unencrypted: "sslmode=disable",
};

/// Dropping it closes the port. Connections that are open go on.
pub(crate) struct PostgresProxy {
    url: Url,
    _listener: Option<AbortOnDropHandle<()>>,
}

struct Upstream {
    server: PostgresServer,
    secret: String,
    keeps_server_zone: bool,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl PostgresProxy {
    /// For connections in UTC. If no TLS is required or verified, sqlx connects directly.
    pub fn in_utc(url: &Url) -> sqlx::Result<Self> {
        let server = PostgresServer::new(url).map_err(|e| sqlx::Error::Configuration(e.into()))?;
        let mode = match server.mode {
            PgSslMode::Disable => "disable",
            PgSslMode::Prefer if server.root_file.is_none() => "prefer",
            _ => return Self::start(url, server, false),
        };
        let mut url = url.clone();
        url.query_pairs_mut().append_pair("sslmode", mode);
        Ok(Self {
            url,
            _listener: None,
        })
    }

    pub fn in_server_zone(url: &Url) -> sqlx::Result<Self> {
        let server = PostgresServer::new(url).map_err(|e| sqlx::Error::Configuration(e.into()))?;
        Self::start(url, server, true)
    }

    /// What sqlx connects to.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The password within [`url`](Self::url), for a client that takes no URL.
    pub fn password(&self) -> String {
        // sqlx has escaped all but letters and digits, so it decodes as a form's field does.
        let escaped = self.url.password().unwrap_or_default();
        let decoded = url::form_urlencoded::parse(escaped.as_bytes());
        decoded.map(|(password, _)| password).collect()
    }

    fn start(url: &Url, server: PostgresServer, keeps_server_zone: bool) -> sqlx::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let secret = hex::encode(random_bytes::<16>());

        // The password may come from `~/.pgpass`, under the real host's name, and sqlx shows it
        // only in a URL.
        let resolved = server
            .options
            .clone()
            .host("host")
            .username("user")
            .to_url_lossy();
        let address = format!("postgres://{}", listener.local_addr()?);
        let mut local = Url::parse(&address).map_err(io::Error::other)?;
        let _ = local.set_password(resolved.password());
        let has_password = local.password().is_some();
        let is_kept = |name: &str| {
            name.starts_with("options")
                || matches!(name, "application_name" | "statement-cache-capacity")
        };
        (local.query_pairs_mut())
            .extend_pairs(url.query_pairs().filter(|(name, _)| is_kept(name)))
            .extend_pairs(server.options.get_database().map(|name| ("dbname", name)))
            .extend_pairs((!has_password).then_some(("password", "")))
            .append_pair("user", server.options.get_username())
            .append_pair("hostaddr", "127.0.0.1")
            .append_pair("sslmode", "disable")
            .append_pair("options", &secret);

        let upstream = Arc::new(Upstream {
            server,
            secret,
            keeps_server_zone,
        });
        let accept = async move {
            loop {
                match listener.accept().await {
                    Ok((client, _)) => drop(tokio::spawn(serve(client, upstream.clone()))),
                    // The process is out of file descriptors, for now.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        };
        Ok(Self {
            url: local,
            _listener: Some(AbortOnDropHandle::new(tokio::spawn(accept))),
        })
    }
}

async fn serve(mut client: TcpStream, upstream: Arc<Upstream>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let startup = tokio::time::timeout(STARTUP_TIMEOUT, read_message(&mut client)).await??;
    let Some(startup) = upstream.edit_startup(&startup) else {
        return Ok(());
    };
    let outcome = tokio::select! {
        outcome = upstream.connect(&startup) => outcome,
        // The client sends nothing until it is answered, so this is the client giving up.
        _ = client.read_u8() => return Ok(()),
    };
    let (server, answer) = match outcome {
        Ok(connected) => connected,
        Err(refusal) => return client.write_all(&refusal).await,
    };
    client.write_all(&answer).await?;
    let (mut from_client, mut to_client) = client.split();
    let (from_server, mut to_server) = tokio::io::split(server);
    let mut from_server = BufReader::with_capacity(RESULT_BUFFER_SIZE, from_server);
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
        _ = tokio::io::copy_buf(&mut from_server, &mut to_client) => {}
    }
    drop(client);
    tokio::time::timeout(Duration::from_secs(1), to_server.shutdown()).await?
}

impl Upstream {
    /// The startup message for the server. `None` if the client's lacks the secret.
    fn edit_startup(&self, body: &[u8]) -> Option<Vec<u8>> {
        let (version, parameters) = body.split_at_checked(4)?;
        let parameters: Vec<&str> = str::from_utf8(parameters).ok()?.split('\0').collect();
        let (mut edited, mut has_secret) = (version.to_vec(), false);
        for [name, value] in parameters.as_chunks().0 {
            let value = match *name {
                "" => break,
                "TimeZone" if self.keeps_server_zone => continue,
                "options" => {
                    has_secret = true;
                    // A pooler refuses even an empty `options`.
                    match value.strip_suffix(&self.secret)?.trim_end() {
                        "" => continue,
                        options => options,
                    }
                }
                _ => value,
            };
            edited.extend(format!("{name}\0{value}\0").bytes());
        }
        edited.push(0);
        has_secret.then(|| with_length(&edited))
    }

    /// Gives the server's first message, or else an ErrorResponse message. Like libpq, `allow` and
    /// `prefer` try again the other way if their first choice is refused.
    async fn connect(
        self: &Arc<Self>,
        startup: &[u8],
    ) -> Result<(Box<dyn Stream>, Vec<u8>), Vec<u8>> {
        let uses_tls = !matches!(self.server.mode, PgSslMode::Disable | PgSslMode::Allow);
        let has_second_choice = matches!(self.server.mode, PgSslMode::Allow | PgSslMode::Prefer);
        let first = self.attempt(startup, uses_tls).await;
        match first {
            Err(refusal) if has_second_choice => {
                self.attempt(startup, !uses_tls).await.map_err(|_| refusal)
            }
            first => first,
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        startup: &[u8],
        uses_tls: bool,
    ) -> Result<(Box<dyn Stream>, Vec<u8>), Vec<u8>> {
        let exchange = async {
            let mut server = self.open().await?;
            if uses_tls {
                server = self.start_tls(server).await?;
            }
            server.write_all(startup).await?;
            server.flush().await?;
            let kind = server.read_u8().await?;
            let body = read_message(&mut server).await?;
            Ok((server, [vec![kind], with_length(&body)].concat()))
        };
        match exchange.await {
            Ok((_, answer)) if answer.starts_with(b"E") => Err(answer),
            Ok(connected) => Ok(connected),
            Err(error) => Err(error_response(&error)),
        }
    }

    async fn open(&self) -> io::Result<Box<dyn Stream>> {
        match &self.server.address {
            Address::Tcp(host, port) => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            #[cfg(unix)]
            Address::Socket(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
            #[cfg(not(unix))]
            Address::Socket(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    async fn start_tls(
        self: &Arc<Self>,
        mut server: Box<dyn Stream>,
    ) -> io::Result<Box<dyn Stream>> {
        server.write_all(&SSL_REQUEST).await?;
        // Exactly one byte is read, so nothing that was sent in clear can pass for encrypted.
        match server.read_u8().await? {
            b'S' => {}
            b'N' if matches!(self.server.mode, PgSslMode::Prefer) => return Ok(server),
            b'N' => return Err(io::Error::other(NO_TLS)),
            _ => {
                return Err(io::Error::other(
                    "the server does not answer as PostgreSQL does",
                ));
            }
        }
        let this = self.clone();
        let config = tokio::task::spawn_blocking(move || this.server.tls_config()).await?;
        let connector = TlsConnector::from(Arc::new(config.map_err(io::Error::other)?));
        let host = self.server.options.get_host().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name, server).await?))
    }
}

/// Reads a message's length, and then its body.
async fn read_message(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let size = (stream.read_u32().await? as usize).checked_sub(4);
    let size = size.filter(|size| *size <= MAX_MESSAGE_SIZE);
    let mut body =
        vec![
            0;
            size.ok_or_else(|| io::Error::other("the server does not answer as PostgreSQL does"))?
        ];
    stream.read_exact(&mut body).await?;
    Ok(body)
}

fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn error_response(error: &io::Error) -> Vec<u8> {
    let code = match error.kind() {
        // `cannot_connect_now`, on which a pool waits for a server that is restarting.
        io::ErrorKind::ConnectionRefused => "57P03",
        _ => "08001",
    };
    let message = with_advice(error, &SPELLING).replace('\0', "");
    let fields = format!("SFATAL\0VFATAL\0C{code}\0M{message}\0\0");
    [b"E".to_vec(), with_length(fields.as_bytes())].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_startup_message_with_the_secret_is_passed_on() {
        let upstream = Upstream {
            server: PostgresServer::new(&"postgres://u@localhost/d".parse().unwrap()).unwrap(),
            secret: "secret".into(),
            keeps_server_zone: true,
        };
        let body = |options: &str| format!("\0\x03\0\0user\0u\0{options}\0").into_bytes();
        for (sent, passed) in [
            ("TimeZone\0UTC\0options\0secret\0", Some("")),
            ("options\0-c a=1 secret\0", Some("options\0-c a=1\0")),
            ("options\0guess\0", None),
            ("", None),
        ] {
            let passed = passed.map(|options| with_length(&body(options)));
            assert_eq!(upstream.edit_startup(&body(sent)), passed, "{sent:?}");
        }
    }
}
