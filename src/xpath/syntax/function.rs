//! The function library's signatures.

/// The four types of XPath. Every expression's type is known before it is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Nodes,
    Boolean,
    Number,
    String,
}

macro_rules! functions {
    ($($variant:ident $name:literal ($arity:expr) -> $result:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Function {
            $($variant,)+
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The allowed numbers of arguments.
            pub fn arity(self) -> std::ops::RangeInclusive<usize> {
                match self {
                    $(Self::$variant => $arity,)+
                }
            }

            pub(super) fn result(self) -> Type {
                match self {
                    $(Self::$variant => Type::$result,)+
                }
            }
        }
    };
}

functions! {
    Last "last" (0..=0) -> Number,
    Position "position" (0..=0) -> Number,
    Count "count" (1..=1) -> Number,
    Id "id" (1..=1) -> Nodes,
    LocalName "local-name" (0..=1) -> String,
    NamespaceUri "namespace-uri" (0..=1) -> String,
    Name "name" (0..=1) -> String,
    String "string" (0..=1) -> String,
    Concat "concat" (2..=usize::MAX) -> String,
    StartsWith "starts-with" (2..=2) -> Boolean,
    Contains "contains" (2..=2) -> Boolean,
    SubstringBefore "substring-before" (2..=2) -> String,
    SubstringAfter "substring-after" (2..=2) -> String,
    Substring "substring" (2..=3) -> String,
    StringLength "string-length" (0..=1) -> Number,
    NormalizeSpace "normalize-space" (0..=1) -> String,
    Translate "translate" (3..=3) -> String,
    Boolean "boolean" (1..=1) -> Boolean,
    Not "not" (1..=1) -> Boolean,
    True "true" (0..=0) -> Boolean,
    False "false" (0..=0) -> Boolean,
    Lang "lang" (1..=1) -> Boolean,
    Number "number" (0..=1) -> Number,
    Sum "sum" (1..=1) -> Number,
    Floor "floor" (1..=1) -> Number,
    Ceiling "ceiling" (1..=1) -> Number,
    Round "round" (1..=1) -> Number,
    Now "now" (0..=0) -> Number,
    Previous "previous" (0..=0) -> Nodes,
    Ago "ago" (1..=1) -> Nodes,
    Matches "matches" (2..=3) -> Boolean,
    EndsWith "ends-with" (2..=2) -> Boolean,
    LowerCase "lower-case" (1..=1) -> String,
    UpperCase "upper-case" (1..=1) -> String,
    Abs "abs" (1..=1) -> Number,
    Min "min" (1..=1) -> Number,
    Max "max" (1..=1) -> Number,
    Distance "distance" (2..=2) -> Number,
    InArea "in-area" (2..=2) -> Boolean,
    Seconds "seconds" (1..=1) -> Number,
}

impl Function {
    pub fn takes_only_nodes(self) -> bool {
        matches!(
            self,
            Self::Count
                | Self::Sum
                | Self::Min
                | Self::Max
                | Self::LocalName
                | Self::NamespaceUri
                | Self::Name
        )
    }

    /// Whether XPath 1.0 has it. The list above has those first.
    pub fn is_standard(self) -> bool {
        (self as usize) < Self::Now as usize
    }
}
