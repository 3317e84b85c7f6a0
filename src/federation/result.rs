//! An aggregate's result, and its event.

use crate::dias::{AggregateSummary, ShortName};
use crate::model::Limits;
use crate::xml::{Event, read, write};

pub(crate) const EVENT_TYPE: &str = "Aggregate";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AggregateResult {
    /// None if no node has a value.
    pub summary: Option<AggregateSummary>,
    /// How many of the expected nodes have no part in the result.
    pub missing_nodes: usize,
    /// How many nodes have a source behind the aggregate that is out.
    pub blind_nodes: usize,
}

impl AggregateResult {
    pub fn is_complete(&self) -> bool {
        self.summary.is_some() && !self.is_out()
    }

    /// Whether data is missing that should be there. An aggregate with no values yet is not out.
    pub(super) fn is_out(&self) -> bool {
        self.missing_nodes + self.blind_nodes > 0
    }

    pub fn nodes(&self) -> usize {
        self.summary.as_ref().map_or(0, |summary| summary.nodes)
    }

    /// Writes the event. Numbers have no exponent, so that strict XPath can read them.
    pub(super) fn event(&self, name: &str) -> Event {
        let mut xml = String::new();
        Event::write_start_tag(&mut xml, EVENT_TYPE, name, "");
        xml.push_str("<Aggregate");
        write::attribute(&mut xml, "Name", name);
        xml += &format!(
            r#" Nodes="{}" Complete="{}">"#,
            self.nodes(),
            self.is_complete()
        );
        if let Some(summary) = &self.summary {
            for (element, value) in [
                ("Sum", summary.sum),
                ("Average", summary.average),
                ("StdDev", summary.deviation),
                ("Min", summary.min),
                ("Max", summary.max),
            ] {
                xml += &format!("<{element}>{value}</{element}>");
            }
            xml.push_str("<Top>");
            for (node, value) in &summary.top {
                xml.push_str("<Value");
                write::attribute(&mut xml, "Node", node.as_str());
                xml += &format!(">{value}</Value>");
            }
            xml.push_str("</Top>");
        }
        if self.is_out() {
            let (missing, blind) = (self.missing_nodes, self.blind_nodes);
            xml += &format!(r#"<Outage MissingNodes="{missing}" BlindNodes="{blind}"/>"#);
        }
        xml.extend(["</Aggregate>", Event::END_TAG]);
        Event {
            event_type: EVENT_TYPE.to_owned(),
            key: name.to_owned(),
            xml,
        }
    }
}

/// What a restarting node needs of an aggregate's stored event.
#[derive(Debug, Default, PartialEq)]
pub(super) struct StoredResult {
    pub nodes: usize,
    pub missing_nodes: usize,
    pub blind_nodes: usize,
    /// The nodes with the highest values.
    pub top: Vec<ShortName>,
}

impl StoredResult {
    pub fn parse(xml: &str) -> Option<Self> {
        let document = read::parse(xml, &Limits::default()).ok()?;
        let count = |name| {
            let text = document.descendants().find_map(|node| node.attribute(name));
            text.and_then(|text| text.parse().ok()).unwrap_or(0)
        };
        let top = document
            .descendants()
            .filter_map(|node| node.attribute("Node"));
        Some(Self {
            nodes: count("Nodes"),
            missing_nodes: count("MissingNodes"),
            blind_nodes: count("BlindNodes"),
            top: top
                .filter_map(|name| name.to_owned().try_into().ok())
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_event_has_plain_decimals_and_names_as_text() {
        let top = vec![("<b>&\"".to_owned().try_into().unwrap(), 1e21)];
        let summary = AggregateSummary {
            nodes: 2,
            sum: 1e21,
            average: 0.6,
            deviation: 1e-7,
            min: -0.4,
            max: 1e21,
            top,
        };
        let xml = AggregateResult {
            summary: Some(summary),
            missing_nodes: 1,
            blind_nodes: 0,
        }
        .event("a&b")
        .xml;
        assert_eq!(
            xml,
            "<Event Type=\"Aggregate\" Key=\"a&amp;b\"><Aggregate Name=\"a&amp;b\" Nodes=\"2\" Complete=\"false\">\
             <Sum>1000000000000000000000</Sum><Average>0.6</Average><StdDev>0.0000001</StdDev><Min>-0.4</Min>\
             <Max>1000000000000000000000</Max><Top><Value Node=\"&lt;b&gt;&amp;&quot;\">1000000000000000000000</Value>\
             </Top><Outage MissingNodes=\"1\" BlindNodes=\"0\"/></Aggregate></Event>"
        );
        let stored = StoredResult::parse(&xml).unwrap();
        assert_eq!((stored.nodes, stored.missing_nodes), (2, 1));
        assert_eq!(stored.top[0].as_str(), "<b>&\"");
    }

    #[test]
    fn a_result_over_no_node_has_no_figures_and_is_never_complete() {
        let xml = AggregateResult::default().event("a").xml;
        assert!(
            xml.ends_with(r#"Nodes="0" Complete="false"></Aggregate></Event>"#),
            "{xml}"
        );
    }
}
