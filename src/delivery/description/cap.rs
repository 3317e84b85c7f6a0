//! CAP messages. A notice shows one `info` block: the one that the subscription matches.

use super::payload::Payload;
use crate::delivery::channel::{Description, FollowUp};
use crate::delivery::template::web_url;
use crate::model::Limits;
use crate::sources::feed::cap::{MessageType, message_type};
use crate::sources::feed::{child, child_text};
use crate::xml::{self, Node};
use crate::xpath::{Environment, Moment, read_time};

/// Only so many blocks are tried, since each takes a parse.
const MAX_BLOCKS: usize = 40;
const SEVERITIES: [&str; 4] = ["Extreme", "Severe", "Moderate", "Minor"];
const MAX_DESCRIPTION_CHARS: usize = 1500;

pub(super) fn alert(payload: &Payload) -> Option<Description> {
    let alert = payload.element;
    child(alert, "identifier").filter(|_| payload.name() == "alert")?;
    // A cancellation need not have a block, and is then named by the alert that it cancels.
    let earlier = || {
        let (_, document) =
            (payload.past.iter()).find(|(moment, _)| *moment == Moment::Previous)?;
        shown_block(payload, document.root_element().first_element_child()?)
    };
    let is_cancel = message_type(alert) == MessageType::Cancel;
    let own = shown_block(payload, alert);
    let is_named = own.is_some_and(|block| headline(block).is_some());
    let block = match is_cancel && !is_named {
        true => earlier().or(own),
        false => own,
    };
    Some(describe(payload, block))
}

fn headline(block: Node) -> Option<String> {
    child_text(block, "headline").or_else(|| child_text(block, "event"))
}

/// The most severe of the blocks in force that match, or else of all.
fn shown_block<'a>(payload: &Payload, alert: Node<'a>) -> Option<Node<'a>> {
    let is_block = |node: &Node| node.tag_name().name() == "info";
    let mut blocks = Vec::from_iter(alert.children().filter(is_block).take(MAX_BLOCKS));
    blocks.sort_by_key(|block| {
        let expires = child_text(*block, "expires").and_then(|text| read_time(&text));
        let severity = child_text(*block, "severity").unwrap_or_default();
        let rank = SEVERITIES.iter().position(|one| *one == severity);
        (
            expires.is_some_and(|at| at < payload.environment.now),
            rank.unwrap_or(SEVERITIES.len()),
        )
    });
    let environment = Environment {
        steps: payload.environment.steps / blocks.len().max(1) as u64,
        ..payload.environment
    };
    let matches_alone = |block: &&Node| {
        let xml = with_one_block(alert, **block);
        let both = xml::read::parse(&xml, &Limits::default())
            .ok()
            .zip(payload.xpath);
        both.is_some_and(|(document, xpath)| {
            xpath
                .evaluate(document.root(), environment)
                .is_ok_and(|value| value.boolean())
        })
    };
    let matching = blocks
        .iter()
        .filter(|_| blocks.len() > 1)
        .find(matches_alone);
    matching.or(blocks.first()).copied()
}

/// The event's XML without the alert's other `info` blocks.
fn with_one_block(alert: Node, kept: Node) -> String {
    let (text, mut copied, mut xml) = (alert.document().input_text(), 0, String::new());
    for other in alert
        .children()
        .filter(|node| node.tag_name().name() == "info" && *node != kept)
    {
        xml.push_str(&text[copied..other.range().start]);
        copied = other.range().end;
    }
    xml + &text[copied..]
}

