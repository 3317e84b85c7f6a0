//! A subscription as the filter sees it: paths for the NFA, tests for the value indexes, and a
//! remainder for the evaluator.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::case_folding::with_whole_alphabet;
use super::value_test::ValueTest;
use crate::xpath::syntax::{Axis, Expr, NameTest, NodeTest, Step};

/// A statement that is true or false of a node.
#[derive(Debug)]
pub(crate) enum Condition<'a> {
    All(Vec<Condition<'a>>),
    Any(Vec<Condition<'a>>),
    Not(Box<Condition<'a>>),
    /// The hops lead to a node that meets the condition. Unless they start at the root, only the
    /// first may be a descendant hop.
    Exists(Hops<'a>, Box<Condition<'a>>),
    Test(TestSubject<'a>, ValueTest<'a>),
    /// The node is among those that this one-step path, which has positional predicates, selects
    /// from its parent.
    Positional(Expr),
    Postponed(Cow<'a, Expr>),
}

pub(crate) type Hops<'a> = SmallVec<[Hop<'a>; 2]>;

/// A step without its predicates: an edge of the NFA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hop<'a> {
    /// `//` rather than `/`.
    pub descendant: bool,
    pub label: HopLabel<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HopLabel<'a> {
    Element(&'a NameTest),
    Attribute(&'a NameTest),
    Text,
}

impl<'a> Hop<'a> {
    /// Splits the first hop off `steps`. Returns the hop, its step and the remaining steps.
    pub fn leading(steps: &'a [Step]) -> Option<(Self, &'a Step, &'a [Step])> {
        match steps {
            [any_depth, step, rest @ ..] if any_depth.is_all(Axis::DescendantOrSelf) => {
                Some((Self::of(step, true)?, step, rest))
            }
            [step, rest @ ..] => Some((Self::of(step, false)?, step, rest)),
            [] => None,
        }
    }

    pub fn of(step: &'a Step, descendant: bool) -> Option<Self> {
        let descendant = match step.axis {
            Axis::Child | Axis::Attribute => descendant,
            Axis::Descendant if !step.is_positional() => true,
            _ => return None,
        };
        let label = HopLabel::of(step)?;
        Some(Self { descendant, label })
    }
}

impl<'a> HopLabel<'a> {
    pub fn of(step: &'a Step) -> Option<Self> {
        match (&step.test, step.axis == Axis::Attribute) {
            (NodeTest::Name(name), true) => Some(Self::Attribute(name)),
            (NodeTest::Name(name), false) => Some(Self::Element(name)),
            (NodeTest::Text, false) => Some(Self::Text),
            _ => None,
        }
    }
}

/// The values that a test reads.
#[derive(Debug, PartialEq)]
pub(crate) struct TestSubject<'a> {
    pub source: ValueSource<'a>,
    /// Whether every node is tested, as by a comparison, or only the first, as by a function.
    pub every: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum ValueSource<'a> {
    /// A relative path with no descendant hop.
    Hops(Hops<'a>),
    Computed(Cow<'a, Expr>),
}

impl<'a> Condition<'a> {
    pub const TRUE: Self = Self::All(Vec::new());

    /// A test of the single value that `expr` has at the node.
    pub fn computed(expr: Cow<'a, Expr>, test: ValueTest<'a>) -> Self {
        let shared = with_whole_alphabet(&expr, test).map_or(expr, Cow::Owned);
        let (source, every) = (ValueSource::Computed(shared), false);
        Self::Test(TestSubject { source, every }, test)
    }

    /// Flattens a conjunction, merges bounds on the same subject, and sorts cheap terms first.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut terms = Vec::with_capacity(4);
        for part in parts {
            match part {
                Self::All(inner) => inner.into_iter().for_each(|term| term.add_to(&mut terms)),
                term => term.add_to(&mut terms),
            }
        }
        if terms.len() == 1 {
            return terms.swap_remove(0);
        }
        terms.sort_by_key(Self::cost);
        Self::All(terms)
    }

    fn add_to(self, terms: &mut Vec<Self>) {
        if let Self::Test(subject, ValueTest::Between(low, high)) = &self {
            for term in terms.iter_mut() {
                if let Self::Test(other, ValueTest::Between(other_low, other_high)) = term
                    && other == subject
                {
                    (*other_low, *other_high) = (other_low.max(*low), other_high.min(*high));
                    return;
                }
            }
        }
        terms.push(self);
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut alternatives = Vec::with_capacity(4);
        for part in parts {
            match part {
                Self::Any(inner) => alternatives.extend(inner),
                alternative => alternatives.push(alternative),
            }
        }
        Self::Any(alternatives)
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }

    pub fn at_path(self, hops: Hops<'a>) -> Self {
        match hops.is_empty() {
            true => self,
            false => Self::Exists(hops, Box::new(self)),
        }
    }

    /// A weaker condition that keeps only the indexed tests of values. It is [`Self::TRUE`] if none
    /// is required.
    pub fn implied_tests(self) -> Self {
        match self {
            _ if !self.requires(|leaf| matches!(leaf, Self::Test(..))) => Self::TRUE,
            Self::All(terms) => Self::all(terms.into_iter().map(Self::implied_tests)),
            Self::Any(alternatives) => Self::any(alternatives.into_iter().map(Self::implied_tests)),
            Self::Exists(hops, inner) => inner.implied_tests().at_path(hops),
            test => test,
        }
    }

    fn cost(&self) -> u8 {
        match self {
            Self::Test(
                TestSubject {
                    source: ValueSource::Hops(_),
                    ..
                },
                _,
            ) => 0,
            Self::Test(..) => 2,
            _ if self.is_postponed() => 3,
            _ => 1,
        }
    }

    /// Whether any part is left to the evaluator.
    pub fn is_postponed(&self) -> bool {
        self.has(|leaf| matches!(leaf, Self::Positional(_) | Self::Postponed(_)))
    }

    /// Whether any part is left to the evaluator, or tests a field that the evaluator computes.
    pub fn uses_the_evaluator(&self) -> bool {
        self.has(|leaf| match leaf {
            Self::Test(subject, _) => matches!(subject.source, ValueSource::Computed(_)),
            _ => true,
        })
    }

    fn has(&self, is_of_kind: fn(&Self) -> bool) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.has(is_of_kind)),
            Self::Not(inner) | Self::Exists(_, inner) => inner.has(is_of_kind),
            leaf => is_of_kind(leaf),
        }
    }

    /// Whether the indexes can rule events out: the condition requires a value, or it requires a
    /// path and leaves nothing to the evaluator.
    pub fn is_indexed(&self) -> bool {
        match self {
            Self::Any(alternatives) => alternatives.iter().all(Self::is_indexed),
            _ => {
                self.requires(|leaf| matches!(leaf, Self::Test(..)))
                    || !self.is_postponed()
                        && self.requires(|leaf| matches!(leaf, Self::Exists(..)))
            }
        }
    }

    /// Whether the condition can hold only if a part that `is_of_kind` accepts holds.
    fn requires(&self, is_of_kind: fn(&Self) -> bool) -> bool {
        match self {
            _ if is_of_kind(self) => true,
            Self::All(terms) => terms.iter().any(|term| term.requires(is_of_kind)),
            Self::Any(alternatives) => alternatives.iter().all(|one| one.requires(is_of_kind)),
            Self::Exists(_, inner) => inner.requires(is_of_kind),
            _ => false,
        }
    }
}
