//! The paths of the pages for sources.

use crate::web::pages::response::url_encode;

pub(super) const SOURCES: &str = "/admin/sources";

pub(super) fn source_path(name: &str) -> String {
    format!("{SOURCES}/{}", url_encode(name))
}
