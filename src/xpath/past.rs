//! `previous()` and `ago()`: which earlier events an expression reads, and what it requires of the
//! present one.
//!
//! The filter sees one event at a time. So it gets a *necessary condition* of such an expression,
//! and the whole expression is evaluated only on the events that meet it:
//!
//! ```text
//! //Machine[@Name = 'a'][Load > 2 * previous()//Load]     the expression
//! //Machine[@Name = 'a'][Load]                            its necessary condition
//! ```

use std::collections::BTreeSet;

use super::syntax::{Comparison, Expr, Function, Number, Path, Start, Step, Type};
use crate::model::Span;
use crate::xml::Document;

/// Which of a thing's earlier events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Moment {
    /// The one before the present one.
    Previous,
    /// The one that was current this long ago.
    Ago(Span),
}

/// A thing's earlier events. A moment at which it had none is left out.
pub(crate) type Past<'a> = &'a [(Moment, Document<'a>)];

impl Moment {
    /// The moment that `expr` names, if it is a valid call of `previous()` or `ago()`.
    pub fn of(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Call(Function::Previous, _) => Some(Self::Previous),
            Expr::Call(Function::Ago, arguments) => Self::ago(arguments),
            _ => None,
        }
    }

    pub(super) fn ago(arguments: &[Expr]) -> Option<Self> {
        let [Expr::Literal(text)] = arguments else {
            return None;
        };
        let span = text.parse().ok().filter(|span| *span > Span::ZERO);
        span.map(Self::Ago)
    }

    pub fn span(self) -> Option<Span> {
        match self {
            Self::Previous => None,
            Self::Ago(span) => Some(span),
        }
    }
}

pub(super) fn moments(expr: &Expr) -> BTreeSet<Moment> {
    let mut found = BTreeSet::new();
    expr.any_within(&mut |part| {
        found.extend(Moment::of(part));
        false
    });
    found
}

fn reads_past(expr: &Expr) -> bool {
    expr.any_within(&mut |part| matches!(part, Expr::Call(Function::Previous | Function::Ago, _)))
}

/// What a necessary condition asks of a present value that is compared with an earlier one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Requirement {
    /// That it exists, which costs the filter least.
    Exists,
    /// A comparison that any value of the right kind passes, so that a lost value can be found.
    IsComparable,
}

const TRUE: Expr = Expr::Call(Function::True, Vec::new());

/// A condition on the present event alone that holds whenever `expr` does.
pub(super) fn necessary_condition(expr: &Expr, requirement: Requirement) -> Expr {
    let each = |parts: &[Expr]| {
        Vec::from_iter((parts.iter()).map(|part| necessary_condition(part, requirement)))
    };
    match expr {
        _ if !reads_past(expr) => expr.clone(),
        Expr::And(terms) | Expr::Call(Function::Boolean, terms) => all(each(terms)),
        Expr::Or(parts) | Expr::Union(parts) => match each(parts) {
            parts if parts.contains(&TRUE) => TRUE,
            parts => Expr::Or(parts),
        },
        Expr::Path(_) => superset(expr, requirement).unwrap_or(TRUE),
        Expr::Compare(left, comparison, right) => {
            let types = [left.result(), right.result()];
            let is_numeric = comparison.is_ordering() || types.contains(&Type::Number);
            let fails_for_nan = is_numeric && *comparison != Comparison::NotEqual;
            let sides = [&**left, right].into_iter();
            let sides = sides.filter(|_| !types.contains(&Type::Boolean));
            let required = sides.flat_map(|side| match fails_for_nan {
                true => numeric_operands(side),
                false => vec![side],
            });
            let required = required.filter_map(|nodes| superset(nodes, requirement));
            all(Vec::from_iter(required.map(|nodes| match requirement {
                Requirement::Exists => nodes,
                Requirement::IsComparable => any_value(nodes, fails_for_nan),
            })))
        }
        _ => TRUE,
    }
}

fn all(mut terms: Vec<Expr>) -> Expr {
    terms.retain(|term| *term != TRUE);
    match terms.len() {
        0 => TRUE,
        // Alone in a predicate, a number would test the position.
        1 if terms[0].result() == Type::Number => Expr::Call(Function::Boolean, terms),
        1 => terms.swap_remove(0),
        _ => Expr::And(terms),
    }
}

fn any_value(nodes: Expr, is_number: bool) -> Expr {
    let (comparison, constant) = match is_number {
        true => (
            Comparison::GreaterOrEqual,
            Expr::Number(Number(f64::NEG_INFINITY)),
        ),
        // No XML text has this character.
        false => (Comparison::NotEqual, Expr::Literal("\0".into())),
    };
    Expr::Compare(Box::new(nodes), comparison, Box::new(constant))
}

/// The operands that make `expr` NaN if they are.
fn numeric_operands(expr: &Expr) -> Vec<&Expr> {
    use Function::{Abs, Ceiling, Floor, Max, Min, Number, Round};
    match expr {
        Expr::Arithmetic(..)
        | Expr::Negate(_)
        | Expr::Call(Abs | Ceiling | Floor | Max | Min | Number | Round, _) => {
            (expr.operands().into_iter().flat_map(numeric_operands)).collect()
        }
        _ => vec![expr],
    }
}

