//! A recursive-descent parser. It reads characters, with no lexer before it, because in XPath
//! only the place tells whether `*` or `div` is a name or an operator.

mod call;
mod cursor;
mod path;

use super::syntax::{Comparison, Expr, Number, Operator, Type};
use super::{Dialect, read_number, read_time};
use cursor::Cursor;

/// Why an expression is refused, where, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("position {position}: {message}")]
pub(crate) struct SyntaxError {
    position: usize,
    message: String,
}

impl SyntaxError {
    /// Counts characters from 1.
    pub fn position(&self) -> usize {
        self.position
    }
}

type Parsed<T> = Result<T, SyntaxError>;

pub(super) fn parse(text: &str, dialect: &Dialect) -> Parsed<Expr> {
    let mut parser = Parser {
        cursor: Cursor::new(text),
        dialect,
        depth: 0,
    };
    let limit = dialect.limits.expression_size;
    if text.len() > limit.0 {
        let cause = format!("the expression is longer than {limit} (limits.expression_size)");
        let offset = text.floor_char_boundary(limit.0);
        return Err(parser
            .cursor
            .error_at(offset, cause, "split it into several"));
    }
    let expr = parser.expression()?;
    match parser.cursor.peek() {
        None => Ok(expr),
        Some(_) => Err(parser.cursor.expected("an operator or the end")),
    }
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    dialect: &'a Dialect<'a>,
    /// Bounds the height of the tree, and with it the stack of all that recurses over one.
    depth: usize,
}

const EQUALITIES: &[(&str, Comparison)] = &[("=", Comparison::Equal), ("!=", Comparison::NotEqual)];
const ORDERINGS: &[(&str, Comparison)] = &[
    ("<=", Comparison::LessOrEqual),
    ("<", Comparison::Less),
    (">=", Comparison::GreaterOrEqual),
    (">", Comparison::Greater),
];
const SUMS: &[(&str, Operator)] = &[("+", Operator::Add), ("-", Operator::Subtract)];
const PRODUCTS: &[(&str, Operator)] = &[
    ("*", Operator::Multiply),
    ("div", Operator::Divide),
    ("mod", Operator::Modulo),
];

impl Parser<'_> {
    fn expression(&mut self) -> Parsed<Expr> {
        self.descend()?;
        let expr = self.list("or", Expr::Or, Self::conjunction);
        self.depth -= 1;
        expr
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        let limit = self.dialect.limits.expression_depth;
        if self.depth <= limit {
            return Ok(());
        }
        let cause =
            format!("the expression nests more than {limit} deep (limits.expression_depth)");
        Err(self.cursor.error_at(
            self.cursor.offset(),
            cause,
            "use fewer brackets within brackets",
        ))
    }

    fn conjunction(&mut self) -> Parsed<Expr> {
        self.list("and", Expr::And, Self::equality)
    }

    fn equality(&mut self) -> Parsed<Expr> {
        self.comparisons(EQUALITIES, Self::ordering)
    }

    fn ordering(&mut self) -> Parsed<Expr> {
        self.comparisons(ORDERINGS, Self::sum)
    }

    fn sum(&mut self) -> Parsed<Expr> {
        self.arithmetic(SUMS, Self::product)
    }

    fn product(&mut self) -> Parsed<Expr> {
        self.arithmetic(PRODUCTS, Self::negation)
    }

    fn list(
        &mut self,
        separator: &str,
        join: fn(Vec<Expr>) -> Expr,
        operand: impl Fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let first = operand(self)?;
        if !self.cursor.eat(separator) {
            return Ok(first);
        }
        let mut operands = vec![first, operand(self)?];
        while self.cursor.eat(separator) {
            operands.push(operand(self)?);
        }
        Ok(join(operands))
    }

    fn comparisons(
        &mut self,
        symbols: &[(&str, Comparison)],
        operand: impl Fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let (depth, left_offset) = (self.depth, self.cursor.offset());
        let mut left = operand(self)?;
        while let Some(comparison) = self.cursor.eat_any(symbols) {
            if matches!(left, Expr::Compare(..)) {
                self.descend()?;
            }
            let right_offset = self.cursor.offset();
            let right = operand(self)?;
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
                Err(self.cursor.error_at(offset, cause, hint))
            }
            _ => Ok(()),
        }
    }

    fn arithmetic(
        &mut self,
        symbols: &[(&str, Operator)],
        operand: impl Fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(operator) = self.cursor.eat_any(symbols) {
            rest.push((operator, operand(self)?));
        }
        Ok(match rest.is_empty() {
            true => first,
            false => Expr::Arithmetic(Box::new(first), rest),
        })
    }

    fn negation(&mut self) -> Parsed<Expr> {
        if !self.cursor.eat("-") {
            return self.union();
        }
        self.descend()?;
        let operand = self.negation()?;
        self.depth -= 1;
        Ok(match operand {
            Expr::Number(Number(number)) => Expr::Number(Number(-number)),
            other => Expr::Negate(Box::new(other)),
        })
    }

    fn union(&mut self) -> Parsed<Expr> {
        let offset = self.cursor.offset();
        match self.list("|", Expr::Union, Self::path)? {
            Expr::Union(all) if all.iter().any(|part| part.result() != Type::Nodes) => {
                let hint = "join conditions with `or`";
                Err(self.cursor.error_at(offset, "`|` joins only paths", hint))
            }
            expr => Ok(expr),
        }
    }

    /// A literal, a number, a call or an expression in parentheses, if one comes next.
    fn primary(&mut self) -> Parsed<Option<Expr>> {
        if let Some(text) = self.cursor.literal()? {
            return Ok(Some(Expr::Literal(text.into())));
        }
        if let Some(number) = self.cursor.number(self.dialect.strict)? {
            return Ok(Some(Expr::Number(Number(number))));
        }
        if self.cursor.eat("(") {
            let expr = self.expression()?;
            self.cursor.expect(")")?;
            return Ok(Some(expr));
        }
        self.call()
    }
}
