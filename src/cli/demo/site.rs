//! One site of the demo: a service with its own configuration file and grid.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use tokio_util::sync::CancellationToken;

use super::grid::{self, Grid};
use crate::cli::config::Config;
use crate::cli::serve::Service;

const SETTINGS: &str = r#"# Written by `pathbell demo` at every start.
database = "sqlite:demo.db"
registration = "open"
data_folders = ["."]

[profile]
gather = "5s"
frequency = "20s"

"#;

pub(super) async fn run_site(
    service: Service,
    mut grid: Grid,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let simulation = async {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if let Err(error) = grid.advance().await {
                tracing::warn!("the grid stood still: {error:#}");
            }
        }
    };
    tokio::select! {
        outcome = service.run(stop) => outcome,
        never = simulation => never,
    }
}

pub(super) fn write_configuration(folder: &Path, sections: &str) -> anyhow::Result<Config> {
    std::fs::create_dir_all(folder)?;
    let file = folder.join("demo.toml");
    let is_foreign = folder.join("grid.db").exists() && !file.exists();
    ensure!(
        !is_foreign,
        "it has a grid.db that is not the demo's; name another folder"
    );
    std::fs::write(
        &file,
        format!("{SETTINGS}{}{sections}", grid::CONFIGURATION),
    )?;
    Config::load(&file, &[])
}
