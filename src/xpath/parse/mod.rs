//! A recursive-descent parser. It has no lexer, because in XPath only the position tells whether
//! `*` or `div` is a name or an operator.

mod error;
mod names;
mod operators;
mod scanner;

use super::context::Dialect;
use super::functions::fold_constants;
use super::syntax::{
    Axis, Comparison, Expr, NameTest, Namespace, NodeTest, Number, Operator, Path, Start, Step,
    Type,
};
use super::time::read_time;
use super::value::read_number;
use error::Parsed;
pub(crate) use error::SyntaxError;
use operators::{EQUALITIES, ORDERINGS, PRODUCTS, Precedence, SUMS, next_precedence};
use scanner::{QName, Scanner};

const NODE_TYPES: [&str; 4] = ["node", "text", "comment", "processing-instruction"];

pub(super) fn parse(text: &str, dialect: &Dialect) -> Parsed<Expr> {
    let mut parser = Parser {
        scanner: Scanner::new(text),
        dialect,
        depth: 0,
    };
    let limit = dialect.limits.expression_size;
    if text.len() > limit.0 {
        let cause = format!("the expression is longer than {limit}");
        let offset = text.floor_char_boundary(limit.0);
        return Err(parser
            .scanner
            .error_at(offset, cause, "split it into several"));
    }
    let expr = parser.expression()?;
    match parser.scanner.peek() {
        None => Ok(expr),
        Some(_) => Err(parser.scanner.expected("an operator or the end")),
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    dialect: &'a Dialect<'a>,
    /// The current nesting. Its limit bounds the stack of everything that recurses over the syntax
    /// tree.
    depth: usize,
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Parsed<Expr> {
        self.descend()?;
        let expr = self.operation(Precedence::Or);
        self.depth -= 1;
        expr
    }

    #[inline]
    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        match self.depth <= self.dialect.limits.expression_depth {
            true => Ok(()),
            false => Err(self.too_deep()),
        }
    }

    #[cold]
    fn too_deep(&self) -> SyntaxError {
        let limit = self.dialect.limits.expression_depth;
        let cause = format!("the expression nests more than {limit} deep");
        self.scanner.error_at(
            self.scanner.offset(),
            cause,
            "use fewer brackets within brackets",
        )
    }

    /// Operands joined by operators of this precedence or a higher one.
    fn operation(&mut self, loosest: Precedence) -> Parsed<Expr> {
        let offset = self.scanner.offset();
        let mut left = self.negation();
        while let Some(precedence) =
            next_precedence(self.scanner).filter(|precedence| *precedence >= loosest)
        {
            let at = |precedence| move |parser: &mut Self| parser.operation(precedence);
            left = match precedence {
                Precedence::Or => self.list(left?, "or", at(Precedence::And)).map(Expr::Or),
                Precedence::And => self
                    .list(left?, "and", at(Precedence::Equality))
                    .map(Expr::And),
                Precedence::Equality => {
                    self.comparisons(left?, offset, EQUALITIES, Precedence::Ordering)
                }
                Precedence::Ordering => self.comparisons(left?, offset, ORDERINGS, Precedence::Sum),
                Precedence::Sum => self.arithmetic(left?, SUMS, Precedence::Product),
                Precedence::Product | Precedence::Operand => {
                    self.arithmetic(left?, PRODUCTS, Precedence::Operand)
                }
            };
        }
        left
    }

    #[inline]
    fn list(
        &mut self,
        first: Expr,
        separator: &str,
        operand: impl Fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Vec<Expr>> {
        let mut operands = Vec::with_capacity(4);
        operands.push(first);
        while self.scanner.eat(separator) {
            operands.push(operand(self)?);
        }
        Ok(operands)
    }

    #[inline(always)]
    fn comparisons(
        &mut self,
        mut left: Expr,
        left_offset: usize,
        symbols: &[(&str, Comparison)],
        operands: Precedence,
    ) -> Parsed<Expr> {
        let depth = self.depth;
        while let Some(comparison) = self.scanner.eat_any(symbols) {
            if matches!(left, Expr::Compare(..)) {
                self.descend()?;
            }
            let right_offset = self.scanner.offset();
            let right = self.operation(operands)?;
            if comparison.is_ordering() && !self.dialect.strict {
                self.check_orderable(&left, left_offset)?;
                self.check_orderable(&right, right_offset)?;
            }
            left = Expr::Compare(Box::new(left), comparison, Box::new(right));
        }
        self.depth = depth;
        Ok(left)
    }

    fn check_orderable(&self, side: &Expr, offset: usize) -> Parsed<()> {
        match side {
            Expr::Literal(text) if read_number(text, false).is_nan() => {
                let cause = format!("< and > compare numbers, so they are never true of {text:?}");
                let hint = match read_time(text) {
                    Some(_) => "to compare times, put seconds() around both sides",
                    None => "compare text with =, contains() or starts-with()",
                };
                Err(self.scanner.error_at(offset, cause, hint))
            }
            _ => Ok(()),
        }
    }

    fn arithmetic(
        &mut self,
        first: Expr,
        symbols: &[(&str, Operator)],
        operands: Precedence,
    ) -> Parsed<Expr> {
        let mut rest = Vec::new();
        while let Some(operator) = self.scanner.eat_any(symbols) {
            rest.push((operator, self.operation(operands)?));
        }
        Ok(Expr::Arithmetic(Box::new(first), rest))
    }

    #[inline(always)]
    fn negation(&mut self) -> Parsed<Expr> {
        match self.scanner.eat("-") {
            true => self.negated(),
            false => self.union(),
        }
    }

    fn negated(&mut self) -> Parsed<Expr> {
        self.descend()?;
        let operand = self.negation()?;
        self.depth -= 1;
        Ok(match operand {
            Expr::Number(Number(number)) => Expr::Number(Number(-number)),
            other => Expr::Negate(Box::new(other)),
        })
    }

    #[inline(always)]
    fn union(&mut self) -> Parsed<Expr> {
        let offset = self.scanner.offset();
        let first = self.path();
        if self.scanner.peek_byte() != Some(b'|') {
            return first;
        }
        let all = self.list(first?, "|", Self::path)?;
        if all.iter().any(|part| part.result() != Type::Nodes) {
            let hint = "join conditions with `or`";
            return Err(self.scanner.error_at(offset, "`|` joins only paths", hint));
        }
        Ok(Expr::Union(all))
    }

    /// A literal, a number, a call or an expression in parentheses, if one comes next.
    #[inline(always)]
    fn primary(&mut self) -> Parsed<Option<Expr>> {
        Ok(match self.scanner.peek_byte() {
            Some(b'@') => None,
            Some(b'\'' | b'"') => self
                .scanner
                .literal()?
                .map(|text| Expr::Literal(text.into())),
            Some(b'0'..=b'9' | b'.') => self
                .scanner
                .number(self.dialect.strict)?
                .map(|number| Expr::Number(Number(number))),
            _ if self.scanner.eat("(") => {
                let expr = self.expression()?;
                self.scanner.expect(")")?;
                Some(expr)
            }
            _ => self.call()?,
        })
    }

    /// A call, if one comes next.
    #[inline]
    fn call(&mut self) -> Parsed<Option<Expr>> {
        let (offset, mut ahead) = (self.scanner.offset(), self.scanner);
        let Some((prefix, name)) = ahead.name() else {
            return Ok(None);
        };
        if !ahead.eat("(") || NODE_TYPES.contains(&name) {
            return Ok(None);
        }
        self.scanner = ahead;
        self.rest_of_call(offset, prefix, name).map(Some)
    }

    fn rest_of_call(&mut self, offset: usize, prefix: Option<&str>, name: &str) -> Parsed<Expr> {
        let function = names::function(&self.scanner, self.dialect, offset, prefix, name)?;
        let arguments = self.arguments()?;
        names::check_arguments(&self.scanner, offset, function, &arguments)?;
        Ok(fold_constants(function, &arguments).unwrap_or(Expr::Call(function, arguments)))
    }

    fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        let mut arguments = Vec::new();
        while !self.scanner.eat(")") {
            if !arguments.is_empty() && !self.scanner.eat(",") {
                return Err(self.scanner.expected("`,` or `)`"));
            }
            arguments.push(self.expression()?);
        }
        Ok(arguments)
    }

    /// A path, or a primary expression that no predicate or step follows.
    fn path(&mut self) -> Parsed<Expr> {
        let mut steps;
        let start = if self.scanner.peek_byte() == Some(b'/') {
            steps = Vec::with_capacity(4);
            if self.eat_lone_slash() {
                return Ok(Expr::Path(Path {
                    start: Start::Root,
                    steps,
                }));
            }
            Start::Root
        } else if let Some(primary) = self.primary()? {
            if !matches!(self.scanner.peek_byte(), Some(b'[' | b'/')) {
                return Ok(primary);
            }
            if primary.result() != Type::Nodes {
                let cause = "only nodes can have a predicate or a further step";
                return Err(self.scanner.error_at(
                    self.scanner.offset(),
                    cause,
                    "to divide, write `div`",
                ));
            }
            steps = Vec::new();
            Start::Nodes(Box::new(primary), self.predicates()?)
        } else {
            steps = Vec::with_capacity(1);
            self.step(&mut steps, "a path or a value")?;
            Start::Context
        };
        loop {
            if self.scanner.eat("//") {
                steps.push(Step::along(Axis::DescendantOrSelf));
            } else if !self.scanner.eat("/") {
                return Ok(Expr::Path(Path { start, steps }));
            }
            self.step(&mut steps, "a name")?;
        }
    }

    fn eat_lone_slash(&mut self) -> bool {
        let mut ahead = self.scanner;
        ahead.eat("/");
        let is_lone =
            !matches!(ahead.peek_byte(), Some(b'/' | b'.' | b'@' | b'*')) && !ahead.is_at_name();
        if is_lone {
            self.scanner = ahead;
        }
        is_lone
    }

    fn step(&mut self, steps: &mut Vec<Step>, wanted: &str) -> Parsed<()> {
        if self.scanner.eat("..") {
            steps.push(Step::along(Axis::Parent));
            return Ok(());
        }
        if self.scanner.eat(".") {
            return Ok(());
        }
        let mut axis = if self.scanner.eat("@") {
            Axis::Attribute
        } else {
            Axis::Child
        };
        let mut offset = self.scanner.offset();
        let mut name = self.name_or_star(if axis == Axis::Child {
            wanted
        } else {
            "a name"
        })?;
        if let (Axis::Child, (None, axis_name)) = (axis, name)
            && axis_name != "*"
            && self.scanner.eat("::")
        {
            axis = names::axis(&self.scanner, offset, axis_name)?;
            offset = self.scanner.offset();
            name = self.name_or_star("a name")?;
        }
        let test = self.node_test(axis, offset, name)?;
        let predicates = self.predicates()?;
        append(
            steps,
            Step {
                axis,
                test,
                predicates,
            },
        );
        Ok(())
    }

    #[inline(always)]
    fn name_or_star(&mut self, wanted: &str) -> Parsed<QName<'a>> {
        match self.scanner.eat("*") {
            true => Ok((None, "*")),
            false => self
                .scanner
                .name()
                .ok_or_else(|| self.scanner.expected(wanted)),
        }
    }

    #[inline(always)]
    fn node_test(&mut self, axis: Axis, offset: usize, (prefix, local): QName) -> Parsed<NodeTest> {
        if prefix.is_none() && self.scanner.eat("(") {
            return self.node_type(offset, local);
        }
        let is_element = !matches!(axis, Axis::Attribute | Axis::Namespace);
        let namespace = match prefix {
            Some(prefix) => names::namespace(&self.scanner, self.dialect, offset, prefix)?,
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
                NodeTest::Instruction(self.scanner.literal()?.map(Box::from))
            }
            _ => {
                let cause = format!("{name}() cannot be a step of a path");
                let hint = "give the path to the function as its argument";
                return Err(self.scanner.error_at(offset, cause, hint));
            }
        };
        self.scanner.expect(")")?;
        Ok(test)
    }

    #[inline(always)]
    fn predicates(&mut self) -> Parsed<Vec<Expr>> {
        let is_any = self.scanner.peek_byte() == Some(b'[');
        let mut predicates = Vec::with_capacity(if is_any { 2 } else { 0 });
        while self.scanner.eat("[") {
            predicates.push(self.expression()?);
            self.scanner.expect("]")?;
        }
        Ok(predicates)
    }
}

/// Adds a step. Drops `.`, and merges `//` with the next step where that is equivalent.
#[inline(always)]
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
