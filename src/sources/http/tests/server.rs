//! A loopback HTTP server that gives scripted responses and records the requests.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub struct Server {
    /// Without a trailing slash.
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    head: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

/// A response whose body ends when the connection closes, unless `headers` give a length.
pub fn answer(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\n{headers}\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

impl Server {
    pub async fn start(respond: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::start_with(None, respond).await
    }

    pub async fn start_with(
        tls: Option<TlsAcceptor>,
        respond: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let kept = requests.clone();
        let respond = move |request: Request| {
            kept.lock().unwrap().push(request.clone());
            respond(&request)
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                // If the client hangs up or fails the handshake, its test sees the error.
                let _ = match &tls {
                    Some(tls) => {
                        async { exchange(tls.accept(stream).await?, &respond).await }.await
                    }
                    None => exchange(stream, &respond).await,
                };
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The TOML of a source that polls `path` on this server.
    pub fn table(&self, path: &str) -> String {
        format!(
            "kind = 'http'\nurl = '{}{path}'\nsplit = '/r/h'\nkey = '@n'\n",
            self.url
        )
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    respond: impl Fn(Request) -> Vec<u8>,
) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    let path = head.split(' ').nth(1).unwrap_or_default().to_owned();
    stream.write_all(&respond(Request { path, head })).await?;
    stream.shutdown().await
}
