//! Paths, their steps and their predicates.

use super::{Parsed, Parser};
use crate::model::nearest;
use crate::xpath::syntax::{
    Axis, Binding, Expr, NameTest, Namespace, NodeTest, Path, Start, Step, Type,
};

impl Parser<'_> {
    /// A path, or a primary expression that no predicate or step follows.
    pub(super) fn path(&mut self) -> Parsed<Expr> {
        let mut steps = Vec::new();
        let start = if self.cursor.peek() == Some('/') {
            if self.eat_lone_slash() {
                return Ok(Expr::Path(Path {
                    start: Start::Root,
                    steps,
                }));
            }
            Start::Root
        } else if let Some(primary) = self.primary()? {
            if !matches!(self.cursor.peek(), Some('[' | '/')) {
                return Ok(primary);
            }
            if primary.result() != Type::Nodes {
                let cause = "only nodes can have a predicate or a further step";
                return Err(self.cursor.error_at(
                    self.cursor.offset(),
                    cause,
                    "to divide, write `div`",
                ));
            }
            Start::Nodes(Box::new(primary), self.predicates()?)
        } else {
            append(&mut steps, self.step("a path or a value")?);
            Start::Context
        };
        loop {
            if self.cursor.eat("//") {
                append(&mut steps, Step::along(Axis::DescendantOrSelf));
            } else if !self.cursor.eat("/") {
                return Ok(Expr::Path(Path { start, steps }));
            }
            append(&mut steps, self.step("a name")?);
        }
    }

    fn eat_lone_slash(&mut self) -> bool {
        let mut ahead = self.cursor;
        ahead.eat("/");
        let is_lone =
            !matches!(ahead.peek(), Some('/' | '.' | '@' | '*')) && { ahead }.name().is_none();
        if is_lone {
            self.cursor = ahead;
        }
        is_lone
    }

    fn step(&mut self, wanted: &str) -> Parsed<Step> {
        if self.cursor.eat("..") {
            return Ok(Step::along(Axis::Parent));
        }
        if self.cursor.eat(".") {
            return Ok(Step::along(Axis::Itself));
        }
        let (axis, wanted) = match self.axis()? {
            Some(axis) => (axis, "a name"),
            None => (Axis::Child, wanted),
        };
        Ok(Step {
            axis,
            test: self.node_test(axis, wanted)?,
            predicates: self.predicates()?,
        })
    }

    fn axis(&mut self) -> Parsed<Option<Axis>> {
        if self.cursor.eat("@") {
            return Ok(Some(Axis::Attribute));
        }
        let mut ahead = self.cursor;
        let (Some((None, name)), true) = (ahead.name(), ahead.eat("::")) else {
            return Ok(None);
        };
        let Some((_, axis)) = Axis::NAMES.iter().find(|(known, _)| *known == name) else {
            let hint = match nearest(name, Axis::NAMES.map(|(known, _)| known)) {
                Some(likely) => format!("did you mean {likely}::?"),
                None => "a prefix has a single colon".to_owned(),
            };
            let cause = format!("there is no axis {name}::");
            return Err(self.cursor.error_at(self.cursor.offset(), cause, hint));
        };
        self.cursor = ahead;
        Ok(Some(*axis))
    }

    fn node_test(&mut self, axis: Axis, wanted: &str) -> Parsed<NodeTest> {
        let offset = self.cursor.offset();
        let (prefix, local) = match self.cursor.eat("*") {
            true => (None, "*"),
            false => self
                .cursor
                .name()
                .ok_or_else(|| self.cursor.expected(wanted))?,
        };
        if prefix.is_none() && self.cursor.eat("(") {
            return self.node_type(offset, local);
        }
        let is_element = !matches!(axis, Axis::Attribute | Axis::Namespace);
        let namespace = match prefix {
            Some(prefix) => self.resolve(offset, prefix)?,
            None if local == "*" || is_element && !self.dialect.strict => Namespace::Any,
            None => Namespace::Absent,
        };
        let local = (local != "*").then(|| local.into());
        Ok(NodeTest::Name(NameTest { namespace, local }))
    }

    fn node_type(&mut self, offset: usize, name: &str) -> Parsed<NodeTest> {
        let test = match name {
            "node" => NodeTest::Node,
            "text" => NodeTest::Text,
            "comment" => NodeTest::Comment,
            "processing-instruction" => {
                NodeTest::Instruction(self.cursor.literal()?.map(Box::from))
            }
            _ => {
                let cause = format!("{name}() cannot be a step of a path");
                let hint = "give the path to the function as its argument";
                return Err(self.cursor.error_at(offset, cause, hint));
            }
        };
        self.cursor.expect(")")?;
        Ok(test)
    }

    fn resolve(&self, offset: usize, prefix: &str) -> Parsed<Namespace> {
        let bound = self.dialect.namespaces;
        let uri = match (prefix, bound.get(prefix)) {
            ("xml", _) => roxmltree::NS_XML_URI,
            (_, Some(uri)) => uri,
            (_, None) => {
                let hint = match nearest(prefix, bound.keys().map(String::as_str)) {
                    Some(likely) => format!("did you mean `{likely}`?"),
                    None if self.dialect.strict => "bind it to a URI".to_owned(),
                    None => "bind it to a URI, or leave it out to match any namespace".to_owned(),
                };
                let cause = format!("the prefix `{prefix}` is not bound to a namespace");
                return Err(self.cursor.error_at(offset, cause, hint));
            }
        };
        let (prefix, uri) = (prefix.into(), uri.into());
        Ok(Namespace::Bound(Box::new(Binding { prefix, uri })))
    }

    fn predicates(&mut self) -> Parsed<Vec<Expr>> {
        let mut predicates = Vec::new();
        while self.cursor.eat("[") {
            predicates.push(self.expression()?);
            self.cursor.expect("]")?;
        }
        Ok(predicates)
    }
}

/// Adds a step, leaving out `.` and joining `//` with the step after it where that means the same.
fn append(steps: &mut Vec<Step>, mut step: Step) {
    if step.is_all(Axis::Itself) {
        return;
    }
    let follows_any_depth = steps
        .last()
        .is_some_and(|last| last.is_all(Axis::DescendantOrSelf));
    if follows_any_depth && step.axis == Axis::Child && !step.is_positional() {
        steps.pop();
        step.axis = Axis::Descendant;
    }
    steps.push(step);
}
