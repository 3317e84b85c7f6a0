//! The types that API handlers return.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;

use crate::web::App;
use crate::web::problem::Problem;

pub(super) type ApiRoutes = OpenApiRouter<Arc<App>>;
pub(super) type ApiResult<T> = Result<Json<T>, Problem>;
pub(super) type Created<T> = Result<(StatusCode, Json<T>), Problem>;