/// A path within the present event that selects at least the nodes of `expr`.
fn superset(expr: &Expr, requirement: Requirement) -> Option<Expr> {
    let Expr::Path(Path { start, steps }) = expr else {
        return None;
    };
    if let Start::Nodes(..) = start {
        return (!reads_past(expr)).then(|| expr.clone());
    }
    let widen = |step: &Step| {
        let (mut predicates, mut is_widened) = (Vec::new(), false);
        for predicate in &step.predicates {
            is_widened |= reads_past(predicate);
            // Positions shift once more nodes pass an earlier predicate.
            if !is_widened || !predicate.is_positional() {
                predicates.push(necessary_condition(predicate, requirement));
            }
        }
        predicates.retain(|predicate| *predicate != TRUE);
        Step {
            axis: step.axis,
            test: step.test.clone(),
            predicates,
        }
    };
    Some(Expr::Path(Path {
        start: start.clone(),
        steps: steps.iter().map(widen).collect(),
    }))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::xpath::generate::{ENVIRONMENT, parse};

    fn holds(text: &str, now: &str, before: Option<&str>) -> bool {
        let past = before.map(|xml| (Moment::Previous, Document::parse(xml).unwrap()));
        let (xpath, document) = (parse(text, false).unwrap(), Document::parse(now).unwrap());
        let value = xpath.evaluate_with_past(document.root(), past.as_slice(), ENVIRONMENT);
        value.unwrap().boolean()
    }

    #[test]
    fn previous_is_the_root_of_the_event_before_or_nothing() {
        let (now, before) = ("<a><p>70</p></a>", Some("<a><q/><p>100</p></a>"));
        assert!(holds("//p[. < 0.8 * previous()/a/p]", now, before));
        assert!(holds("previous()//p[/a/q]", now, before));
        assert!(holds("count((/ | previous())//p) = 2", now, before));
        assert!(holds("not(previous())", now, None));
        assert!(!holds("//p != previous()//p or ago('1h')", now, None));
    }

    #[test]
    fn the_necessary_condition_keeps_the_parts_about_the_present() {
        for (text, necessary) in [
            ("//M[@H = 'x'][L > 2 * previous()//L]", "//M[@H = 'x'][L]"),
            ("//M[@H = 'x']/L - ago('1h')//L > 9", "//M[@H = 'x']/L"),
            ("//S = 'void' and previous()//S = 'paid'", "//S = 'void'"),
            ("/a[. = previous()//a][1]", "/a[.]"),
            ("//a = 1 or not(previous())", "true()"),
            ("//a + 1 != previous()//a", "true()"),
        ] {
            let xpath = parse(text, false).unwrap();
            let written = xpath.without_past(Requirement::Exists).expr().to_string();
            assert_eq!(written, necessary, "{text}");
        }
    }

    fn random_expression(rng: &mut Rng, depth: usize) -> String {
        const LEAVES: [&str; 9] = [
            "a",
            "//b",
            ".",
            "@x",
            "1",
            "2",
            "'1'",
            "previous()//a",
            "previous()//@x",
        ];
        const FORMS: [&str; 15] = [
            "(A and B)",
            "(A or B)",
            "not(A)",
            "(A = B)",
            "(A != B)",
            "(A < B)",
            "(A - B)",
            "abs(A)",
            "boolean(A)",
            "//a[A]",
            "//*[A][B]",
            "*[A]/b[B]",
            "(//*)[A]",
            "count(//*[A])",
            "(//b[A] | previous()//b)",
        ];
        if depth == 0 || rng.u8(..5) == 0 {
            return LEAVES[rng.usize(..LEAVES.len())].to_owned();
        }
        let form = FORMS[rng.usize(..FORMS.len())];
        (form.replace('A', &random_expression(rng, depth - 1)))
            .replace('B', &random_expression(rng, depth - 1))
    }

    #[test]
    fn whatever_matches_meets_its_necessary_condition() {
        let events = [
            "<a/>",
            "<a x='1'><b>1</b><b x='2'>2</b></a>",
            "<r><a>2</a><a x='n'><b>n</b></a></r>",
        ];
        let (mut rng, mut matches) = (Rng::with_seed(3), 0);
        for _ in 0..5000 {
            let text = random_expression(&mut rng, 3);
            let (now, before) = (events[rng.usize(..3)], events.get(rng.usize(..4)));
            if !holds(&text, now, before.copied()) {
                continue;
            }
            matches += 1;
            for requirement in [Requirement::Exists, Requirement::IsComparable] {
                let necessary = parse(&text, false).unwrap().without_past(requirement);
                let document = Document::parse(now).unwrap();
                let value = necessary.evaluate(document.root(), ENVIRONMENT).unwrap();
                assert!(value.boolean(), "{text} on {now} after {before:?}");
                assert!(necessary.moments().is_empty(), "{text}");
            }
        }
        assert!(matches > 1000, "only {matches} matched");
    }
}
