//! Several nodes on one PostgreSQL.

mod connections;
mod faults;
mod shared_work;

use serde_json::Value;

use crate::support::{ADMIN, Service, until};

/// Starts nodes named n0, n1 and so on, which share an admin's token.
pub async fn start<const N: usize>(database: &str, sections: &str) -> [Service; N] {
    start_with_lease(database, sections, "4s").await
}

async fn start_with_lease<const N: usize>(
    database: &str,
    sections: &str,
    lease: &str,
) -> [Service; N] {
    let mut nodes = std::array::from_fn(|number| {
        Service::new(&format!(
            "database = '{database}'\n{sections}\n[cluster]\nlease = '{lease}'\nnode = 'n{number}'"
        ))
    });
    let token = nodes[0].add_user(ADMIN, true);
    for node in &mut nodes {
        node.token.clone_from(&token);
        node.launch().await;
    }
    nodes
}

/// Each lease as its node's number, and the name of its subject, source or job.
async fn leases(service: &Service) -> Vec<(usize, String)> {
    let cluster = service.attempt("GET", "/cluster", Value::Null).await.json();
    let mut leases = Vec::new();
    for node in cluster["nodes"].as_array().into_iter().flatten() {
        let number = node["name"].as_str().unwrap()[1..].parse().unwrap();
        for lease in node["leases"].as_array().unwrap() {
            let name = ["subject", "source", "duty"]
                .iter()
                .find_map(|key| lease[key].as_str());
            leases.push((number, name.unwrap().to_owned()));
        }
    }
    leases
}

pub async fn lease_holder(service: &Service, name: &str) -> usize {
    until(&format!("a node has {name}"), async || {
        let leases = leases(service).await;
        leases
            .into_iter()
            .find_map(|(node, held)| (held == name).then_some(node))
    })
    .await
}

async fn wait_for_nodes(service: &Service, wanted: &[&str]) {
    until(&format!("the nodes are {wanted:?}"), async || {
        let cluster = service.attempt("GET", "/cluster", Value::Null).await.json();
        let names = cluster["nodes"]
            .as_array()?
            .iter()
            .map(|node| &node["name"]);
        names.eq(wanted).then_some(())
    })
    .await
}
