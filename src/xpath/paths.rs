//! The part of the evaluator that selects nodes.

use super::Item;
use super::axes::{self, Found};
use super::evaluate::{Evaluated, Evaluator, Focus};
use super::syntax::{Axis, Expr, Function, Path, Start, Step};
use super::value::NodeSet;

/// A candidate is kept in memory, repeats too, so it costs more than a look.
const CANDIDATE_STEPS: usize = 8;

impl Evaluator {
    /// The nodes of an expression of that type.
    pub fn nodes<'a>(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<NodeSet<'a>> {
        match expr {
            Expr::Path(path) => self.follow(&path.start, &path.steps, focus),
            Expr::Union(parts) => {
                let mut all = NodeSet::new();
                for part in parts {
                    all.append(&mut self.nodes(part, focus)?);
                    self.put_in_order(&mut all)?;
                }
                Ok(all)
            }
            Expr::Call(Function::Id, arguments) => self.id(&arguments[0], focus),
            _ => Ok(NodeSet::new()),
        }
    }

    pub(super) fn first_node<'a>(
        &mut self,
        expr: &'a Expr,
        focus: Focus<'a>,
    ) -> Evaluated<Option<Item<'a>>> {
        let goes_down = |step: &Step| matches!(step.axis, Axis::Child | Axis::Attribute);
        match expr {
            // Such a path meets its nodes in document order.
            Expr::Path(Path {
                start: Start::Root | Start::Context,
                steps,
            }) if steps.iter().all(goes_down) => {
                let mut first = None;
                self.any_node(expr, focus, &mut |_, item| {
                    Ok(first.replace(item).is_none())
                })?;
                Ok(first)
            }
            _ => Ok(self.nodes(expr, focus)?.first().copied()),
        }
    }

    /// Whether `test` holds for one of an expression's nodes. It may see a node twice.
    pub(super) fn any_node<'a>(
        &mut self,
        expr: &'a Expr,
        focus: Focus<'a>,
        test: Visitor<'_, 'a>,
    ) -> Found {
        if let Expr::Path(path) = expr
            && let Some((last, leading)) = path.steps.split_last()
        {
            if leading.is_empty() && matches!(path.start, Start::Context) {
                return self.take_step(last, focus.item, test);
            }
            let origins = self.follow(&path.start, leading, focus)?;
            return axes::any(origins, |from| self.take_step(last, from, test));
        }
        axes::any(self.nodes(expr, focus)?, |item| test(self, item))
    }

    /// The nodes that some steps lead to.
    pub fn follow<'a>(
        &mut self,
        start: &'a Start,
        steps: &'a [Step],
        focus: Focus<'a>,
    ) -> Evaluated<NodeSet<'a>> {
        let mut nodes = NodeSet::new();
        match start {
            Start::Root => nodes.push(focus.item.node.document().root().into()),
            Start::Context => nodes.push(focus.item),
            Start::Nodes(expr, predicates) => {
                nodes = self.nodes(expr, focus)?;
                self.retain(&mut nodes, predicates)?;
            }
        }
        for step in steps {
            nodes = self.step_from_all(step, &nodes)?;
        }
        Ok(nodes)
    }

    /// The nodes on a step's axis that pass its node test, whatever its predicates say.
    pub fn candidates<'a>(&mut self, step: &Step, origins: &[Item<'a>]) -> Evaluated<NodeSet<'a>> {
        let mut reached = NodeSet::new();
        for from in origins {
            axes::walk(step.axis, *from, |item| {
                reached.extend(step.test.accepts(step.axis, item).then_some(item));
                self.spend(CANDIDATE_STEPS).map(|()| false)
            })?;
        }
        self.put_in_order(&mut reached)?;
        Ok(reached)
    }

    /// The nodes that a step selects from any of some nodes, which are in document order.
    pub fn step_from_all<'a>(
        &mut self,
        step: &'a Step,
        origins: &[Item<'a>],
    ) -> Evaluated<NodeSet<'a>> {
        let mut reached = NodeSet::new();
        // Repeats are dropped whenever the set has doubled, so that they cannot fill the memory.
        let mut tidy_at = 1024;
        // Below a node whose descendants were searched, there is nothing new to find.
        let skips_nested =
            origins.len() > 1 && step.axis == Axis::Descendant && !step.is_positional();
        let mut searched_until = 0;
        for &from in origins {
            self.spend(1)?;
            if skips_nested {
                let index = from.node.id().get_usize();
                if index < searched_until {
                    continue;
                }
                searched_until = index + from.size();
            }
            self.take_step(step, from, &mut |_, item| {
                reached.push(item);
                Ok(false)
            })?;
            if reached.len() > tidy_at {
                self.put_in_order(&mut reached)?;
                tidy_at = tidy_at.max(2 * reached.len());
            }
        }
        self.put_in_order(&mut reached)?;
        Ok(reached)
    }

    fn put_in_order(&mut self, nodes: &mut NodeSet) -> Evaluated<()> {
        if !nodes.is_sorted_by(|a, b| a < b) {
            self.spend(nodes.len())?;
            nodes.sort();
            nodes.dedup();
        }
        Ok(())
    }

    /// Visits the nodes that a step selects from one node, nearest first.
    fn take_step<'a>(&mut self, step: &'a Step, from: Item<'a>, visit: Visitor<'_, 'a>) -> Found {
        let unplaced = step
            .predicates
            .iter()
            .take_while(|predicate| !predicate.is_positional());
        let (unplaced, placed) = step.predicates.split_at(unplaced.count());
        // `[3]` needs only three nodes, however long the axis is.
        let enough = match placed.first() {
            Some(Expr::Number(position)) => position.0 as usize,
            _ => usize::MAX,
        };
        let mut kept = NodeSet::new();
        let found = axes::walk(step.axis, from, |item| {
            self.spend(1)?;
            if !step.test.accepts(step.axis, item) {
                return Ok(false);
            }
            for predicate in unplaced {
                if !self.boolean(predicate, Focus::on(item))? {
                    return Ok(false);
                }
            }
            if placed.is_empty() {
                return visit(self, item);
            }
            kept.push(item);
            Ok(kept.len() >= enough)
        })?;
        if placed.is_empty() {
            return Ok(found);
        }
        self.retain(&mut kept, placed)?;
        axes::any(kept, |item| visit(self, item))
    }

    fn retain<'a>(&mut self, nodes: &mut NodeSet<'a>, predicates: &'a [Expr]) -> Evaluated<()> {
        for predicate in predicates {
            let size = nodes.len();
            for (item, position) in std::mem::take(nodes).into_iter().zip(1..) {
                if self.keeps(
                    predicate,
                    Focus {
                        item,
                        position,
                        size,
                    },
                )? {
                    nodes.push(item);
                }
            }
        }
        Ok(())
    }
}

type Visitor<'v, 'a> = &'v mut dyn FnMut(&mut Evaluator, Item<'a>) -> Found;
