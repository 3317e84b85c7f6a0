//! Filling templates in for one notice, within a budget.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::parse::{Part, Syntax, Template};
use super::variables::{Variables, literal, substitute};
use crate::model::Time;
use crate::xml::Node;
use crate::xpath::syntax::Type;
use crate::xpath::{Environment, Evaluator, Focus, Past, Value, XPath};

/// One notice's templates share these steps, and some more for each byte of its event. They then
/// cost about as much as reading the event, so that no owner's templates delay another's reports.
const BASE_STEPS: u64 = 10_000;
const STEPS_PER_BYTE: u64 = 4;
/// For the values of all variables within one notice's expressions.
const MAX_SUBSTITUTED_BYTES: usize = 64 << 10;
/// For the results of one notice's templates together. What comes after is cut off.
const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_URL_BYTES: usize = 2048;

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// An error completes the sentence "The template …".
type Rendered<T> = Result<T, String>;

pub(crate) struct Renderer<'a> {
    syntax: Syntax<'a>,
    variables: &'a Variables<'a>,
    root: Node<'a>,
    /// What `previous()` reads.
    pub past: Past<'a>,
    /// With the steps that are left.
    environment: Environment,
    substituted_bytes: usize,
    output_bytes: usize,
}

impl<'a> Renderer<'a> {
    /// `root` is that of an event of `event_bytes`.
    pub fn new(
        syntax: Syntax<'a>,
        variables: &'a Variables<'a>,
        (root, event_bytes): (Node<'a>, usize),
        now: Time,
    ) -> Self {
        let mut environment = syntax.language.environment(now);
        let steps = BASE_STEPS + STEPS_PER_BYTE * event_bytes as u64;
        environment.steps = environment.steps.min(steps);
        Self {
            syntax,
            variables,
            root,
            past: &[],
            environment,
            substituted_bytes: 0,
            output_bytes: 0,
        }
    }

    pub fn text(&mut self, template: &Template) -> Rendered<String> {
        self.render(template, |value| value)
    }

    /// Values are percent-encoded, so each stays within its path segment or query value.
    pub fn url(&mut self, template: &Template) -> Rendered<String> {
        let mut url = self.render(template, |value| encode_url_value(&value))?;
        if url.len() > MAX_URL_BYTES {
            return Err(format!("gives a URL of over {MAX_URL_BYTES} bytes"));
        }
        // Empty values at the end of the path take their slashes with them.
        if template.path_ends_in_value() {
            let (path, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
            url = format!("{}{query}", path.trim_end_matches('/'));
        }
        // Clients resolve these segments however they are encoded.
        let mut segments = url
            .split(['?', '#'])
            .take(1)
            .flat_map(|path| path.split('/'));
        match segments.any(|segment| matches!(segment, "." | "..")) {
            true => Err("gives a URL with . or .. in its path".to_owned()),
            false => Ok(url),
        }
    }

    /// `None` if the link is one value, which the event lacks.
    pub fn link(&mut self, template: &Template) -> Rendered<Option<String>> {
        let link = match template.is_one_value() {
            true => self.text(template)?,
            false => self.url(template)?,
        };
        match link.trim() {
            "" => Ok(None),
            link => {
                (web_url(link).map(Some)).ok_or_else(|| "gives no http or https URL".to_owned())
            }
        }
    }

    fn render(&mut self, template: &Template, escape: fn(String) -> String) -> Rendered<String> {
        let mut output = String::new();
        for part in &template.parts {
            let piece = match part {
                Part::Text(text) => text.clone(),
                Part::Variable(name) => escape(self.variable(name).to_owned()),
                Part::Expression(xpath) => escape(self.evaluate(xpath)?),
                Part::WithVariables(source) => {
                    let xpath = self.bind(source)?;
                    escape(self.evaluate(&xpath)?)
                }
            };
            let end = piece.floor_char_boundary(MAX_OUTPUT_BYTES - self.output_bytes);
            self.output_bytes += end;
            output += &piece[..end];
            if end < piece.len() {
                return Ok(output + "…");
            }
        }
        Ok(output)
    }

    fn variable(&self, name: &str) -> &'a str {
        let found = self.variables.iter().find(|(known, _)| *known == name);
        found.map_or("", |(_, value)| value.as_str())
    }

    fn bind(&mut self, source: &str) -> Rendered<XPath> {
        let bound = substitute(source, |name| {
            let literal = literal(self.variable(name));
            self.substituted_bytes += literal.len();
            match self.substituted_bytes > MAX_SUBSTITUTED_BYTES {
                true => Err("has too much text in its variables".to_owned()),
                false => Ok(literal),
            }
        })?;
        let mut language = self.syntax.language.clone();
        language.limits.expression_size.0 += MAX_SUBSTITUTED_BYTES;
        let xpath = language.parse(&bound, self.syntax.namespaces, self.syntax.strict);
        xpath.map_err(|error| format!("can't be read with these variables: {error}"))
    }

    fn evaluate(&mut self, xpath: &XPath) -> Rendered<String> {
        let (expr, focus) = (xpath.expr(), Focus::on(self.root.into()));
        let mut evaluator =
            Evaluator::new(self.environment, self.syntax.strict).with_past(self.past);
        let text = match expr.result() {
            Type::Number => evaluator.number(expr, focus).map(write_number),
            _ => evaluator.string(expr, focus).map(String::from),
        };
        self.environment.steps = evaluator.steps_left();
        text.map_err(|_| "takes too many steps".to_owned())
    }
}

pub(crate) fn encode_url_value(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}

/// Rounds a fraction to 15 digits, so that `0.07 * 100` is 7 and not 7.000000000000001.
fn write_number(number: f64) -> String {
    let rounded = format!("{number:.14e}").parse().ok();
    let number = rounded.filter(|_| number.fract() != 0.0).unwrap_or(number);
    Value::Number(number).string().into_owned()
}

/// The text as a link that is safe to show, if it is an `http` or `https` URL. The characters that
/// end a link in chat markup are percent-encoded.
pub(crate) fn web_url(text: &str) -> Option<String> {
    const MARKUP: &AsciiSet = &percent_encoding::CONTROLS
        .add(b'(')
        .add(b')')
        .add(b'|')
        .add(b'`')
        .add(b'\\')
        .add(b'"')
        .add(b'{')
        .add(b'}');

    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let url = utf8_percent_encode(url.as_str(), MARKUP).to_string();
    (url.len() <= MAX_URL_BYTES).then_some(url)
}
