//! Whether an expression stopped matching only because a value went missing.
//!
//! `//Host[@load > 5]` matches `<Host load="9"/>`, and matches neither `<Host load="1"/>` nor
//! `<Host/>`. Only the first of those shows a recovery. To tell them apart, this follows the old
//! event's match down to the compared nodes, and looks for the same nodes in the new event.

use super::counterpart::Counterparts;
use super::trace::passes;
use crate::xml::Document;
use crate::xpath::syntax::{Comparison, Expr, Function, Path, Start, Step, Type};
use crate::xpath::{Environment, Evaluator, Focus, Item, OverBudget, Value, XPath, read_number};

/// The name of a lost field, if there is one.
type Lost = Result<Option<String>, OverBudget>;

/// For an expression that matches `before` but not `after`: the name of a field that was compared
/// in the match, and that is now missing or no longer a number. `None` if `after` has the values
/// that show a recovery. The steps taken are deducted from `environment`.
pub(crate) fn lost_value(
    xpath: &XPath,
    before: &Document,
    after: &Document,
    environment: &mut Environment,
) -> Lost {
    let mut search = LostValueSearch {
        evaluator: Evaluator::new(*environment, xpath.is_strict()),
        strict: xpath.is_strict(),
        counterparts: Counterparts::new(after),
    };
    let root = Focus::on(before.root().into());
    let lost = match search.evaluator.boolean(xpath.expr(), root)? {
        true => search.in_condition(xpath.expr(), root.item)?,
        false => None,
    };
    environment.steps = search.evaluator.steps_left();
    Ok(lost)
}

/// All nodes that its methods take are of the old event.
struct LostValueSearch<'a> {
    evaluator: Evaluator<'a>,
    strict: bool,
    counterparts: Counterparts<'a>,
}

/// How a condition uses the nodes at the end of a path.
#[derive(Clone, Copy)]
enum NodeUse<'v, 'a> {
    Existence,
    /// The nodes that satisfy this comparison made the match.
    Compared(Comparison, &'v Value<'a>),
    /// A function or an operator reads them.
    Read {
        as_number: bool,
    },
}

impl<'a> LostValueSearch<'a> {
    /// `condition` held at `context` in the old event, and does not hold in the new one.
    fn in_condition(&mut self, condition: &'a Expr, context: Item<'a>) -> Lost {
        let focus = Focus::on(context);
        match condition {
            Expr::Or(alternatives) | Expr::Union(alternatives) => {
                for alternative in alternatives {
                    if self.evaluator.boolean(alternative, focus)?
                        && let Some(field) = self.in_condition(alternative, context)?
                    {
                        return Ok(Some(field));
                    }
                }
                Ok(None)
            }
            Expr::And(terms) | Expr::Call(Function::Boolean, terms) => self.in_all(terms, context),
            Expr::Compare(left, comparison, right) => {
                let lost = self.in_operand(left, *comparison, right, context)?;
                match lost {
                    None => self.in_operand(right, comparison.mirrored(), left, context),
                    lost => Ok(lost),
                }
            }
            Expr::Call(
                Function::Contains | Function::StartsWith | Function::EndsWith | Function::Matches,
                arguments,
            ) => match self.evaluator.string(&arguments[1], focus)?.is_empty() {
                true => Ok(None),
                false => self.in_value(&arguments[0], context, NodeUse::Read { as_number: false }),
            },
            Expr::Path(path) => self.in_path(path, context, NodeUse::Existence),
            _ => Ok(None),
        }
    }

    /// All the terms held. One that is now false for a value that is present proves the recovery.
    fn in_all(&mut self, terms: &'a [Expr], context: Item<'a>) -> Lost {
        let (counterpart, mut lost) = (self.counterparts.of(context), None);
        for term in terms.iter().filter(|term| !term.is_positional()) {
            if let Some(now) = counterpart
                && self.evaluator.boolean(term, Focus::on(now))?
            {
                continue;
            }
            match self.in_condition(term, context)? {
                None if counterpart.is_some() => return Ok(None),
                // In `[@Name = 'sshd'][@Status < 1]`, the last field is the more telling one.
                field => lost = field.or(lost),
            }
        }
        Ok(lost)
    }

