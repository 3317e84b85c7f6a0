//! The `tcp` kind: a view from a server that writes it and closes the connection, as Ganglia's
//! gmond does.

use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use url::Url;
use utoipa::ToSchema;

use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{PollContext, Poller, Polling};
use super::{Checkpoint, Error};

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct TcpConfig {
    url: Option<String>,
}

impl KindConfig for TcpConfig {
    const INFO: KindInfo = KindInfo::polled("TCP");
    type Reader = Tcp;

    fn build(self, context: &BuildContext) -> Result<Tcp, Error> {
        let url = required_url(&self.url, context.kind)?;
        let address = url
            .strip_prefix("tcp://")
            .unwrap_or(url)
            .trim_end_matches('/');
        let url = Url::parse(&format!("tcp://{address}")).ok();
        if address.contains(['/', '@', '?', '#']) || url.and_then(|url| url.port()).is_none() {
            return Err(Error::of("url", "must be written tcp://HOST:PORT"));
        }
        Ok(Tcp {
            address: address.to_owned(),
        })
    }
}

pub(super) struct Tcp {
    /// `host:port`
    address: String,
}

impl Poller for Tcp {
    fn location(&self) -> String {
        format!("tcp://{}", self.address)
    }

    fn poll<'a>(&'a self, context: &'a PollContext, _: &'a Checkpoint) -> Polling<'a> {
        Box::pin(async move {
            let failed = |error| Error::of(self.location(), error);
            let stream = TcpStream::connect(&self.address).await.map_err(failed)?;
            let mut bytes = Vec::new();
            let enough_to_refuse = (context.limits.view_size.0 as u64).saturating_add(1);
            stream
                .take(enough_to_refuse)
                .read_to_end(&mut bytes)
                .await
                .map_err(failed)?;
            if bytes.is_empty() {
                return Err(Error::of(
                    self.location(),
                    "the server closed the connection and sent nothing",
                ));
            }
            Ok(context.split(bytes).await?.into())
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use crate::sources::testing::{TestEnv, keys};

    /// The TOML of a source whose server sends `parts`, and then closes or stays silent.
    async fn served(parts: &'static [&'static str], closes: bool) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            for part in parts {
                stream.write_all(part.as_bytes()).await.unwrap();
                // Lets the poll read this part alone.
                tokio::task::yield_now().await;
            }
            if !closes {
                std::future::pending::<()>().await;
            }
        });
        format!("kind = 'tcp'\nurl = 'tcp://{address}'\nsplit = '/r/h'\nkey = '@n'\n")
    }

    #[tokio::test]
    async fn the_view_is_all_that_comes_until_the_peer_closes() {
        let source = served(&["<r><h n='a'/><h ", "n='b'/></r>"], true).await;
        assert_eq!(keys(&TestEnv::new().view(&source).await), ["a", "b"]);
    }

    #[tokio::test]
    async fn a_truncated_or_missing_view_is_a_failed_poll() {
        let env = TestEnv::new();
        env.failure(&served(&["<r><h n='a'/>"], true).await).await;
        let error = env.failure(&served(&[], true).await).await;
        assert!(error.ends_with("sent nothing"), "{error}");
    }

    #[tokio::test]
    async fn a_peer_that_never_closes_meets_the_timeout_or_the_size_limit() {
        let source = served(&["<r/>"], false).await + "timeout = '100ms'";
        assert_eq!(
            TestEnv::new().failure(&source).await,
            "the poll took longer than 100ms (timeout)"
        );
        let source = served(&["<r><h n='a'/>"], false).await;
        let error = TestEnv::with_view_size(10).failure(&source).await;
        assert_eq!(error, "the data is larger than 10 B (limits.view_size)");
    }
}
