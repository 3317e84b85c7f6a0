//! The evaluator. It asks each subexpression for the type that is needed, so that an existence test
//! stops at the first node and builds no set.
//!
//! Values, paths and function calls recurse into each other, which is why they share this file.

use std::borrow::Cow;

use super::axes::{self, Found};
use super::context::{Environment, Focus, OverBudget};
use super::functions::{
    elements_with_ids, extreme, first_or_context, is_in_language, normalize_space, part_of, round,
    substring, translate,
};
use super::item::Item;
use super::past::{Moment, Past};
use super::pattern::Pattern;
use super::places::Point;
use super::syntax::{Axis, Comparison, Expr, Function, Path, Start, Step, Type};
use super::time::read_time;
use super::value::{NodeSet, Value, read_number};
use crate::model::Time;

type Evaluated<T> = Result<T, OverBudget>;

/// Processing this many bytes of text costs one step, as visiting a node does.
const BYTES_PER_STEP: usize = 16;
/// A candidate is stored, duplicates included, so it costs more than a visit.
const CANDIDATE_STEPS: usize = 8;

type Visitor<'v, 'a> = &'v mut dyn FnMut(&mut Evaluator<'a>, Item<'a>) -> Found;

/// Evaluates any number of expressions within one shared budget.
pub(crate) struct Evaluator<'a> {
    past: Past<'a>,
    now: Time,
    strict: bool,
    steps_left: u64,
}

