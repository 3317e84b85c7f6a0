//! Resolves the names of functions, axes and prefixes, and suggests corrections.

use super::error::{Parsed, SyntaxError};
use super::scanner::Scanner;
use crate::model::nearest;
use crate::xpath::context::Dialect;
use crate::xpath::past::Moment;
use crate::xpath::pattern::pattern_problem;
use crate::xpath::places::Point;
use crate::xpath::syntax::{Axis, Binding, Expr, Function, Namespace, Type};

pub(super) fn function(
    scanner: &Scanner,
    dialect: &Dialect,
    offset: usize,
    prefix: Option<&str>,
    name: &str,
) -> Parsed<Function> {
    let known = Function::ALL
        .iter()
        .find(|function| function.name() == name);
    let (None, Some(&function)) = (prefix, known) else {
        return Err(unknown_function(scanner, offset, prefix, name));
    };
    if dialect.strict && !function.is_standard() {
        let cause = format!("{name}() is not part of XPath 1.0");
        return Err(scanner.error_at(offset, cause, "turn `strict` off to use it"));
    }
    Ok(function)
}

pub(super) fn check_arguments(
    scanner: &Scanner,
    offset: usize,
    function: Function,
    arguments: &[Expr],
) -> Parsed<()> {
    let (name, arity) = (function.name(), function.arity());
    if !arity.contains(&arguments.len()) {
        let hint = match arity.into_inner() {
            (min, usize::MAX) => format!("it takes {min} or more"),
            (min, max) if min == max => format!("it takes {min}"),
            (min, max) => format!("it takes {min} or {max}"),
        };
        let cause = format!("wrong number of arguments for {name}()");
        return Err(scanner.error_at(offset, cause, hint));
    }
    if function.takes_only_nodes() && arguments.iter().any(|a| a.result() != Type::Nodes) {
        let cause = format!("{name}() takes a path");
        let hint = format!("put any condition in square brackets: {name}(Item[@Size > 1])");
        return Err(scanner.error_at(offset, cause, hint));
    }
    let literal = |index: usize| match arguments.get(index) {
        Some(Expr::Literal(text)) => &**text,
        _ => "",
    };
    let is_no_point = |index| !literal(index).is_empty() && Point::read(literal(index)).is_none();
    match function {
        Function::Distance | Function::InArea
            if is_no_point(0) || (function == Function::Distance && is_no_point(1)) =>
        {
            let hint = "write latitude and longitude in degrees, as in '45.07 7.69'";
            Err(scanner.error_at(offset, format!("{name}() can't read its point"), hint))
        }
        Function::Ago if Moment::ago(arguments).is_none() => {
            let hint = "write it in quotes, as in ago('30m'), ago('1h') or ago('7d')";
            Err(scanner.error_at(offset, "ago() takes a duration above zero", hint))
        }
        Function::Matches if let Some(problem) = pattern_problem(literal(1), literal(2)) => {
            Err(scanner.error_at(offset, "matches() can't use its pattern", problem))
        }
        _ => Ok(()),
    }
}

fn unknown_function(
    scanner: &Scanner,
    offset: usize,
    prefix: Option<&str>,
    name: &str,
) -> SyntaxError {
    let names = Function::ALL.iter().map(|function| function.name());
    let hint = match (name, nearest(name, names)) {
        ("exists", _) => "a path alone tests that something exists".into(),
        (_, Some(likely)) => format!("did you mean {likely}()?"),
        (_, None) => "docs/xpath.md lists the functions".into(),
    };
    let prefix = prefix
        .map(|prefix| format!("{prefix}:"))
        .unwrap_or_default();
    let cause = format!("there is no function {prefix}{name}()");
    scanner.error_at(offset, cause, hint)
}

pub(super) fn axis(scanner: &Scanner, offset: usize, name: &str) -> Parsed<Axis> {
    let Some((_, axis)) = Axis::NAMES.iter().find(|(known, _)| *known == name) else {
        let hint = match nearest(name, Axis::NAMES.map(|(known, _)| known)) {
            Some(likely) => format!("did you mean {likely}::?"),
            None => "a prefix has a single colon".to_owned(),
        };
        let cause = format!("there is no axis {name}::");
        return Err(scanner.error_at(offset, cause, hint));
    };
    Ok(*axis)
}

pub(super) fn namespace(
    scanner: &Scanner,
    dialect: &Dialect,
    offset: usize,
    prefix: &str,
) -> Parsed<Namespace> {
    let bound = dialect.namespaces;
    let uri = match (prefix, bound.get(prefix)) {
        ("xml", _) => crate::xml::NS_XML_URI,
        (_, Some(uri)) => uri,
        (_, None) => {
            let hint = match nearest(prefix, bound.keys().map(String::as_str)) {
                Some(likely) => format!("did you mean `{likely}`?"),
                None if dialect.strict => "bind it to a URI".to_owned(),
                None => "bind it to a URI, or leave it out to match any namespace".to_owned(),
            };
            let cause = format!("the prefix `{prefix}` is not bound to a namespace");
            return Err(scanner.error_at(offset, cause, hint));
        }
    };
    let (prefix, uri) = (prefix.into(), uri.into());
    Ok(Namespace::Bound(Box::new(Binding { prefix, uri })))
}
