//! Follows an evaluation, to find the nodes that decided it.

use super::finding::{Finding, naming_terms};
use super::label::is_identified_by;
use crate::xml::Document;
use crate::xpath::syntax::{Comparison, Expr, Function, Path, Start, Step, Type};
use crate::xpath::{
    Environment, Evaluator, Focus, Item, Moment, NodeSet, OverBudget, Past, Value, XPath,
    read_number,
};

/// The max number of nodes shown for one path.
const MAX_NODES: usize = 3;
/// Tracing stops after this many findings, of which a reader sees only the first few.
const MAX_FINDINGS: usize = 64;

type Traced<T = ()> = Result<T, OverBudget>;

/// How the expression uses the nodes that a path selects.
#[derive(Clone, Copy)]
enum Usage<'v, 'a> {
    Existence,
    Compared(Comparison, &'v Value<'a>),
    /// A function reads the first node, and may look for a keyword in it.
    Read(Option<&'a str>),
}

pub(super) struct Tracer<'a> {
    evaluator: Evaluator<'a>,
    strict: bool,
    findings: Vec<Finding<'a>>,
}

impl<'a> Tracer<'a> {
    pub fn findings(
        xpath: &'a XPath,
        document: &'a Document,
        past: Past<'a>,
        environment: Environment,
    ) -> Vec<Finding<'a>> {
        let strict = xpath.is_strict();
        let mut tracer = Self {
            evaluator: Evaluator::new(environment, strict).with_past(past),
            strict,
            findings: Vec::new(),
        };
        // If the step budget runs out, the findings so far are still correct.
        let _ = tracer.condition(xpath.expr(), Focus::on(document.root().into()));
        tracer.findings
    }

    fn condition(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Traced {
        match expr {
            _ if self.findings.len() >= MAX_FINDINGS => Ok(()),
            Expr::Or(alternatives) | Expr::Union(alternatives) => {
                let holds = self.evaluator.boolean(expr, focus)?;
                for alternative in alternatives {
                    if !holds || self.evaluator.boolean(alternative, focus)? {
                        self.condition(alternative, focus)?;
                    }
                }
                Ok(())
            }
            Expr::And(terms) | Expr::Call(Function::Not | Function::Boolean, terms) => terms
                .iter()
                .try_for_each(|term| self.condition(term, focus)),
            Expr::Compare(left, comparison, right) => {
                let (left_value, right_value) = (
                    self.evaluator.value(left, focus)?,
                    self.evaluator.value(right, focus)?,
                );
                self.operand(left, focus, Usage::Compared(*comparison, &right_value))?;
                self.operand(
                    right,
                    focus,
                    Usage::Compared(comparison.mirrored(), &left_value),
                )
            }
            _ => self.operand(expr, focus, Usage::Existence),
        }
    }

    fn operand(&mut self, expr: &'a Expr, focus: Focus<'a>, usage: Usage<'_, 'a>) -> Traced {
        let (operands, usage) = match expr {
            Expr::Path(path) => return self.path(path, focus, usage),
            Expr::Call(
                function @ (Function::Count | Function::Sum | Function::Min | Function::Max),
                arguments,
            ) => {
                if let [Expr::Path(path)] = arguments.as_slice()
                    && let Some(last) = path.steps.last()
                    && !matches!(&path.start, Start::Nodes(start, _) if Moment::of(start).is_some())
                {
                    let total = self.evaluator.string(expr, focus)?.into_owned();
                    let shows_why = total != "0" && !last.predicates.is_empty();
                    self.findings.push(Finding::Total(*function, last, total));
                    return if shows_why {
                        self.path(path, focus, Usage::Existence)
                    } else {
                        Ok(())
                    };
                }
                return Ok(());
            }
            Expr::Call(Function::LocalName | Function::Name | Function::NamespaceUri, _) => {
                return Ok(());
            }
            Expr::Call(Function::Contains, arguments)
                if let Expr::Literal(keyword) = &arguments[1] =>
            {
                return self.operand(&arguments[0], focus, Usage::Read(Some(keyword)));
            }
            Expr::Call(function, none) if none.is_empty() && function.arity().contains(&1) => {
                self.findings.push(Finding::Value(focus.item, None));
                return Ok(());
            }
            Expr::Or(_)
            | Expr::And(_)
            | Expr::Compare(..)
            | Expr::Call(Function::Not | Function::Boolean, _) => {
                return self.condition(expr, focus);
            }
            Expr::Union(_) => (expr.operands(), usage),
            _ if matches!(usage, Usage::Read(_)) => (expr.operands(), usage),
            _ => (expr.operands(), Usage::Read(None)),
        };
        operands
            .into_iter()
            .try_for_each(|operand| self.operand(operand, focus, usage))
    }

    fn path(&mut self, path: &'a Path, focus: Focus<'a>, usage: Usage<'_, 'a>) -> Traced {
        let mut stages = self.stages(path, focus)?;
        let missing = path.steps.get(stages.len() - 1);
        if let Some(ends) = stages.last_mut() {
            *ends = self.nodes_to_show(
                ends,
                if missing.is_some() {
                    Usage::Read(None)
                } else {
                    usage
                },
            )?;
        }
        for stage in (1..stages.len()).rev() {
            stages[stage - 1] =
                self.origins(&stages[stage - 1], &path.steps[stage - 1], &stages[stage])?;
        }

        let findings_before = self.findings.len();
        let steps = path.steps.iter().zip(&stages[1..]);
        for (step, nodes) in steps {
            for item in nodes {
                for predicate in step
                    .predicates
                    .iter()
                    .filter(|predicate| predicate.result() != Type::Number)
                {
                    self.condition(predicate, Focus::on(*item))?;
                }
            }
        }
        let is_explained = self.findings.len() > findings_before
            && path
                .steps
                .last()
                .is_some_and(|last| !last.predicates.is_empty());
        for item in stages.pop().unwrap_or_default() {
            self.findings.extend(match (missing, usage) {
                (Some(step), _) => Some(Finding::Missing(item, step)),
                (None, Usage::Existence) if is_explained => None,
                (None, Usage::Read(keyword)) => Some(Finding::Value(item, keyword)),
                (None, _) => Some(Finding::Value(item, None)),
            });
        }
        Ok(())
    }

    /// The node set at the start of a path and after each step. Where a step selects nothing, its
    /// near misses are used. The list ends early at a step that has no near misses either.
    fn stages(&mut self, path: &'a Path, focus: Focus<'a>) -> Traced<Vec<NodeSet<'a>>> {
        let mut nodes = self.evaluator.follow(&path.start, &[], focus)?;
        if let Start::Nodes(_, predicates) = &path.start
            && let Some(first) = nodes.first()
        {
            predicates
                .iter()
                .try_for_each(|predicate| self.condition(predicate, Focus::on(*first)))?;
        }
        let mut stages = Vec::new();
        for step in &path.steps {
            let mut next = self.evaluator.step_from_all(step, &nodes)?;
            if next.is_empty() {
                next = self.near_misses(step, &nodes)?;
            }
            if next.is_empty() {
                break;
            }
            stages.push(std::mem::replace(&mut nodes, next));
        }
        stages.push(nodes);
        Ok(stages)
    }

    /// The nodes that a step refers to although they fail its predicates: for `Process[@Name =
    /// 'sshd'][@Status < 1]`, the process named sshd. Empty if the step names one of several
    /// elements and that one is absent.
    fn near_misses(&mut self, step: &'a Step, origins: &[Item<'a>]) -> Traced<NodeSet<'a>> {
        let mut nodes = self.evaluator.candidates(step, origins)?;
        for term in naming_terms(step) {
            let mut named = NodeSet::new();
            for item in &nodes {
                if self.evaluator.boolean(term, Focus::on(*item))? {
                    named.push(*item);
                }
            }
            if !named.is_empty() {
                nodes = named;
            } else if nodes.len() > 1 && is_identified_by(nodes[0], term) {
                return Ok(named);
            }
        }
        Ok(nodes)
    }

    /// Picks the few of a path's nodes to show, preferring those that satisfy the comparison.
    fn nodes_to_show(&mut self, nodes: &[Item<'a>], usage: Usage) -> Traced<NodeSet<'a>> {
        let mut passing = NodeSet::new();
        for item in nodes {
            let passes = match usage {
                _ if passing.len() == MAX_NODES => break,
                Usage::Read(_) => passing.is_empty(),
                Usage::Compared(comparison, other @ (Value::String(_) | Value::Number(_))) => {
                    let text = self.evaluator.text_of(*item)?;
                    passes(&text, comparison, other, self.strict)
                }
                Usage::Compared(..) | Usage::Existence => true,
            };
            passing.extend(passes.then_some(*item));
        }
        Ok(match passing.is_empty() {
            true => nodes.iter().take(MAX_NODES).copied().collect(),
            false => passing,
        })
    }

    /// The nodes among `nodes` from which the step's axis leads to one of `ends`, at most one for
    /// each end.
    fn origins(
        &mut self,
        nodes: &[Item<'a>],
        step: &Step,
        ends: &[Item<'a>],
    ) -> Traced<NodeSet<'a>> {
        let mut origins = NodeSet::new();
        for item in nodes {
            if origins.len() < ends.len()
                && (nodes.len() == 1
                    || self
                        .evaluator
                        .candidates(step, &[*item])?
                        .iter()
                        .any(|end| ends.contains(end)))
            {
                origins.push(*item);
            }
        }
        Ok(origins)
    }
}

/// Whether a node with this text satisfies the comparison with `other`.
pub(super) fn passes(text: &str, comparison: Comparison, other: &Value, strict: bool) -> bool {
    let number = |text| read_number(text, strict);
    match other {
        Value::Number(other) => comparison.holds(number(text), *other),
        Value::String(other) if comparison.is_ordering() => {
            comparison.holds(number(text), number(other))
        }
        Value::String(other) => comparison.holds(text, other),
        Value::Nodes(_) | Value::Boolean(_) => true,
    }
}