    fn in_operand(
        &mut self,
        operand: &'a Expr,
        comparison: Comparison,
        other: &'a Expr,
        context: Item<'a>,
    ) -> Lost {
        match self.evaluator.value(other, Focus::on(context))? {
            // `@error != ''` and `@error = true()` ask whether something is there.
            Value::String(text) if text.is_empty() => Ok(None),
            Value::Boolean(_) => Ok(None),
            other => self.in_value(operand, context, NodeUse::Compared(comparison, &other)),
        }
    }

    fn in_value(&mut self, value: &'a Expr, context: Item<'a>, usage: NodeUse<'_, 'a>) -> Lost {
        let usage = match value {
            Expr::Path(path) => return self.in_path(path, context, usage),
            Expr::Call(Function::Count | Function::StringLength, _) => return Ok(None),
            _ if value.result() == Type::Boolean => return Ok(None),
            Expr::Union(_) => usage,
            // A function such as `seconds()` reads text that is no number, and may fail on it.
            _ if self.became_nan(value, context)? => NodeUse::Read { as_number: true },
            _ => NodeUse::Read { as_number: false },
        };
        for operand in value.operands() {
            if let Some(field) = self.in_value(operand, context, usage)? {
                return Ok(Some(field));
            }
        }
        Ok(None)
    }

    fn became_nan(&mut self, value: &'a Expr, context: Item<'a>) -> Result<bool, OverBudget> {
        Ok(match self.counterparts.of(context) {
            Some(now) if value.result() == Type::Number => {
                self.evaluator.number(value, Focus::on(now))?.is_nan()
            }
            _ => false,
        })
    }

    fn in_path(&mut self, path: &'a Path, context: Item<'a>, usage: NodeUse<'_, 'a>) -> Lost {
        let predicates: &[Expr] = match &path.start {
            Start::Nodes(_, predicates) => predicates,
            _ => &[],
        };
        for start in self
            .evaluator
            .follow(&path.start, &[], Focus::on(context))?
        {
            if let Some(field) = self.in_steps(start, predicates, &path.steps, usage)? {
                return Ok(Some(field));
            }
        }
        Ok(None)
    }

    /// `node` passed `predicates`. Searches it and the remaining steps, if the match went this way.
    fn in_steps(
        &mut self,
        node: Item<'a>,
        predicates: &'a [Expr],
        steps: &'a [Step],
        usage: NodeUse<'_, 'a>,
    ) -> Lost {
        let ends = self
            .evaluator
            .follow(&Start::Context, steps, Focus::on(node))?;
        if !ends.iter().any(|end| self.took_part(*end, usage)) {
            return Ok(None);
        }
        let mut in_predicates = None;
        if !predicates.is_empty() {
            in_predicates = self.in_all(predicates, node)?;
            if let Some(now) = self.counterparts.of(node) {
                for predicate in predicates.iter().filter(|one| !one.is_positional()) {
                    if !self.evaluator.boolean(predicate, Focus::on(now))? {
                        return Ok(in_predicates);
                    }
                }
            }
        }
        let Some((step, rest)) = steps.split_first() else {
            return Ok(self.at_end(node, usage).or(in_predicates));
        };
        for next in self.evaluator.step_from_all(step, &[node])? {
            if let Some(field) = self.in_steps(next, &step.predicates, rest, usage)? {
                return Ok(Some(field));
            }
        }
        Ok(in_predicates)
    }

    fn took_part(&self, node: Item<'a>, usage: NodeUse) -> bool {
        match usage {
            NodeUse::Compared(comparison, other) => {
                passes(&node.text(), comparison, other, self.strict)
            }
            NodeUse::Existence | NodeUse::Read { .. } => true,
        }
    }

