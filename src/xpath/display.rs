//! Writes a syntax tree as XPath that parses to the same tree.

use std::fmt::{Display, Formatter, Result};

use super::syntax::{
    Axis, Comparison, Expr, NameTest, Namespace, NodeTest, Operator, Path, Start, Step,
};
use super::value::write_number;

/// Higher binds tighter.
fn precedence(expr: &Expr) -> u8 {
    match expr {
        Expr::Or(_) => 1,
        Expr::And(_) => 2,
        Expr::Compare(_, comparison, _) => 3 + u8::from(comparison.is_ordering()),
        Expr::Arithmetic(_, rest) => match rest.first() {
            Some((Operator::Add | Operator::Subtract, _)) => 5,
            _ => 6,
        },
        Expr::Negate(_) => 7,
        Expr::Union(_) => 8,
        // In `/ and x`, the operator would be read as a name.
        Expr::Path(Path {
            start: Start::Root,
            steps,
        }) if steps.is_empty() => 0,
        Expr::Path(_) | Expr::Literal(_) | Expr::Number(_) | Expr::Call(..) => 9,
    }
}

fn write_operand(expr: &Expr, f: &mut Formatter, before: impl Display, operand: &Expr) -> Result {
    match precedence(operand) > precedence(expr) {
        true => write!(f, "{before}{operand}"),
        false => write!(f, "{before}({operand})"),
    }
}

fn write_operands(expr: &Expr, f: &mut Formatter, separator: &str, operands: &[Expr]) -> Result {
    operands
        .iter()
        .enumerate()
        .try_for_each(|(index, operand)| {
            write_operand(expr, f, if index == 0 { "" } else { separator }, operand)
        })
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Or(operands) => write_operands(self, f, " or ", operands),
            Self::And(operands) => write_operands(self, f, " and ", operands),
            Self::Union(operands) => write_operands(self, f, " | ", operands),
            Self::Compare(left, comparison, right) => {
                write_operand(self, f, "", left)?;
                write_operand(self, f, format_args!(" {comparison} "), right)
            }
            Self::Arithmetic(first, rest) => {
                write_operand(self, f, "", first)?;
                rest.iter().try_for_each(|(operator, next)| {
                    write_operand(self, f, format_args!(" {operator} "), next)
                })
            }
            Self::Negate(operand) => write_operand(self, f, "-", operand),
            Self::Path(path) => path.fmt(f),
            Self::Literal(text) => write_literal(f, text),
            Self::Number(number) => f.write_str(&write_number(number.0)),
            Self::Call(function, arguments) => {
                let arguments: Vec<String> = arguments.iter().map(Self::to_string).collect();
                write!(f, "{}({})", function.name(), arguments.join(", "))
            }
        }
    }
}

fn write_literal(f: &mut Formatter, text: &str) -> Result {
    let quote = if text.contains('\'') { '"' } else { '\'' };
    write!(f, "{quote}{text}{quote}")
}

fn write_predicates(f: &mut Formatter, predicates: &[Expr]) -> Result {
    predicates
        .iter()
        .try_for_each(|predicate| write!(f, "[{predicate}]"))
}

impl Display for Path {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let is_relative = self.start == Start::Context;
        match &self.start {
            Start::Root if self.steps.is_empty() => f.write_str("/")?,
            Start::Context if self.steps.first().is_none_or(is_double_slash) => f.write_str(".")?,
            Start::Root | Start::Context => {}
            Start::Nodes(nodes, predicates) => {
                write!(f, "({nodes})")?;
                write_predicates(f, predicates)?;
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            let slash = if index == 0 && is_relative { "" } else { "/" };
            match step.axis {
                _ if is_double_slash(step) => write!(f, "//{}", step.test)?,
                _ if step.is_all(Axis::Parent) => write!(f, "{slash}..")?,
                Axis::Child => write!(f, "{slash}{}", step.test)?,
                Axis::Attribute => write!(f, "{slash}@{}", step.test)?,
                axis => write!(f, "{slash}{}::{}", axis.name(), step.test)?,
            }
            write_predicates(f, &step.predicates)?;
        }
        Ok(())
    }
}

fn is_double_slash(step: &Step) -> bool {
    step.axis == Axis::Descendant && !step.is_positional()
}

impl Display for NodeTest {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Node => f.write_str("node()"),
            Self::Text => f.write_str("text()"),
            Self::Comment => f.write_str("comment()"),
            Self::Instruction(target) => {
                f.write_str("processing-instruction(")?;
                target
                    .iter()
                    .try_for_each(|target| write_literal(f, target))?;
                f.write_str(")")
            }
        }
    }
}

impl Display for NameTest {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Namespace::Bound(binding) = &self.namespace {
            write!(f, "{}:", binding.prefix)?;
        }
        f.write_str(self.local.as_deref().unwrap_or("*"))
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        })
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "div",
            Self::Modulo => "mod",
        })
    }
}
