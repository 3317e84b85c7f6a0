//! The names that pages show in place of settings' keys.

/// The label of a source's, subscription's, channel's or mute's setting, as its form has it.
pub(super) fn setting_label(key: &str) -> String {
    let mut label = special_label(key).map_or_else(|| key.replace('_', " "), str::to_owned);
    if let Some(initial) = label.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    label
}

/// Like [`setting_label`], for a source. A mute has an `every` too.
pub(super) fn source_label(key: &str) -> String {
    match key {
        "every" => "Poll every".to_owned(),
        _ => setting_label(key),
    }
}

/// `None` where the label is the key's own words.
pub(super) fn special_label(key: &str) -> Option<&'static str> {
    Some(match key {
        "url" => "URL",
        "view" => "View or table",
        "split" => "Split at",
        "sampling_rate" => "Fastest allowed",
        "expire" => "Gone when unreported for",
        "history" => "Keep history for",
        "readers" => "Who may read this type",
        "time" => "Time of an event",
        "time_format" => "Format of the time",
        "until" => "Current until",
        "stale_after" => "Silent after",
        "blind_after" => "Tell subscribers after",
        "expect_things" => "Things expected",
        "declares" => "Claimed quality",
        "mappings" => "The publisher's names for quality",
        "budget" => "Share of time for polls",
        "allow_empty" => "An empty result is normal",
        "cursor_overlap" => "Rows read again",
        "json_columns" => "Columns with JSON",
        "nest" => "Nested rows",
        "follow" => "Follow changes",
        "next" => "Link to the next page",
        "delimiter" => "Between cells",
        "decimal" => "Decimal mark",
        "start" => "Begin with",
        "ca_file" => "Certificates to trust",
        "cert_file" => "Client certificate",
        "key_file" => "Key of the client certificate",
        "credentials_file" => "Credentials",
        "xpath" => "XPath",
        "hold" => "Wait before telling",
        "repeat" => "Remind every",
        "restored" => "Tell when restored",
        "restore_when" => "When it is over",
        "watch" => "Tell me again when this changes",
        "on_gone" => "When the thing is gone",
        "inhibited_by" => "Unless something else explains it",
        "deliver" => "Hours of delivery",
        "gather" => "Gather notices for",
        "frequency" => "Report at most every",
        "starts_at" => "Start",
        "ends_at" => "End",
        "escalate" => "Escalation",
        "form" | "json" => "Body",
        "namespaces" => "Prefixes",
        "since" => "Backtest",
        "max_size" => "Longest message",
        "strict" => "Strict XPath 1.0",
        "utility" => "Priority",
        "excess" => "Notices that come too often",
        "per" => "One request for each",
        _ => return None,
    })
}
