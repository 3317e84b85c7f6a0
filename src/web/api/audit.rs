//! The audit record.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{ApiQuery, Caller, List, PageQuery, Paging};
use super::{ApiResult, ApiRoutes};
use crate::model::Time;
use crate::services::audit::{self, AuditEntry, Changes, ValueChange};
use crate::web::AppState;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new().routes(routes!(list_audit_entries))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AuditQuery {
    /// Only the entries about the subscription, channel or other subject with this ID.
    subject: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = AuditEntry)]
struct EntryResponse {
    id: String,
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    /// An email address; or `single sign-on`, `the command line`, `the configuration file` or
    /// `a deleted user`.
    actor: String,
    /// The subject's kind and what was done, such as `subscription.changed`.
    action: String,
    subject: AuditSubject,
    /// The keys that changed. Secrets are hidden.
    #[schema(value_type = BTreeMap<String, ValueChange>)]
    changes: Changes,
}

#[derive(Serialize, ToSchema)]
struct AuditSubject {
    kind: String,
    id: Option<String>,
    name: String,
}

/// List who changed what, newest first
///
/// You see what concerns you and your teams. Admins also see the service's own: users, sources,
/// readers and the service's tokens.
#[utoipa::path(get, path = "/audit", tag = "audit", params(AuditQuery, PageQuery), responses((status = OK, body = List<EntryResponse>)))]
async fn list_audit_entries(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(query): ApiQuery<AuditQuery>,
    paging: Paging,
) -> ApiResult<List<EntryResponse>> {
    let subject = query
        .subject
        .map(|id| app.services.id_prefix().read_or_unused(&id));
    let entries = audit::list(&app.services, &user, subject, paging.page()).await?;
    let show = |entry: AuditEntry| EntryResponse {
        id: app.show_id(entry.id),
        at: entry.at,
        actor: entry.actor,
        action: format!("{}.{}", entry.subject_kind, entry.action),
        subject: AuditSubject {
            kind: entry.subject_kind,
            id: entry.subject.map(|id| app.show_id(id)),
            name: entry.subject_name,
        },
        changes: entry.changes,
    };
    Ok(paging.list(entries, |entry| entry.id, show))
}
