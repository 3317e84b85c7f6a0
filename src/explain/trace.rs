//! Follows an evaluation, to find the nodes that decided it.

use roxmltree::Document;

use crate::xpath::syntax::{Comparison, Expr, Function, Path, Start, Step, Type};
use crate::xpath::{Environment, Evaluator, Focus, Item, NodeSet, OverBudget, Value, XPath};

/// How many nodes are shown of one path.
const MAX_NODES: usize = 3;
/// Tracing stops after this many findings, of which a reader sees only the first few.
const MAX_FINDINGS: usize = 64;

type Traced<T = ()> = Result<T, OverBudget>;

pub(super) enum Finding<'a> {
    /// A node's value, and the keyword that was looked for in it.
    Value(Item<'a>, Option<&'a str>),
    /// A step selects nothing from this node.
    Missing(Item<'a>, &'a Step),
    /// The result of `count()` or `sum()` over a path with this last step.
    Total(Function, &'a Step, String),
}

/// What the nodes at the end of a path are wanted for.
#[derive(Clone, Copy)]
enum Use<'v, 'a> {
    Existence,
    Compared(Comparison, &'v Value<'a>),
    /// A function reads the first, and maybe looks for a keyword in it.
    Read(Option<&'a str>),
}

pub(super) struct Tracer<'a> {
    evaluator: Evaluator,
    strict: bool,
    findings: Vec<Finding<'a>>,
}

impl<'a> Tracer<'a> {
    pub fn findings(
        xpath: &'a XPath,
        document: &'a Document,
        environment: Environment,
    ) -> Vec<Finding<'a>> {
        let strict = xpath.is_strict();
        let mut tracer = Self {
            evaluator: Evaluator::new(environment, strict),
            strict,
            findings: Vec::new(),
        };
        // What was found before the budget ran out is still true.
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
                self.operand(left, focus, Use::Compared(*comparison, &right_value))?;
                self.operand(
                    right,
                    focus,
                    Use::Compared(comparison.mirrored(), &left_value),
                )
            }
            _ => self.operand(expr, focus, Use::Existence),
        }
    }

    fn operand(&mut self, expr: &'a Expr, focus: Focus<'a>, purpose: Use<'_, 'a>) -> Traced {
        let (operands, purpose) = match expr {
            Expr::Path(path) => return self.path(path, focus, purpose),
            Expr::Call(function @ (Function::Count | Function::Sum), arguments) => {
                if let [Expr::Path(path)] = arguments.as_slice()
                    && let Some(last) = path.steps.last()
                {
                    let total = self.evaluator.string(expr, focus)?.into_owned();
                    let shows_why = total != "0" && !last.predicates.is_empty();
                    self.findings.push(Finding::Total(*function, last, total));
                    return if shows_why {
                        self.path(path, focus, Use::Existence)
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
                return self.operand(&arguments[0], focus, Use::Read(Some(keyword)));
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
            Expr::Union(_) => (expr.operands(), purpose),
            _ if matches!(purpose, Use::Read(_)) => (expr.operands(), purpose),
            _ => (expr.operands(), Use::Read(None)),
        };
        operands
            .into_iter()
            .try_for_each(|operand| self.operand(operand, focus, purpose))
    }

    fn path(&mut self, path: &'a Path, focus: Focus<'a>, purpose: Use<'_, 'a>) -> Traced {
        let mut stages = self.stages(path, focus)?;
        let missing = path.steps.get(stages.len() - 1);
        if let Some(ends) = stages.last_mut() {
            *ends = self.telling(
                ends,
                if missing.is_some() {
                    Use::Read(None)
                } else {
                    purpose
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
            self.findings.extend(match (missing, purpose) {
                (Some(step), _) => Some(Finding::Missing(item, step)),
                (None, Use::Existence) if is_explained => None,
                (None, Use::Read(keyword)) => Some(Finding::Value(item, keyword)),
                (None, _) => Some(Finding::Value(item, None)),
            });
        }
        Ok(())
    }

    /// The nodes at the start and after each step, or those that come nearest where a step selects
    /// none. It ends early at a step that nothing comes near.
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

    /// The nodes that a step is about, though they fail it: in `Process[@Name = 'sshd'][@Status < 1]`,
    /// the process named sshd. There is none if it names one of several, and that one is absent.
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
            } else if nodes.len() > 1 && super::label::is_identified_by(nodes[0], term) {
                return Ok(named);
            }
        }
        Ok(nodes)
    }

    /// The few of a path's nodes that are worth showing.
    fn telling(&mut self, nodes: &[Item<'a>], purpose: Use) -> Traced<NodeSet<'a>> {
        let mut passing = NodeSet::new();
        for item in nodes {
            let passes = match purpose {
                _ if passing.len() == MAX_NODES => break,
                Use::Read(_) => passing.is_empty(),
                Use::Compared(comparison, other @ (Value::String(_) | Value::Number(_))) => {
                    let text = self.evaluator.text_of(*item)?;
                    super::passes(&text, comparison, other, self.strict)
                }
                Use::Compared(..) | Use::Existence => true,
            };
            passing.extend(passes.then_some(*item));
        }
        Ok(match passing.is_empty() {
            true => nodes.iter().take(MAX_NODES).copied().collect(),
            false => passing,
        })
    }

    /// A few of `nodes` from which a step's axis leads to one of `ends`.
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

/// The terms of a step's predicates that have the form `field = 'text'`.
pub(super) fn naming_terms(step: &Step) -> impl Iterator<Item = &Expr> {
    let terms = step
        .predicates
        .iter()
        .flat_map(|predicate| match predicate {
            Expr::And(terms) => terms.as_slice(),
            term => std::slice::from_ref(term),
        });
    terms.filter(|term| field_and_text(term).is_some())
}

pub(super) fn field_and_text(term: &Expr) -> Option<(&Path, &str)> {
    let Expr::Compare(left, Comparison::Equal, right) = term else {
        return None;
    };
    match (&**left, &**right) {
        (Expr::Path(field), Expr::Literal(text)) | (Expr::Literal(text), Expr::Path(field)) => {
            Some((field, text))
        }
        _ => None,
    }
}
