use super::write;
use crate::model::Limits;

/// A payload in its envelope: `<Event Type="…" Key="…">…</Event>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub event_type: String,
    /// Together with the type, identifies the thing that the event is about.
    pub key: String,
    /// The whole event, well-formed and within the limits, with no XML declaration.
    pub xml: String,
}

impl Event {
    pub const END_TAG: &str = "</Event>";

    /// Appends the envelope's start tag. `attributes` holds any further attributes, already
    /// serialized.
    pub fn write_start_tag(out: &mut String, event_type: &str, key: &str, attributes: &str) {
        out.push_str("<Event");
        write::attribute(out, "Type", event_type);
        write::attribute(out, "Key", key);
        out.extend([attributes, ">"]);
    }

    /// An event whose payload is one empty element, named after the type.
    pub fn with_attributes(event_type: &str, key: &str, attributes: &[(&str, &str)]) -> Self {
        let mut xml = String::new();
        Self::write_start_tag(&mut xml, event_type, key, "");
        xml.extend(["<", &write::name(event_type)]);
        for (name, value) in attributes {
            write::attribute(&mut xml, &write::name(name), value);
        }
        xml.extend(["/>", Self::END_TAG]);
        Self {
            event_type: write::permitted(event_type),
            key: write::permitted(key),
            xml,
        }
    }

    /// The XML with the site `from` appended to the envelope's `Via`. `None` if `to` is already
    /// listed, which would be a loop.
    pub fn forwarded(&self, from: &str, to: &str, limits: &Limits) -> Option<String> {
        let document = super::read::parse(&self.xml, limits).ok()?;
        let envelope = document.root_element();
        let known = envelope.attribute_node("Via");
        let mut sites: Vec<&str> = known
            .iter()
            .flat_map(|via| via.value().split_whitespace())
            .collect();
        sites.push(from);
        if sites.contains(&to) {
            return None;
        }
        let after_key = envelope.attribute_node("Key")?.range().end;
        let replaced = known.map_or(after_key..after_key, |via| via.range());
        let mut xml = self.xml[..replaced.start].trim_end().to_owned();
        write::attribute(&mut xml, "Via", &sites.join(" "));
        Some(xml + &self.xml[replaced.end..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_about_something_is_well_formed_whatever_its_values() {
        let event = Event::with_attributes("Source", "a&b", &[("Error", "\"<\0\n")]);
        assert_eq!(event.key, "a&b");
        assert_eq!(
            event.xml,
            "<Event Type=\"Source\" Key=\"a&amp;b\"><Source Error=\"&quot;&lt;\u{FFFD}&#10;\"/></Event>"
        );
    }
}
