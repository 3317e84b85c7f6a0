//! The tests that a condition can apply to a field.

/// Each variant's text is its label in the menu, and the value that the page posts.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantArray
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Test {
    Is,
    #[strum(serialize = "is not")]
    IsNot,
    #[strum(serialize = "is one of")]
    OneOf,
    #[strum(serialize = "is above")]
    Above,
    #[strum(serialize = "is below")]
    Below,
    #[strum(serialize = "is at least")]
    AtLeast,
    #[strum(serialize = "is at most")]
    AtMost,
    #[strum(serialize = "is between")]
    Between,
    Contains,
    #[strum(serialize = "does not contain")]
    Lacks,
    #[strum(serialize = "starts with")]
    StartsWith,
    #[strum(serialize = "ends with")]
    EndsWith,
    #[strum(serialize = "matches the pattern")]
    Matches,
    #[strum(serialize = "is within the next")]
    WithinNext,
    #[strum(serialize = "is past or within the next")]
    DueWithin,
    #[strum(serialize = "is older than")]
    OlderThan,
    #[strum(serialize = "is newer than")]
    NewerThan,
    #[strum(serialize = "is empty")]
    Empty,
    #[strum(serialize = "is not empty")]
    NotEmpty,
    Exists,
    #[strum(serialize = "is missing")]
    Missing,
    Changes,
    #[strum(serialize = "changes from … to …")]
    ChangesTo,
    #[strum(serialize = "rises by")]
    RisesBy,
    #[strum(serialize = "falls by")]
    FallsBy,
    #[strum(serialize = "will reach")]
    WillReach,
    #[strum(serialize = "will fall to")]
    WillFallTo,
    #[strum(serialize = "covers this place")]
    Covers,
    #[strum(serialize = "is within … km of")]
    Near,
}

/// The operands that a test takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operands {
    Nothing,
    Text,
    Texts,
    Number,
    /// A min and a max, both inclusive.
    Range,
    /// A count and one of [`UNITS`].
    Duration,
    /// The value before and the value after. One may be empty, for any.
    Transition,
    /// The least amount, `%` if that is relative, and a duration unless it is since the last event.
    Change,
    /// A limit, the duration within which it is reached, and the one over which the trend is taken.
    Forecast,
    /// A latitude and a longitude, in one value.
    Place,
    /// Kilometres, and a place.
    Radius,
}

pub(crate) const UNITS: [(&str, u32); 4] = [
    ("days", 86_400),
    ("hours", 3600),
    ("minutes", 60),
    ("seconds", 1),
];

impl Test {
    pub fn operands(self) -> Operands {
        use Test::*;
        match self {
            Is | IsNot | Contains | Lacks | StartsWith | EndsWith | Matches => Operands::Text,
            OneOf => Operands::Texts,
            Above | Below | AtLeast | AtMost => Operands::Number,
            Between => Operands::Range,
            WithinNext | DueWithin | OlderThan | NewerThan => Operands::Duration,
            Empty | NotEmpty | Exists | Missing | Changes => Operands::Nothing,
            ChangesTo => Operands::Transition,
            RisesBy | FallsBy => Operands::Change,
            WillReach | WillFallTo => Operands::Forecast,
            Covers => Operands::Place,
            Near => Operands::Radius,
        }
    }

    /// Whether the test compares the field with its value in an earlier event.
    pub fn reads_past(self) -> bool {
        use Operands::{Change, Forecast, Transition};
        self == Self::Changes || matches!(self.operands(), Transition | Change | Forecast)
    }

    pub fn can_ignore_case(self) -> bool {
        matches!(self.operands(), Operands::Text | Operands::Texts)
    }

    /// Whether the test holds when the field is absent.
    pub(super) fn is_negative(self) -> bool {
        matches!(self, Self::Missing | Self::Lacks)
    }
}
