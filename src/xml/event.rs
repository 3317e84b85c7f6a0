/// A payload in its envelope: `<Event Type="…" Key="…">…</Event>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub event_type: String,
    /// With the type, this names the thing that the event is about.
    pub key: String,
    /// The whole event, well-formed and within the limits, with no XML declaration.
    pub xml: String,
}
