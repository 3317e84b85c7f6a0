//! The event that a description is made from, and ways to read it.

use jiff::tz::TimeZone;

use crate::delivery::channel::{Values, local_time};
use crate::explain;
use crate::xml::{Document, Event, Node};
use crate::xpath::{Environment, Past, XPath, read_time};

pub(in crate::delivery) struct Payload<'a> {
    pub event: &'a Event,
    pub document: &'a Document<'a>,
    /// The source's own element, inside the envelope.
    pub element: Node<'a>,
    /// The subscription's expression.
    pub xpath: Option<&'a XPath>,
    /// The earlier events that the expression reads.
    pub past: Past<'a>,
    pub environment: Environment,
    /// The reader's.
    pub zone: TimeZone,
}

impl<'a> Payload<'a> {
    pub fn new(
        event: &'a Event,
        document: &'a Document<'a>,
        xpath: Option<&'a XPath>,
        environment: Environment,
        zone: &TimeZone,
    ) -> Self {
        let envelope = document.root_element();
        Self {
            event,
            document,
            element: envelope.first_element_child().unwrap_or(envelope),
            xpath,
            past: &[],
            environment,
            zone: zone.clone(),
        }
    }

    pub fn name(&self) -> &'a str {
        self.element.tag_name().name()
    }

    /// The values that decided the subscription's result. That the payload exists is left out.
    pub fn evidence(&self) -> Values {
        let evidence = (self.xpath.iter())
            .flat_map(|xpath| explain::evidence(xpath, self.document, self.past, self.environment));
        let mut values = Values::from_iter(evidence.map(|found| (found.label, found.value)));
        values.retain(|(label, value)| {
            value != "present" || ![self.name(), "Event"].contains(&label.as_str())
        });
        values
    }

    /// The first text that is not empty, of an attribute or an element of this name at any depth.
    pub fn field(&self, name: &str) -> Option<String> {
        let texts = self.element.descendants().filter_map(|node| {
            let own = || node.text().filter(|_| node.tag_name().name() == name);
            node.attribute(name).or_else(own).map(str::trim)
        });
        texts
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
            .next()
    }

    /// The fields that the payload has, of these pairs of a label and a name.
    pub fn fields(&self, wanted: &[(&str, &str)]) -> Values {
        let read = |(label, name): &(&str, &str)| Some((label.to_string(), self.field(name)?));
        wanted.iter().filter_map(read).collect()
    }

    /// Like [`fields`](Self::fields), for times. They are shown in the reader's zone.
    pub fn times(&self, wanted: &[(&str, &str)]) -> Values {
        let mut values = self.fields(wanted);
        for (_, text) in &mut values {
            if let Some(time) = read_time(text) {
                *text = local_time(time, &self.zone);
            }
        }
        values
    }
}
