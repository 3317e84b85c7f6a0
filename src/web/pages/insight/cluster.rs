//! The nodes, their leases, and what waits.

use askama::Template;
use axum::extract::State;

use crate::services::cluster::{self, ClusterStatus, Lease};
use crate::web::Shared;
use crate::web::pages::{Admin, Rendered, Shell, render};

#[derive(Template)]
#[template(path = "insight/cluster.html")]
struct ClusterPage {
    shell: Shell,
    cluster: ClusterStatus,
}

pub(super) async fn page(State(app): Shared, Admin(admin, rights): Admin) -> Rendered {
    render(&ClusterPage {
        shell: admin.shell,
        cluster: cluster::status(&app.services, &rights).await?,
    })
}

fn lease_label(lease: &Lease) -> String {
    match (lease.duty.as_str(), &lease.source, &lease.subject) {
        (_, Some(source), Some(subject)) => format!("Subject {subject} of {source}"),
        (_, Some(source), None) => format!("Source {source}"),
        ("timers", ..) => "Timers and housekeeping".to_owned(),
        ("expectations", ..) => "Expectation controller".to_owned(),
        ("federation", ..) => "Federation’s agent".to_owned(),
        (duty, ..) => duty.to_owned(),
    }
}
