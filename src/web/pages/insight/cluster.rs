//! The cluster page: nodes, their leases, and the backlog.

use askama::Template;
use axum::extract::State;

use crate::services::cluster::{self, ClusterStatus, Lease};
use crate::web::AppState;
use crate::web::pages::{Admin, PageContext, PageResult, render};

#[derive(Template)]
#[template(path = "insight/cluster.html")]
struct ClusterPage {
    context: PageContext,
    cluster: ClusterStatus,
}

pub(super) async fn page(State(app): AppState, Admin(admin, rights): Admin) -> PageResult {
    render(&ClusterPage {
        context: admin.context,
        cluster: cluster::status(&app.services, &rights).await?,
    })
}

fn lease_label(lease: &Lease) -> String {
    match (lease.duty.as_str(), &lease.source, &lease.subject) {
        (_, Some(source), Some(subject)) => format!("Subject {subject} of {source}"),
        (_, Some(source), None) => format!("Source {source}"),
        ("timers", ..) => "Timers and housekeeping".to_owned(),
        ("expectations", ..) => "Meeting expectations".to_owned(),
        ("federation", ..) => "Exchange with other sites".to_owned(),
        (duty, ..) => duty.to_owned(),
    }
}
