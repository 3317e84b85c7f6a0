//! Finds the nodes that make an expression match, so that a page can highlight them.

use std::collections::BTreeSet;

use crate::explain::trace::passes;
use crate::xml::{Attribute, Document, Node};
use crate::xpath::syntax::{Comparison, Expr, Function, Path, Start, Step};
use crate::xpath::{Environment, Evaluator, Focus, Item, OverBudget, XPath};

/// The search recurses once for each step, so only the last steps of a longer path are explained.
const MAX_STEPS: usize = 16;

#[derive(Default)]
pub(super) struct Highlights {
    elements: BTreeSet<usize>,
    /// Each as its element's ID, its namespace and its name.
    attributes: BTreeSet<(usize, Option<String>, String)>,
    ancestors: BTreeSet<usize>,
}

impl Highlights {
    pub fn of(xpath: &XPath, document: &Document, environment: Environment) -> Self {
        let mut highlighter = Highlighter {
            evaluator: Evaluator::new(environment, xpath.is_strict()),
            is_strict: xpath.is_strict(),
            highlights: Self::default(),
        };
        // If the step budget runs out, the highlights found so far are still correct.
        let _ = highlighter.condition(xpath.expr(), document.root().into());
        highlighter.highlights
    }

    pub fn has(&self, element: Node) -> bool {
        self.elements.contains(&element.id().get_usize())
    }

    pub fn has_attribute(&self, element: Node, attribute: &Attribute) -> bool {
        !self.attributes.is_empty() && self.attributes.contains(&key(element, attribute))
    }

    /// Whether the element or anything inside it is highlighted.
    pub fn any_within(&self, element: Node) -> bool {
        self.ancestors.contains(&element.id().get_usize())
    }

    fn add(&mut self, item: Item) {
        let Some(element) = item.node.ancestors().find(Node::is_element) else {
            return;
        };
        match item.attribute() {
            Some(attribute) => self.attributes.insert(key(element, &attribute)),
            None => self.elements.insert(element.id().get_usize()),
        };
        for ancestor in element.ancestors() {
            if !self.ancestors.insert(ancestor.id().get_usize()) {
                break;
            }
        }
    }
}

fn key(element: Node, attribute: &Attribute) -> (usize, Option<String>, String) {
    let namespace = attribute.namespace().map(str::to_owned);
    let name = attribute.name().to_owned();
    (element.id().get_usize(), namespace, name)
}

struct Highlighter<'a> {
    evaluator: Evaluator<'a>,
    is_strict: bool,
    highlights: Highlights,
}

type NodeFilter<'w> = &'w dyn Fn(Item) -> bool;

impl<'a> Highlighter<'a> {
    /// If `expr` holds at `item`, highlights the nodes that make it hold.
    fn condition(&mut self, expr: &'a Expr, item: Item<'a>) -> Result<(), OverBudget> {
        if !self.evaluator.boolean(expr, Focus::on(item))? {
            return Ok(());
        }
        match expr {
            Expr::And(parts) | Expr::Or(parts) | Expr::Call(Function::Boolean, parts) => {
                parts.iter().try_for_each(|part| self.condition(part, item))
            }
            // `not()` holds because of an absence, which has no node to highlight.
            Expr::Call(Function::Not, _) => Ok(()),
            Expr::Compare(left, comparison, right) => {
                self.side(left, *comparison, right, item)?;
                self.side(right, comparison.mirrored(), left, item)
            }
            _ => self.operands(expr, item),
        }
    }

    /// Highlights the nodes on one side of a comparison that satisfy it.
    fn side(
        &mut self,
        side: &'a Expr,
        comparison: Comparison,
        other: &'a Expr,
        item: Item<'a>,
    ) -> Result<(), OverBudget> {
        let Expr::Path(path) = side else {
            return self.operands(side, item);
        };
        let other = self.evaluator.value(other, Focus::on(item))?;
        let is_strict = self.is_strict;
        let passes = |found: Item| passes(&found.text(), comparison, &other, is_strict);
        self.path(path, item, &passes)
    }

    /// Highlights all nodes that a value is computed from.
    fn operands(&mut self, expr: &'a Expr, item: Item<'a>) -> Result<(), OverBudget> {
        if let Expr::Path(path) = expr {
            return self.path(path, item, &|_| true);
        }
        let mut outcome = Ok(());
        expr.any_operand(|operand| {
            outcome = self.operands(operand, item);
            outcome.is_err()
        });
        outcome
    }

    fn path(
        &mut self,
        path: &'a Path,
        item: Item<'a>,
        wanted: NodeFilter,
    ) -> Result<(), OverBudget> {
        let unexplained = path.steps.len().saturating_sub(MAX_STEPS);
        let (leading, steps) = path.steps.split_at(unexplained);
        let focus = Focus::on(item);
        for origin in self.evaluator.follow(&path.start, leading, focus)? {
            self.steps(steps, origin, wanted)?;
        }
        Ok(())
    }

    /// Returns whether `steps` lead from `item` to a wanted node. Highlights each such node, and
    /// what satisfies the predicates on the way to it.
    fn steps(
        &mut self,
        steps: &'a [Step],
        item: Item<'a>,
        wanted: NodeFilter,
    ) -> Result<bool, OverBudget> {
        let Some((step, rest)) = steps.split_first() else {
            let is_wanted = wanted(item);
            if is_wanted {
                self.highlights.add(item);
            }
            return Ok(is_wanted);
        };
        let mut leads_there = false;
        let focus = Focus::on(item);
        for next in self.evaluator.follow(&Start::Context, &steps[..1], focus)? {
            if self.steps(rest, next, wanted)? {
                leads_there = true;
                for predicate in step.predicates.iter().filter(|p| !p.is_positional()) {
                    self.condition(predicate, next)?;
                }
            }
        }
        Ok(leads_there)
    }
}
