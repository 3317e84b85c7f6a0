//! The federation: its aggregates with their coverage, and the peers.

use askama::Template;
use axum::extract::State;

use super::plot::{PlotFigure, Series};
use crate::dias::Role;
use crate::federation::AGGREGATE_TYPE;
use crate::federation::snapshot::{AggregateStatus, FederationStatus, Figures};
use crate::qoi::{ValueRange, format_number};
use crate::services::access::{self, AdminRights};
use crate::web::AppState;
use crate::web::pages::{PageContext, PageResult, Viewer, render};

#[derive(Template)]
#[template(path = "insight/federation.html")]
struct FederationPage {
    context: PageContext,
    /// Only an admin sees addresses and errors.
    is_admin: bool,
    snapshot: FederationStatus,
    /// The plots of each aggregate, in the order of `snapshot.aggregates`.
    plots: Vec<Vec<PlotFigure>>,
}

pub(super) async fn page(State(app): AppState, viewer: Viewer) -> PageResult {
    let mut snapshot = app.federation.snapshot();
    (snapshot.aggregates)
        .retain(|one| access::may_read_thing(&viewer.user, AGGREGATE_TYPE, one.name.as_str()));
    let plots = snapshot
        .aggregates
        .iter()
        .map(|aggregate| plots(aggregate, &viewer.context))
        .collect();
    render(&FederationPage {
        context: viewer.context,
        is_admin: AdminRights::of(&viewer.user).is_some(),
        snapshot,
        plots,
    })
}

fn role_label(role: &Role) -> &'static str {
    match role {
        Role::Both => "gives and collects values",
        Role::Disseminator => "only gives its values",
        Role::Aggregator => "only collects values",
    }
}

fn plots(aggregate: &AggregateStatus, context: &PageContext) -> Vec<PlotFigure> {
    let line = |read: fn(Figures) -> f64| {
        aggregate
            .history
            .iter()
            .filter_map(|point| Some((point.at, read(point.figures?))))
            .collect()
    };
    let coverage = aggregate
        .history
        .iter()
        .map(|point| (point.at, point.nodes as f64))
        .collect();
    let expected = aggregate.expect_nodes.map(|nodes| ValueRange {
        min: Some(nodes as f64),
        max: None,
    });
    let all = [
        (
            "average and range",
            vec![line(|f| f.average), line(|f| f.min), line(|f| f.max)],
            None,
        ),
        ("sum", vec![line(|f| f.sum)], None),
        ("sites", vec![coverage], expected),
    ];
    let plot = |(title, lines, range): (&str, _, Option<ValueRange>)| {
        PlotFigure::new(
            Series {
                title: title.to_owned(),
                lines,
                ranges: range.as_slice(),
                format: &format_number,
            },
            |start| context.ago(start),
        )
    };
    all.into_iter().filter_map(plot).collect()
}
