//! Entries of Atom and RSS feeds, and CAP alerts.

use super::payload::Payload;
use crate::delivery::channel::Description;
use crate::delivery::template::web_url;

const ATOM: &str = "http://www.w3.org/2005/Atom";
const CAP: &str = "urn:oasis:names:tc:emergency:cap:";

pub(super) fn entry(payload: &Payload) -> Option<Description> {
    let namespace = payload.element.tag_name().namespace();
    if !matches!(
        (namespace, payload.name()),
        (Some(ATOM), "entry") | (None, "item")
    ) {
        return None;
    }
    let value = |name: &str| {
        let field = payload.element.children().find(|field| {
            (field.tag_name().namespace(), field.tag_name().name()) == (namespace, name)
                && (field.attribute("rel")).is_none_or(|relation| relation == "alternate")
        })?;
        let text = field.attribute("href").or(field.text())?.trim();
        Some(text.to_owned()).filter(|text| !text.is_empty())
    };
    // An `item` with neither is no feed's, but a record.
    let (title, link) = (value("title"), value("link"));
    namespace.or(title.as_deref()).or(link.as_deref())?;
    let mut values = payload.evidence();
    values.retain(|(_, value)| Some(value) != title.as_ref());
    Some(Description {
        title,
        link: link.and_then(|link| web_url(&link)),
        values,
        ..Description::default()
    })
}

pub(super) fn cap_alert(payload: &Payload) -> Option<Description> {
    let namespace = payload.element.tag_name().namespace();
    namespace.filter(|uri| uri.starts_with(CAP))?;
    let mut values = payload.fields(&[("msgType", "msgType"), ("areaDesc", "areaDesc")]);
    values.extend(payload.evidence());
    Some(Description {
        title: payload.field("headline").or_else(|| payload.field("event")),
        values,
        ..Description::default()
    })
}
