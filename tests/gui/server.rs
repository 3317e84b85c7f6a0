use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::until;

/// A server's process, killed when this is dropped.
pub struct Server(Child);

impl Server {
    /// Waits until the command listens on the port.
    pub async fn start(command: &mut Command, port: u16) -> Self {
        let spawned = command.stdout(Stdio::null()).spawn();
        let mut server = Self(spawned.unwrap_or_else(|error| panic!("{command:?}: {error}")));
        until(&format!("{command:?} listens"), async || {
            assert!(server.0.try_wait().unwrap().is_none(), "{command:?} ended");
            TcpStream::connect(("127.0.0.1", port)).ok()
        })
        .await;
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
