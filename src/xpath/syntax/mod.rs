//! The syntax tree. Abbreviations are expanded, and parentheses are dropped.

mod function;

use std::hash::{Hash, Hasher};

pub(crate) use function::{Function, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Compare(Box<Expr>, Comparison, Box<Expr>),
    /// Operations of one precedence, applied from the left. A list keeps long sums shallow.
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    Negate(Box<Expr>),
    Union(Vec<Expr>),
    Path(Path),
    Literal(Box<str>),
    Number(Number),
    Call(Function, Vec<Expr>),
}

/// A number that compares by its bits, so that trees can be hashed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number(pub f64);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// The comparison that means the same with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    /// Whether it is one of `<`, `<=`, `>` and `>=`, which always compare numbers.
    pub fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    pub fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl Operator {
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Modulo => left % right,
        }
    }
}

/// `.` is a path from the context with no steps, and `/` is one from the root.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Path {
    pub start: Start,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Start {
    Root,
    Context,
    /// The nodes of an expression that pass some predicates: `(a | b)[1]`.
    Nodes(Box<Expr>, Vec<Expr>),
}

/// `//a` is one step on the descendant axis, unless it has a positional predicate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub axis: Axis,
    pub test: NodeTest,
    pub predicates: Vec<Expr>,
}

impl Step {
    /// The step `axis::node()`.
    pub fn along(axis: Axis) -> Self {
        Self {
            axis,
            test: NodeTest::Node,
            predicates: Vec::new(),
        }
    }

    /// Whether the step is `axis::node()` with no predicate.
    pub fn is_all(&self, axis: Axis) -> bool {
        self.axis == axis && matches!(self.test, NodeTest::Node) && self.predicates.is_empty()
    }

    pub fn is_bare_attribute(&self) -> bool {
        self.axis == Axis::Attribute && self.predicates.is_empty()
    }

