//! Splitting a template into its texts and expressions.

use super::variables::{find_unquoted, substitute};
use crate::engine::Language;
use crate::model::{Namespaces, nearest};
use crate::xpath::XPath;
use crate::xpath::syntax::Expr;

const MAX_TEMPLATE_LENGTH: usize = 4000;
/// Each expression with a variable in it is parsed again for every notice.
const MAX_EXPRESSIONS: usize = 50;

/// What a template may use.
#[derive(Clone, Copy)]
pub(crate) struct Syntax<'a> {
    pub language: &'a Language,
    pub namespaces: &'a Namespaces,
    pub strict: bool,
    pub variables: &'a [&'a str],
}

#[derive(Debug)]
pub(crate) struct Template {
    pub(super) parts: Vec<Part>,
    variables: Vec<String>,
    /// Its expressions that have a path, with placeholders for their variables.
    pub event_expressions: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Part {
    Text(String),
    Variable(String),
    Expression(XPath),
    /// An expression that can be parsed only once its variables have values.
    WithVariables(String),
}

impl Template {
    pub fn parse(source: &str, syntax: Syntax) -> Result<Self, String> {
        if source.chars().count() > MAX_TEMPLATE_LENGTH {
            return Err(format!("longer than {MAX_TEMPLATE_LENGTH} characters"));
        }
        let mut template = Self {
            parts: Vec::new(),
            variables: Vec::new(),
            event_expressions: Vec::new(),
        };
        let (mut rest, mut expressions) = (source, 0);
        while let Some(brace) = rest.find(['{', '}']) {
            template.add_text(&rest[..brace]);
            let (brace, after) = rest[brace..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                template.add_text(brace);
                rest = after;
                continue;
            }
            if brace == "}" {
                return Err("a } closes nothing; write }} for a brace".to_owned());
            }
            let end = find_unquoted(after, '}');
            let end = end.ok_or("a { or a quote after it is never closed; write {{ for a brace")?;
            expressions += 1;
            if expressions > MAX_EXPRESSIONS {
                return Err(format!("more than {MAX_EXPRESSIONS} expressions"));
            }
            let expression = &after[..end];
            (template.add_expression(expression, syntax))
                .map_err(|cause| format!("in {{{expression}}}, {cause}"))?;
            rest = &after[end + 1..];
        }
        template.add_text(rest);
        Ok(template)
    }

    /// A link is one value as a whole, or has its scheme written out.
    pub fn parse_link(source: &str, syntax: Syntax) -> Result<Self, String> {
        let template = Self::parse(source, syntax)?;
        let has_scheme = |text: &str| {
            let text = text.to_ascii_lowercase();
            text.starts_with("https://") || text.starts_with("http://")
        };
        match &template.parts[..] {
            [Part::Text(start), ..] if has_scheme(start) => Ok(template),
            _ if template.is_one_value() => Ok(template),
            _ => Err("it must start with https:// or http://, or be one {…} as a whole".to_owned()),
        }
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name == variable)
    }

    /// The template with nothing in place of its values.
    pub fn without_values(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// For a URL: whether a value, and no text, is the last part before the query.
    pub(super) fn path_ends_in_value(&self) -> bool {
        let mut is_value = false;
        for part in &self.parts {
            match part {
                Part::Text(text) if text.contains(['?', '#']) => {
                    return is_value && text.starts_with(['?', '#']);
                }
                _ => is_value = !matches!(part, Part::Text(_)),
            }
        }
        is_value
    }

    pub(super) fn is_one_value(&self) -> bool {
        matches!(&self.parts[..], [part] if !matches!(part, Part::Text(_)))
    }

    fn add_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    fn add_expression(&mut self, source: &str, syntax: Syntax) -> Result<(), String> {
        let known = self.variables.len();
        // A placeholder is as long as its variable, so that an error names the right position.
        let with_placeholders = substitute(source, |name| {
            if !syntax.variables.contains(&name) {
                return Err(unknown_variable(name, syntax.variables));
            }
            self.variables.push(name.to_owned());
            Ok(format!("'{}'", &name[1..]))
        })?;
        let xpath = (syntax.language).parse(&with_placeholders, syntax.namespaces, syntax.strict);
        let xpath = xpath.map_err(|error| error.to_string())?;
        if xpath.moments().iter().any(|moment| moment.span().is_some()) {
            return Err("a template can't use ago()".to_owned());
        }
        if has_path(xpath.expr()) {
            self.event_expressions.push(with_placeholders);
        }
        self.parts.push(match &self.variables[known..] {
            [] => Part::Expression(xpath),
            [name] if source.trim().strip_prefix('$') == Some(name) => Part::Variable(name.clone()),
            _ => Part::WithVariables(source.to_owned()),
        });
        Ok(())
    }
}

/// The template that gives this text.
pub(crate) fn escape(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn has_path(expr: &Expr) -> bool {
    matches!(expr, Expr::Path(_)) || expr.any_operand(has_path)
}

fn unknown_variable(name: &str, variables: &[&str]) -> String {
    match nearest(name, variables.iter().copied()) {
        Some(meant) => format!("there is no ${name}; did you mean ${meant}?"),
        None => format!("there is no ${name}, only ${}", variables.join(", $")),
    }
}
