//! An aggregate's result, and its event.

use crate::dias::AggregateSummary;
use crate::model::Limits;
use crate::xml::{Event, read, write};

pub(crate) const EVENT_TYPE: &str = "Aggregate";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AggregateResult {
    /// None if no node has a value.
    pub summary: Option<AggregateSummary>,
    /// Whether the result covers `expect_nodes`, which defaults to one.
    pub is_complete: bool,
}

impl AggregateResult {
    pub(super) fn new(summary: Option<AggregateSummary>, expect_nodes: Option<usize>) -> Self {
        let is_complete = summary
            .as_ref()
            .is_some_and(|summary| summary.nodes >= expect_nodes.unwrap_or(1));
        Self {
            summary,
            is_complete,
        }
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
            self.is_complete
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
        xml.extend(["</Aggregate>", Event::END_TAG]);
        Event {
            event_type: EVENT_TYPE.to_owned(),
            key: name.to_owned(),
            xml,
        }
    }
}

/// How many nodes a stored event covers.
pub(super) fn nodes_of_event(xml: &str) -> Option<usize> {
    let document = read::parse(xml, &Limits::default()).ok()?;
    document
        .root_element()
        .first_element_child()?
        .attribute("Nodes")?
        .parse()
        .ok()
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
        let xml = AggregateResult::new(Some(summary), Some(3))
            .event("a&b")
            .xml;
        assert_eq!(
            xml,
            "<Event Type=\"Aggregate\" Key=\"a&amp;b\"><Aggregate Name=\"a&amp;b\" Nodes=\"2\" Complete=\"false\">\
             <Sum>1000000000000000000000</Sum><Average>0.6</Average><StdDev>0.0000001</StdDev><Min>-0.4</Min>\
             <Max>1000000000000000000000</Max><Top><Value Node=\"&lt;b&gt;&amp;&quot;\">1000000000000000000000</Value>\
             </Top></Aggregate></Event>"
        );
        assert_eq!(nodes_of_event(&xml), Some(2));
    }

    #[test]
    fn a_result_over_no_node_has_no_figures_and_is_never_complete() {
        let xml = AggregateResult::new(None, None).event("a").xml;
        assert!(
            xml.ends_with(r#"Nodes="0" Complete="false"></Aggregate></Event>"#),
            "{xml}"
        );
    }
}