    fn at_end(&mut self, node: Item<'a>, usage: NodeUse) -> Option<String> {
        let is_number = |item: Item| !read_number(&item.text(), self.strict).is_nan();
        let is_lost = match (usage, self.counterparts.of(node)) {
            (NodeUse::Existence, _) => false,
            (_, None) => true,
            (NodeUse::Compared(comparison, other), Some(now)) => {
                let is_numeric = comparison.is_ordering() || matches!(other, Value::Number(_));
                is_numeric && is_number(node) && !is_number(now)
            }
            (NodeUse::Read { as_number }, Some(now)) => {
                as_number && !is_number(now) && now.text() != node.text()
            }
        };
        let field = match node.whole() {
            Some(text) if !text.is_element() => text.parent().map_or(node, Item::from),
            _ => node,
        };
        is_lost.then(|| field.local_name().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Limits, Namespaces, Time};
    use crate::xpath::Dialect;

    const DISKS: &str = "<D mount='/' used='95'/><D mount='/home' used='10'/>";
    const PROCESSES: &str = "<P Name='sshd' Status='0'/><P Name='cron' Status='1'/>";

    #[test]
    fn only_a_compared_value_that_is_missing_or_no_number_is_lost() {
        #[rustfmt::skip]
        let cases = [
            ("//H[a > 5]", "<a>9</a>", "<a>1</a>", None),
            ("//H[a > 5]", "<a>9</a>", "", Some("a")),
            ("//H[a > 5]", "<a>9</a>", "<a>n/a</a>", Some("a")),
            ("//H[5 < a/text()]", "<a>9</a>", "<a/>", Some("a")),
            ("//a[. > 5]", "<a>9</a>", "<b>9</b>", Some("a")),
            ("//a = 'down'", "<a>down</a>", "<a>up</a>", None),
            ("//a != 'up'", "<a>down</a>", "", Some("a")),
            ("//H[contains(a, 'x')]", "<a>x</a>", "", Some("a")),
            ("//H[a div b > 0.5]", "<a>9</a><b>10</b>", "<a>9</a><b/>", Some("b")),
            ("//H[seconds(a) > 0]", "<a>2026-01-01</a>", "<a>soon</a>", Some("a")),
            // Existence, count() and not().
            ("//H[a]", "<a>9</a>", "", None),
            ("//H[a != '']", "<a>x</a>", "", None),
            ("count(//a[. > 5]) > 0", "<a>9</a>", "", None),
            ("//H[not(a < 5) and b]", "<a>9</a><b/>", "<a>9</a>", None),
            // A field that took no part in the match, and one that proves the recovery alone.
            ("//H[a > 5 or b > 5]", "<a>9</a><b>1</b>", "<a>1</a>", None),
            ("//H[a > 5 or b > 5]", "<a>9</a><b>9</b>", "<a>1</a>", Some("b")),
            ("//H[a > 5 and b > 5]", "<a>9</a><b>9</b>", "<a>1</a>", None),
            ("//H[a > 5][b > 5]", "<a>9</a><b>9</b>", "<a>9</a>", Some("b")),
            // One of several elements.
            ("//D[@used > 90]", DISKS, "<D mount='/' used='9'/>", None),
            ("//D[@used > 90]", DISKS, "<D mount='/home' used='10'/>", Some("used")),
            ("//D/@used > 90", DISKS, "<D mount='/home' used='10'/><D mount='/'/>", Some("used")),
            ("//P[@Name = 'sshd'][@Status < 1]", PROCESSES, "<P Name='sshd' Status='1'/>", None),
            ("//P[@Name = 'sshd']/@Status < 1", PROCESSES, "<P Name='cron' Status='1'/>", Some("Status")),
            ("//S[@s = 'down']", "<S s='down'/><S s='up'/>", "<S s='up'/><S s='up'/>", None),
        ];
        let dialect = Dialect {
            namespaces: &Namespaces::new(),
            strict: false,
            limits: &Limits::default(),
        };
        let environment = Environment {
            now: Time(0),
            steps: 100_000,
        };
        for (text, before, after, expected) in cases {
            let [before, after] = [before, after].map(|xml| format!("<Event><H>{xml}</H></Event>"));
            let [old, new] = [&before, &after].map(|xml| Document::parse(xml).unwrap());
            let xpath = XPath::parse(text, &dialect).unwrap();
            let holds =
                |event: &Document| xpath.evaluate(event.root(), environment).unwrap().boolean();
            assert!(holds(&old) && !holds(&new), "{text} on {after}");
            let mut left = environment;
            let lost = lost_value(&xpath, &old, &new, &mut left).unwrap();
            assert!(left.steps < environment.steps, "{text}");
            assert_eq!(lost.as_deref(), expected, "{text} on {after}");
        }
    }
}
