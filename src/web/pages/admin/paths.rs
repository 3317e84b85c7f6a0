//! The paths of the pages for sources.

pub(super) const SOURCES: &str = "/admin/sources";

pub(super) fn page_of(name: &str) -> String {
    let segment: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    format!("{SOURCES}/{}", segment.replace('+', "%20"))
}