    pub fn is_positional(&self) -> bool {
        self.predicates.iter().any(Expr::is_positional)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Namespace,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

impl Axis {
    pub const NAMES: [(&str, Self); 13] = [
        ("ancestor", Self::Ancestor),
        ("ancestor-or-self", Self::AncestorOrSelf),
        ("attribute", Self::Attribute),
        ("child", Self::Child),
        ("descendant", Self::Descendant),
        ("descendant-or-self", Self::DescendantOrSelf),
        ("following", Self::Following),
        ("following-sibling", Self::FollowingSibling),
        ("namespace", Self::Namespace),
        ("parent", Self::Parent),
        ("preceding", Self::Preceding),
        ("preceding-sibling", Self::PrecedingSibling),
        ("self", Self::Itself),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether the axis stays within the context node's subtree.
    pub fn leads_down(self) -> bool {
        use Axis::{Attribute, Child, Descendant, DescendantOrSelf, Itself};
        matches!(
            self,
            Attribute | Child | Descendant | DescendantOrSelf | Itself
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum NodeTest {
    Name(NameTest),
    Node,
    Text,
    Comment,
    /// With the target, if the test names one.
    Instruction(Option<Box<str>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NameTest {
    pub namespace: Namespace,
    /// `None` for `*`.
    pub local: Option<Box<str>>,
}

impl NameTest {
    pub fn accepts(&self, uri: Option<&str>, local: &str) -> bool {
        self.local.as_deref().is_none_or(|wanted| wanted == local) && self.namespace.accepts(uri)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    Any,
    Absent,
    Bound(Box<Binding>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub prefix: Box<str>,
    pub uri: Box<str>,
}

impl Namespace {
    /// The only URI that matches, which is empty for no namespace. `None` if any does.
    pub fn uri(&self) -> Option<&str> {
        match self {
            Self::Any => None,
            Self::Absent => Some(""),
            Self::Bound(binding) => Some(&binding.uri),
        }
    }

    pub fn accepts(&self, uri: Option<&str>) -> bool {
        // Comparing two empty strings would call `memcmp`, which is slow on their dangling pointers.
        match self {
            Self::Any => true,
            Self::Absent => uri.is_none_or(str::is_empty),
            Self::Bound(_) => self.uri() == Some(uri.unwrap_or_default()),
        }
    }
}

impl Expr {
    /// `.`
    pub const CONTEXT: Self = Self::Path(Path {
        start: Start::Context,
        steps: Vec::new(),
    });

    pub fn result(&self) -> Type {
        match self {
            Self::Or(_) | Self::And(_) | Self::Compare(..) => Type::Boolean,
            Self::Arithmetic(..) | Self::Negate(_) | Self::Number(_) => Type::Number,
            Self::Union(_) | Self::Path(_) => Type::Nodes,
            Self::Literal(_) => Type::String,
            Self::Call(function, _) => function.result(),
        }
    }

    /// Whether `test` holds for any direct subexpression that has the same context, which excludes
    /// predicates.
    pub fn any_operand<'a>(&'a self, mut test: impl FnMut(&'a Self) -> bool) -> bool {
        match self {
            Self::Or(all) | Self::And(all) | Self::Union(all) | Self::Call(_, all) => {
                all.iter().any(test)
            }
            Self::Compare(left, _, right) => test(left) || test(right),
            Self::Arithmetic(first, rest) => test(first) || rest.iter().any(|(_, next)| test(next)),
            Self::Negate(inner)
            | Self::Path(Path {
                start: Start::Nodes(inner, _),
                ..
            }) => test(inner),
            Self::Path(_) | Self::Literal(_) | Self::Number(_) => false,
        }
    }

    /// The subexpressions that [`Self::any_operand`] visits.
    pub fn operands(&self) -> Vec<&Self> {
        let mut operands = Vec::new();
        self.any_operand(|operand| {
            operands.push(operand);
            false
        });
        operands
    }

    /// Whether the expression, as a predicate, depends on the context position or size.
    pub fn is_positional(&self) -> bool {
        match self {
            // A shortcut for the most common kind of predicate.
            Self::Compare(left, _, right) if left.has_no_operands() && right.has_no_operands() => {
                false
            }
            _ => self.result() == Type::Number || self.reads_position(),
        }
    }

    /// Whether the expression is a constant or a relative path, and so has no operands.
    fn has_no_operands(&self) -> bool {
        matches!(
            self,
            Self::Literal(_)
                | Self::Number(_)
                | Self::Path(Path {
                    start: Start::Context,
                    ..
                })
        )
    }

    fn reads_position(&self) -> bool {
        matches!(self, Self::Call(Function::Position | Function::Last, _))
            || self.any_operand(Self::reads_position)
    }

    /// Whether the expression reads only the context node's subtree and its ancestors' attributes.
    pub fn is_local(&self) -> bool {
        let goes_down =
            |step: &Step| step.axis.leads_down() && step.predicates.iter().all(Self::is_local);
        let goes_up = |step: &Step| {
            matches!(
                step.axis,
                Axis::Parent | Axis::Ancestor | Axis::AncestorOrSelf
            ) && step.predicates.is_empty()
        };
        match self {
            Self::Path(Path {
                start: Start::Context,
                steps,
            }) => match steps.split_last() {
                Some((last, before))
                    if last.axis == Axis::Attribute && before.iter().all(goes_up) =>
                {
                    goes_down(last)
                }
                _ => steps.iter().all(goes_down),
            },
            Self::Path(_) | Self::Call(Function::Id, _) => false,
            _ => !self.any_operand(|operand| !operand.is_local()),
        }
    }

    /// Whether `test` holds for the expression or for any within it, including predicates.
    pub fn any_within(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self)
            || matches!(self, Self::Path(path) if path.predicates().any(|one| one.any_within(test)))
            || self.any_operand(|operand| operand.any_within(test))
    }

    pub fn uses_now(&self) -> bool {
        self.any_within(&mut |part| matches!(part, Self::Call(Function::Now, _)))
    }
}

impl Path {
    pub fn predicates(&self) -> impl Iterator<Item = &Expr> {
        let of_start = match &self.start {
            Start::Nodes(_, predicates) => predicates.as_slice(),
            Start::Root | Start::Context => &[],
        };
        let of_steps = self.steps.iter().flat_map(|step| &step.predicates);
        of_start.iter().chain(of_steps)
    }
}
