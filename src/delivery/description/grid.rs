//! The formats of computing grids: Ganglia's hosts, and the downtimes of GOCDB and OSG.

use super::payload::Payload;
use crate::delivery::channel::{Description, Values};
use crate::delivery::template::web_url;
use crate::model::Span;
use crate::model::wording::duration;

pub(super) fn ganglia_host(payload: &Payload) -> Option<Description> {
    let host = Some(payload.element).filter(|_| payload.name() == "HOST")?;
    let silence: u32 = host.attribute("TN")?.parse().ok()?;
    let heartbeat = duration(Span::seconds(silence.into()));
    let mut values = payload.evidence();
    values.retain(|(label, _)| !["HOST TN", "HOST TMAX"].contains(&label.as_str()));
    for (label, value) in &mut values {
        let Some(name) = label.strip_prefix("METRIC ") else {
            continue;
        };
        *label = name.trim_end_matches(" VAL").to_owned();
        let metric = (host.children()).find(|metric| metric.attribute("NAME") == Some(label));
        let unit = metric.and_then(|metric| metric.attribute("UNITS"));
        *value = format!("{value} {}", unit.unwrap_or("")).trim().to_owned();
    }
    values.push(("Heartbeat age".to_owned(), heartbeat));
    Some(Description {
        values,
        fields: Vec::from_iter(
            host.attribute("IP")
                .map(|ip| ("IP".to_owned(), ip.to_owned())),
        ),
        ..Description::default()
    })
}

pub(super) fn gocdb_downtime(payload: &Payload) -> Option<Description> {
    let key = payload.element.attribute("PRIMARY_KEY");
    key.filter(|_| payload.name() == "DOWNTIME")?;
    let (host, service) = (payload.field("HOSTNAME")?, payload.field("SERVICE_TYPE")?);
    let mut values = payload.times(&[("From", "START_DATE"), ("Until", "END_DATE")]);
    values.extend(payload.fields(&[("Severity", "SEVERITY"), ("Site", "HOSTED_BY")]));
    Some(Description {
        title: Some(format!("{service} on {host}")),
        text: payload.field("DESCRIPTION"),
        link: (payload.field("GOCDB_PORTAL_URL")).and_then(|link| web_url(&link)),
        values: with_evidence(payload, values, ["START_DATE", "END_DATE"]),
        fields: payload.fields(&[("Classification", "CLASSIFICATION")]),
        follow_up: None,
    })
}

pub(super) fn osg_downtime(payload: &Payload) -> Option<Description> {
    let downtime = Some(payload.element).filter(|_| payload.name() == "Downtime")?;
    let resource = payload.field("ResourceName")?;
    // Each of its services has a `Description` too.
    let description = (downtime.children()).find(|child| child.tag_name().name() == "Description");
    let mut values = payload.times(&[("From", "StartTime"), ("Until", "EndTime")]);
    values.extend(payload.fields(&[("Severity", "Severity"), ("Site", "GroupName")]));
    Some(Description {
        title: Some(resource),
        text: description.and_then(|child| Some(child.text()?.to_owned())),
        link: None,
        values: with_evidence(payload, values, ["StartTime", "EndTime"]),
        fields: payload.fields(&[("Class", "Class"), ("Host", "ResourceFQDN")]),
        follow_up: None,
    })
}

/// Adds the evidence that is not among the values yet. They have the `times` in another form.
fn with_evidence(payload: &Payload, mut values: Values, times: [&str; 2]) -> Values {
    for (label, value) in payload.evidence() {
        let is_time = times.iter().any(|time| label.ends_with(time));
        if !is_time && values.iter().all(|(_, shown)| *shown != value) {
            values.push((label, value));
        }
    }
    values
}
