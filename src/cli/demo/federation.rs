//! The demo's aggregates, and the additional sites of `pathbell demo --nodes N`.

use std::path::Path;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::grid::Grid;
use super::site::{run_site, write_configuration};
use crate::cli::serve::Service;
use crate::model::random_bytes;

const NAMES: [&str; 8] = [
    "italy", "france", "germany", "spain", "poland", "greece", "sweden", "portugal",
];
pub(super) const MAX_NODES: i64 = NAMES.len() as i64;

const AGGREGATES: [&str; 3] = [
    r#"name = "storage"
type = "Site"
value = "/Event/Site/StorageLoad"
weight = "/Event/Site/StorageTB"
reduce = "avg"
states = { step = 0.002 }"#,
    r#"name = "waiting_jobs"
type = "Machine"
value = "//Queue/@WaitingJobs"
reduce = "sum"
states = { step = 10 }"#,
    r#"name = "machines_with_a_daemon_down"
type = "Machine"
value = "//Process/@Status < 1"
reduce = "count""#,
];

/// Several services in one process, each with a folder, a grid and a port of its own.
pub(super) struct DemoFederation {
    nodes: usize,
    secret: String,
}

impl DemoFederation {
    pub fn new(nodes: u8) -> Self {
        Self {
            nodes: nodes.into(),
            secret: hex::encode(random_bytes::<24>()),
        }
    }

    /// The name and expression of a subscription for the demo's user, if there are several sites.
    pub fn subscription(&self) -> Option<(&'static str, &'static str)> {
        (self.nodes > 1).then_some((
            "Daemons are down at three or more machines in the federation",
            "//Aggregate[@Name = 'machines_with_a_daemon_down']/Sum >= 3",
        ))
    }

    /// The first site's configuration sections. It lists no peers, since the others contact it.
    pub fn first_sections(&self) -> String {
        self.sections(NAMES[0], "")
    }

    fn sections(&self, node: &str, peers: &str) -> String {
        let Self { nodes, secret } = self;
        let mut sections = format!("\n[federation]\nnode = \"{node}\"\n");
        if *nodes > 1 {
            sections += &format!("peers = [{peers}]\nsecret = \"{secret}\"\ngrace = \"15s\"\n");
        }
        for keys in AGGREGATES {
            sections += &format!("\n[[aggregate]]\n{keys}\nexpect_nodes = {nodes}\n");
        }
        sections
    }

    /// Runs all sites except the first, until `stop`.
    pub async fn run_others(
        &self,
        folder: &Path,
        first_url: &str,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let run = async |node: &&str| {
            let folder = folder.join(node);
            let sections = self.sections(node, &format!("\"{first_url}\""));
            let mut config = write_configuration(&folder, &sections)
                .with_context(|| folder.display().to_string())?;
            config.listen = "127.0.0.1:0".to_owned();
            let service = Service::open(&config, None).await?;
            let grid = Grid::open(&folder.join("grid.db")).await?;
            println!(
                "The site {node} joins from {}.",
                service.app.settings.public_url
            );
            run_site(service, grid, stop.clone()).await
        };
        let others = NAMES.iter().take(self.nodes).skip(1);
        futures_util::future::try_join_all(others.map(run))
            .await
            .map(drop)
    }
}
