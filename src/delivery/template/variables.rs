//! `$name` in a template's expressions. The XPath parser has no variables, so each is replaced by a
//! literal before the expression is parsed.

/// The variables of a subscription's templates.
pub(crate) const NOTICE_VARIABLES: [&str; 7] = [
    "kind",
    "key",
    "type",
    "severity",
    "subscription",
    "incident",
    "url",
];

/// Names and their values.
pub(crate) type Variables<'a> = [(&'a str, String)];

/// The offset of the first `wanted` character that is outside of XPath's string literals.
pub(super) fn find_unquoted(expression: &str, wanted: char) -> Option<usize> {
    let mut quote = None;
    expression.find(|c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            None => return c == wanted,
            Some(open) if c == open => quote = None,
            Some(_) => {}
        }
        false
    })
}

/// Replaces each variable by what `replace` makes of its name.
pub(super) fn substitute(
    mut expression: &str,
    mut replace: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut result = String::new();
    while let Some(dollar) = find_unquoted(expression, '$') {
        let after = &expression[dollar + 1..];
        let rest = after.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        result += &expression[..dollar];
        result += &replace(&after[..after.len() - rest.len()])?;
        expression = rest;
    }
    Ok(result + expression)
}

/// An expression whose value is `text`. XPath can't escape a quote within a literal.
pub(super) fn literal(text: &str) -> String {
    match text.contains('\'') {
        false => format!("'{text}'"),
        true => format!("concat('{}')", text.replace('\'', r#"', "'", '"#)),
    }
}
