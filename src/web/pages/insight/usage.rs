//! The page of who costs how much processor time.

use askama::Template;
use axum::extract::State;

use crate::services::usage::{self, OwnerUsage};
use crate::web::AppState;
use crate::web::pages::{Admin, PageContext, PageResult, render};

#[derive(Template)]
#[template(path = "insight/usage.html")]
struct UsagePage {
    context: PageContext,
    owners: Vec<OwnerUsage>,
}

pub(super) async fn page(State(app): AppState, Admin(admin, rights): Admin) -> PageResult {
    render(&UsagePage {
        context: admin.context,
        owners: usage::by_owner(&app.services, &rights).await?,
    })
}

fn duration(seconds: &f64) -> String {
    match *seconds {
        ..0.01 => "under 0.01 s".to_owned(),
        ..10.0 => format!("{seconds:.2} s"),
        _ => format!("{seconds:.0} s"),
    }
}