#[cfg(test)]
thread_local! {
    /// How many evaluators this thread has created.
    pub(crate) static EVALUATIONS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl<'a> Evaluator<'a> {
    pub fn new(environment: Environment, strict: bool) -> Self {
        #[cfg(test)]
        EVALUATIONS.set(EVALUATIONS.get() + 1);
        Self {
            past: &[],
            now: environment.now,
            strict,
            steps_left: environment.steps,
        }
    }

    /// Gives `previous()` and `ago()` their events. Without this they select nothing.
    pub fn with_past(self, past: Past<'a>) -> Self {
        Self { past, ..self }
    }

    pub fn steps_left(&self) -> u64 {
        self.steps_left
    }

    fn spend(&mut self, steps: usize) -> Evaluated<()> {
        self.steps_left = self
            .steps_left
            .checked_sub(steps as u64)
            .ok_or(OverBudget)?;
        Ok(())
    }

    pub fn value(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<Value<'a>> {
        Ok(match expr.result() {
            Type::Nodes => Value::Nodes(self.nodes(expr, focus)?),
            Type::Boolean => Value::Boolean(self.boolean(expr, focus)?),
            Type::Number => Value::Number(self.number(expr, focus)?),
            Type::String => Value::String(self.string(expr, focus)?),
        })
    }

    pub fn boolean(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<bool> {
        self.spend(1)?;
        match (expr, expr.result()) {
            (Expr::Or(operands) | Expr::And(operands), _) => {
                let decisive = matches!(expr, Expr::Or(_));
                for operand in operands {
                    if self.boolean(operand, focus)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            (Expr::Compare(left, comparison, right), _) => {
                self.compare(left, *comparison, right, focus)
            }
            (Expr::Call(function, arguments), Type::Boolean) => {
                self.call_for_boolean(*function, arguments, focus)
            }
            (_, Type::Nodes) => self.any_node(expr, focus, &mut |_, _| Ok(true)),
            _ => Ok(self.value(expr, focus)?.boolean()),
        }
    }

    pub fn number(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<f64> {
        self.spend(1)?;
        match (expr, expr.result()) {
            (Expr::Number(number), _) => Ok(number.0),
            (Expr::Negate(operand), _) => Ok(-self.number(operand, focus)?),
            (Expr::Arithmetic(first, rest), _) => rest
                .iter()
                .try_fold(self.number(first, focus)?, |left, (operator, right)| {
                    Ok(operator.apply(left, self.number(right, focus)?))
                }),
            (Expr::Call(function, arguments), Type::Number) => {
                self.call_for_number(*function, arguments, focus)
            }
            (_, Type::Boolean) => Ok(self.boolean(expr, focus)?.into()),
            _ => Ok(read_number(&self.string(expr, focus)?, self.strict)),
        }
    }

    pub fn string(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<Cow<'a, str>> {
        let text = match (expr, expr.result()) {
            (Expr::Literal(text), _) => Cow::Borrowed(&**text),
            (Expr::Call(function, arguments), Type::String) => {
                self.call_for_string(*function, arguments, focus)?
            }
            (_, Type::Nodes) => {
                let first = self.first_node(expr, focus)?;
                return first.map_or(Ok(Cow::Borrowed("")), |first| self.text_of(first));
            }
            _ => self.value(expr, focus)?.string(),
        };
        self.spend(1 + text.len() / BYTES_PER_STEP)?;
        Ok(text)
    }

    pub fn text_of(&mut self, item: Item<'a>) -> Evaluated<Cow<'a, str>> {
        let text = item.text();
        self.spend(item.size() + text.len() / BYTES_PER_STEP)?;
        Ok(text)
    }

    fn number_of(&mut self, item: Item<'a>) -> Evaluated<f64> {
        Ok(read_number(&self.text_of(item)?, self.strict))
    }

    /// Whether a predicate accepts the context node. A number is compared with the position.
    pub fn keeps(&mut self, predicate: &'a Expr, focus: Focus<'a>) -> Evaluated<bool> {
        match predicate.result() {
            Type::Number => Ok(self.number(predicate, focus)? == focus.position as f64),
            _ => self.boolean(predicate, focus),
        }
    }

    fn compare(
        &mut self,
        left: &'a Expr,
        comparison: Comparison,
        right: &'a Expr,
        focus: Focus<'a>,
    ) -> Evaluated<bool> {
        let is_ordering = comparison.is_ordering();
        match (left.result(), right.result()) {
            (Type::Nodes, Type::Nodes) => self.compare_sets(left, comparison, right, focus),
            (_, Type::Nodes) => self.compare(right, comparison.mirrored(), left, focus),
            (Type::Nodes, Type::String) if !is_ordering => {
                let text = self.string(right, focus)?;
                self.any_node(left, focus, &mut |this, item| {
                    Ok(comparison.holds(&this.text_of(item)?, &text))
                })
            }
            (Type::Nodes, Type::String | Type::Number) => {
                let number = self.number(right, focus)?;
                self.any_node(left, focus, &mut |this, item| {
                    Ok(comparison.holds(this.number_of(item)?, number))
                })
            }
            (one, other)
                if one == Type::Nodes || !is_ordering && [one, other].contains(&Type::Boolean) =>
            {
                Ok(comparison.holds(self.boolean(left, focus)?, self.boolean(right, focus)?))
            }
            (Type::String, Type::String) if !is_ordering => {
                Ok(comparison.holds(self.string(left, focus)?, self.string(right, focus)?))
            }
            _ => Ok(comparison.holds(self.number(left, focus)?, self.number(right, focus)?)),
        }
    }

    /// Whether any pair of nodes satisfies the comparison, without trying every pair.
    fn compare_sets(
        &mut self,
        left: &'a Expr,
        comparison: Comparison,
        right: &'a Expr,
        focus: Focus<'a>,
    ) -> Evaluated<bool> {
        let others = self.nodes(right, focus)?;
        if comparison.is_ordering() {
            let extreme_of = match comparison {
                Comparison::Less | Comparison::LessOrEqual => f64::max,
                _ => f64::min,
            };
            let mut extreme = f64::NAN;
            for other in others {
                extreme = extreme_of(extreme, self.number_of(other)?);
            }
            return self.any_node(left, focus, &mut |this, item| {
                Ok(comparison.holds(this.number_of(item)?, extreme))
            });
        }
        let mut texts = others
            .into_iter()
            .map(|other| self.text_of(other))
            .collect::<Evaluated<Vec<_>>>()?;
        texts.sort_unstable();
        texts.dedup();
        self.any_node(left, focus, &mut |this, item| {
            let text = this.text_of(item)?;
            Ok(match comparison {
                Comparison::Equal => texts.binary_search(&text).is_ok(),
                _ => texts.iter().any(|other| *other != text),
            })
        })
    }
}

/// Paths.
impl<'a> Evaluator<'a> {
    /// Evaluates an expression of the type node-set.
    pub fn nodes(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<NodeSet<'a>> {
        match expr {
            Expr::Path(path) => self.follow(&path.start, &path.steps, focus),
            Expr::Union(parts) => {
                let mut all = NodeSet::new();
                for part in parts {
                    all.append(&mut self.nodes(part, focus)?);
                    self.sort_and_dedup(&mut all)?;
                }
                Ok(all)
            }
            Expr::Call(Function::Id, arguments) => self.id(&arguments[0], focus),
            Expr::Call(Function::Previous | Function::Ago, _) => {
                let moment = Moment::of(expr);
                let events = self.past.iter().filter(|(at, _)| Some(*at) == moment);
                Ok(events.map(|(_, event)| event.root().into()).collect())
            }
            _ => Ok(NodeSet::new()),
        }
    }

    fn first_node(&mut self, expr: &'a Expr, focus: Focus<'a>) -> Evaluated<Option<Item<'a>>> {
        let goes_down = |step: &Step| matches!(step.axis, Axis::Child | Axis::Attribute);
        match expr {
            // Such a path visits its nodes in document order.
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

    /// Whether `test` holds for any node of `expr`. It may be called twice for a node.
    fn any_node(&mut self, expr: &'a Expr, focus: Focus<'a>, test: Visitor<'_, 'a>) -> Found {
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

    /// The nodes that `steps` select from `start`.
    pub fn follow(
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

    /// The nodes on a step's axis that pass its node test, ignoring its predicates.
    pub fn candidates(&mut self, step: &Step, origins: &[Item<'a>]) -> Evaluated<NodeSet<'a>> {
        let mut reached = NodeSet::new();
        for from in origins {
            axes::walk(step.axis, *from, |item| {
                reached.extend(axes::passes(&step.test, step.axis, item).then_some(item));
                self.spend(CANDIDATE_STEPS).map(|()| false)
            })?;
        }
        self.sort_and_dedup(&mut reached)?;
        Ok(reached)
    }

    /// The nodes that a step selects from any of `origins`, which must be in document order.
    pub fn step_from_all(
        &mut self,
        step: &'a Step,
        origins: &[Item<'a>],
    ) -> Evaluated<NodeSet<'a>> {
        let mut reached = NodeSet::new();
        // Duplicates are dropped whenever the set has doubled, which bounds the memory.
        let mut dedup_at = 1024;
        // An origin inside one whose descendants were searched adds nothing. With earlier events,
        // the origins may be in different documents.
        let skips_nested = origins.len() > 1
            && step.axis == Axis::Descendant
            && !step.is_positional()
            && self.past.is_empty();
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
            if reached.len() > dedup_at {
                self.sort_and_dedup(&mut reached)?;
                dedup_at = dedup_at.max(2 * reached.len());
            }
        }
        self.sort_and_dedup(&mut reached)?;
        Ok(reached)
    }

    fn sort_and_dedup(&mut self, nodes: &mut NodeSet) -> Evaluated<()> {
        if !nodes.is_sorted_by(|a, b| a < b) {
            self.spend(nodes.len())?;
            nodes.sort();
            nodes.dedup();
        }
        Ok(())
    }

    /// Visits the nodes that a step selects from one node, nearest first.
    fn take_step(&mut self, step: &'a Step, from: Item<'a>, visit: Visitor<'_, 'a>) -> Found {
        let position_free = step
            .predicates
            .iter()
            .take_while(|predicate| !predicate.is_positional());
        let (position_free, positional) = step.predicates.split_at(position_free.count());
        // `[3]` needs only three nodes, however long the axis is.
        let enough = match positional.first() {
            Some(Expr::Number(position)) => position.0 as usize,
            _ => usize::MAX,
        };
        let mut kept = NodeSet::new();
        let found = axes::walk(step.axis, from, |item| {
            self.spend(1)?;
            if !axes::passes(&step.test, step.axis, item) {
                return Ok(false);
            }
            for predicate in position_free {
                if !self.boolean(predicate, Focus::on(item))? {
                    return Ok(false);
                }
            }
            if positional.is_empty() {
                return visit(self, item);
            }
            kept.push(item);
            Ok(kept.len() >= enough)
        })?;
        if positional.is_empty() {
            return Ok(found);
        }
        self.retain(&mut kept, positional)?;
        axes::any(kept, |item| visit(self, item))
    }

    fn retain(&mut self, nodes: &mut NodeSet<'a>, predicates: &'a [Expr]) -> Evaluated<()> {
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

/// Function calls, by result type. The parser has checked the number of arguments.
impl<'a> Evaluator<'a> {
    fn call_for_boolean(
        &mut self,
        function: Function,
        arguments: &'a [Expr],
        focus: Focus<'a>,
    ) -> Evaluated<bool> {
        let mut string = |index: usize| self.string(&arguments[index], focus);
        Ok(match function {
            Function::StartsWith => string(0)?.starts_with(&*string(1)?),
            Function::Contains => string(0)?.contains(&*string(1)?),
            Function::EndsWith => string(0)?.ends_with(&*string(1)?),
            Function::Matches => {
                let (text, pattern) = (string(0)?, string(1)?);
                let flags = (arguments.len() > 2).then(|| string(2)).transpose()?;
                self.matches(&text, &pattern, &flags.unwrap_or_default())?
            }
            Function::InArea => match Point::read(&string(0)?) {
                Some(point) => self.is_in_area(point, &arguments[1], focus)?,
                None => false,
            },
            Function::Lang => is_in_language(focus.item.node, &string(0)?),
            Function::Boolean => self.boolean(&arguments[0], focus)?,
            Function::Not => !self.boolean(&arguments[0], focus)?,
            _ => function == Function::True,
        })
    }

    fn is_in_area(&mut self, point: Point, shapes: &'a Expr, focus: Focus<'a>) -> Evaluated<bool> {
        if shapes.result() != Type::Nodes {
            let shape = self.string(shapes, focus)?;
            self.spend(shape.len())?;
            return Ok(point.is_in(&shape));
        }
        self.any_node(shapes, focus, &mut |evaluator, item| {
            let text = evaluator.text_of(item)?;
            evaluator.spend(text.len())?;
            Ok(point.is_in_node(item))
        })
    }

    /// A pattern from the data may be invalid, and then matches nothing.
    fn matches(&mut self, text: &str, pattern: &str, flags: &str) -> Evaluated<bool> {
        let (pattern, steps) = Pattern::get(pattern, flags);
        self.spend(steps + pattern.as_ref().map_or(0, |pattern| pattern.steps(text)))?;
        Ok(pattern.is_some_and(|pattern| pattern.is_match(text)))
    }

    fn call_for_number(
        &mut self,
        function: Function,
        arguments: &'a [Expr],
        focus: Focus<'a>,
    ) -> Evaluated<f64> {
        let argument = first_or_context(arguments);
        Ok(match function {
            Function::Last => focus.size as f64,
            Function::Position => focus.position as f64,
            Function::Count => self.nodes(argument, focus)?.len() as f64,
            Function::StringLength => self.string(argument, focus)?.chars().count() as f64,
            Function::Sum => {
                let mut nodes = self.nodes(argument, focus)?.into_iter();
                nodes.try_fold(0.0, |sum, item| Ok(sum + self.number_of(item)?))?
            }
            Function::Min | Function::Max => {
                let mut numbers = Vec::new();
                for item in self.nodes(argument, focus)? {
                    numbers.push(self.number_of(item)?);
                }
                extreme(function, numbers)
            }
            Function::Distance => {
                let from = Point::read(&self.string(argument, focus)?);
                let to = Point::read(&self.string(&arguments[1], focus)?);
                from.zip(to)
                    .map_or(f64::NAN, |(from, to)| from.distance(to))
            }
            Function::Abs => self.number(argument, focus)?.abs(),
            Function::Floor => self.number(argument, focus)?.floor(),
            Function::Ceiling => self.number(argument, focus)?.ceil(),
            Function::Round => round(self.number(argument, focus)?),
            Function::Now => self.now.seconds(),
            Function::Seconds => {
                read_time(&self.string(argument, focus)?).map_or(f64::NAN, |time| time.seconds())
            }
            _ => self.number(argument, focus)?,
        })
    }

    fn call_for_string(
        &mut self,
        function: Function,
        arguments: &'a [Expr],
        focus: Focus<'a>,
    ) -> Evaluated<Cow<'a, str>> {
        let argument = first_or_context(arguments);
        if function.takes_only_nodes() {
            let name = self
                .first_node(argument, focus)?
                .and_then(|item| match function {
                    Function::LocalName => Some(item.local_name()),
                    Function::NamespaceUri => item.namespace_uri(),
                    _ => Some(item.written_name()),
                });
            return Ok(Cow::Borrowed(name.unwrap_or_default()));
        }
        let mut text = self.string(argument, focus)?;
        Ok(match function {
            Function::Concat => {
                for next in &arguments[1..] {
                    text.to_mut().push_str(&self.string(next, focus)?);
                }
                text
            }
            Function::SubstringBefore | Function::SubstringAfter => {
                let separator = self.string(&arguments[1], focus)?;
                part_of(text, |text| match text.split_once(&*separator) {
                    Some((before, _)) if function == Function::SubstringBefore => before,
                    Some((_, after)) => after,
                    None => "",
                })
            }
            Function::Substring => {
                let start = round(self.number(&arguments[1], focus)?);
                let end = match arguments.get(2) {
                    Some(length) => start + round(self.number(length, focus)?),
                    None => f64::INFINITY,
                };
                part_of(text, |text| substring(text, start, end))
            }
            Function::LowerCase => Cow::Owned(text.to_lowercase()),
            Function::UpperCase => Cow::Owned(text.to_uppercase()),
            Function::NormalizeSpace => normalize_space(text),
            Function::Translate => {
                let from = self.string(&arguments[1], focus)?;
                let to = self.string(&arguments[2], focus)?;
                self.spend((text.len() + from.len()) / 4)?;
                Cow::Owned(translate(&text, &from, &to))
            }
            _ => text,
        })
    }

    /// `id()`: the elements whose `xml:id`, or attribute of type ID in the DTD, is among the
    /// argument's words.
    fn id(&mut self, argument: &'a Expr, focus: Focus<'a>) -> Evaluated<NodeSet<'a>> {
        let texts = match self.value(argument, focus)? {
            Value::Nodes(nodes) => nodes
                .into_iter()
                .map(|item| self.text_of(item))
                .collect::<Evaluated<_>>()?,
            other => vec![other.string()],
        };
        let document = focus.item.node.document();
        self.spend(document.input_text().len() / 4)?;
        Ok(elements_with_ids(document, &texts))
    }
}
