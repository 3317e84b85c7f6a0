use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Command, Output};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;

use super::free_port;

/// A private PostgreSQL server, which a test may crash.
pub struct Postgres {
    folder: TempDir,
    port: u16,
    options: &'static str,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// `options` are those of the server's command line.
    pub fn start_with(options: &'static str) -> Self {
        let server = Self {
            folder: TempDir::new().unwrap(),
            port: free_port(),
            options,
        };
        std::fs::set_permissions(server.folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        server.succeed(
            "initdb",
            &[
                "--no-sync",
                "--no-locale",
                "--auth=trust",
                "--username=test",
                "--encoding=UTF8",
            ],
        );
        server.launch();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/postgres", self.port)
    }

    pub fn launch(&self) {
        let options = format!("-h 127.0.0.1 -p {} -k '' {}", self.port, self.options);
        self.succeed("pg_ctl", &["start", "--wait", "--log=log", "-o", &options]);
    }

    /// Runs SQL on a connection of its own.
    pub async fn execute(&self, sql: &str) {
        let mut connection = PgConnection::connect(&self.url()).await.unwrap();
        connection.execute(AssertSqlSafe(sql)).await.unwrap();
        connection.close().await.unwrap();
    }

    /// Writes a file in the data folder that only the server can read, as a key must be.
    pub fn write_private(&self, name: &str, content: &str) {
        let data = self.folder.path().join("data");
        let (path, owner) = (data.join(name), data.metadata().unwrap().uid());
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        std::os::unix::fs::chown(path, Some(owner), None).unwrap();
    }

    pub fn crash(&self) {
        self.succeed("pg_ctl", &["stop", "--mode=immediate"]);
    }

    fn succeed(&self, program: &str, arguments: &[&str]) {
        let output = self.run(program, arguments);
        assert!(
            output.status.success(),
            "{program}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Output {
        let programs = std::env::var("PATHBELL_TEST_POSTGRES_BIN")
            .expect("run this under scripts/with-servers");
        let folder = self.folder.path();
        let is_root = folder.metadata().unwrap().uid() == 0;
        let as_ordinary_user: &[&str] = if is_root {
            &["/usr/sbin/runuser", "-u", "postgres", "--"]
        } else {
            &[]
        };
        let mut command = Command::new("env");
        command
            .args(as_ordinary_user)
            .arg(format!("{programs}/{program}"))
            .args(arguments);
        command
            .env("PGDATA", folder.join("data"))
            .current_dir(folder)
            .output()
            .unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }
}