fn describe(payload: &Payload, block: Option<Node>) -> Description {
    let alert = payload.element;
    let text = |name| child_text(block?, name);
    let title = block.and_then(headline);
    let mut values = Vec::new();
    let areas = block.iter().flat_map(|block| block.children());
    let areas = Vec::from_iter(areas.filter_map(|area| child_text(area, "areaDesc")));
    values.extend((!areas.is_empty()).then(|| ("Area".to_owned(), areas.join("; "))));
    let (follow_up, title, body) = match message_type(alert) {
        // A cancellation often repeats the warning, whose severity and instruction no longer hold.
        MessageType::Cancel => {
            let references = child_text(alert, "references").unwrap_or_default();
            let earlier = references.split(',').nth(1).unwrap_or(&references);
            let title = title.unwrap_or_else(|| format!("The alert {earlier}"));
            let note = child_text(alert, "note").map(|note| format!(" {note}"));
            let body = format!("This alert is cancelled.{}", note.unwrap_or_default());
            (Some(FollowUp::Cancelled), Some(title), body)
        }
        message_type => {
            if let Some(element) = block {
                let block = Payload {
                    element,
                    zone: payload.zone.clone(),
                    ..*payload
                };
                values.extend(block.fields(&[
                    ("Severity", "severity"),
                    ("Urgency", "urgency"),
                    ("Certainty", "certainty"),
                ]));
                let start = if text("onset").is_some() {
                    "onset"
                } else {
                    "effective"
                };
                values.extend(block.times(&[("From", start), ("Until", "expires")]));
            }
            // The instruction comes first, since a long message is cut at its end.
            let description =
                text("description").map(|text| text.chars().take(MAX_DESCRIPTION_CHARS).collect());
            let body = Vec::from_iter([text("instruction"), description].into_iter().flatten());
            let follow_up = (message_type == MessageType::Update).then_some(FollowUp::Updated);
            (follow_up, title, body.join("\n\n"))
        }
    };
    let status =
        child_text(alert, "status").filter(|status| !status.eq_ignore_ascii_case("actual"));
    let title = title.unwrap_or_else(|| payload.event.key.clone());
    let sender = text("senderName").or_else(|| child_text(alert, "sender"));
    Description {
        title: Some(status.map_or(title.clone(), |status| format!("{status}: {title}"))),
        text: (!body.is_empty()).then_some(body),
        link: text("web").and_then(|link| web_url(&link)),
        fields: Vec::from_iter(sender.map(|sender| ("Sender".to_owned(), sender))),
        values,
        follow_up,
    }
}

#[cfg(test)]
mod tests {
    use crate::delivery::description::tests::described;

    fn alert(head: &str) -> String {
        let block = |language, severity, headline| {
            format!(
                "<info><language>{language}</language><severity>{severity}</severity><headline>{headline}</headline>\
                 <instruction>Mind the {headline}</instruction><area><areaDesc>Valley</areaDesc></area></info>"
            )
        };
        let blocks = [
            block("en", "Minor", "frost"),
            block("en", "Extreme", "flood"),
            block("it", "Extreme", "piena"),
        ];
        format!(
            "<alert><identifier>1</identifier>{head}{}</alert>",
            blocks.concat()
        )
    }

    #[test]
    fn the_block_that_matches_is_shown_or_else_the_most_severe() {
        for (xpath, headline, severity) in [
            ("//info[severity = 'Minor']", "frost", "Minor"),
            (
                "//severity = 'Extreme' and //language = 'it'",
                "piena",
                "Extreme",
            ),
            ("//alert", "flood", "Extreme"),
            ("false()", "flood", "Extreme"),
        ] {
            let expected =
                format!("{headline} | Mind the {headline} | Area: Valley | Severity: {severity}");
            assert_eq!(described("k", &alert(""), xpath), expected);
        }
    }

    #[test]
    fn a_cancellation_and_a_drill_do_not_read_as_warnings() {
        let cancel = alert("<msgType>Cancel</msgType>");
        assert_eq!(
            described("k", &cancel, "//alert"),
            "flood | This alert is cancelled. | Area: Valley"
        );
        assert!(
            described("k", &alert("<status>Exercise</status>"), "//alert")
                .starts_with("Exercise: flood")
        );
    }
}
