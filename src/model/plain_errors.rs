//! Rewrites the errors of libraries and of the operating system for people who don't program.
//!
//! They reach us as text, often wrapped several times, so they are recognized by their text. Every
//! error of a source, of a channel, of a request and of a command passes through here. Text in
//! quotes is a user's own, and stays as it is.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

/// Patterns with their replacements, applied in order. `$1` is a pattern's first group, and `{name}`
/// is that group with its CamelCase written as words. A pattern can't see what is in quotes.
const REWRITES: &[(&str, &str)] = &[
    // The operating system and the network.
    (r" \(os error [0-9]+\)", ""),
    (
        r"(?:error communicating with database|error returned from database|IO error|I/O error): ",
        "",
    ),
    (r"\(code: [0-9]+\) ", ""),
    (
        r"failed to lookup address information: (?:Temporary failure in name resolution|Try again)",
        "the host's name could not be looked up, because no name server gave an answer",
    ),
    (
        r"failed to lookup address information: [A-Za-z ,-]+",
        "no host of this name was found",
    ),
    (r"deadline has elapsed", "no answer in time"),
    (
        concat!(
            r"peer closed connection without sending TLS close_notify(?:: http[^ ;]+)?",
            r"|connection closed before message completed|end of file before message length reached",
            r"|tls handshake eof|expected to read [0-9]+ bytes, got [0-9]+ bytes at EOF",
            r"|unexpected EOF during chunk[a-z ]+",
        ),
        "the server closed the connection too early",
    ),
    (
        r"invalid HTTP (?:version|status-code|header) parsed",
        "the server does not answer in HTTP; check the port, and whether it needs https://",
    ),
    (
        r"relative URL without a base",
        "it does not begin with a scheme, such as https://",
    ),
    // TLS.
    (
        r"received corrupt message of type [A-Za-z]+(?:\([^)]*\))?",
        "the server does not answer in TLS; check the port, and whether it uses TLS at all",
    ),
    (
        r"invalid peer certificate: UnknownIssuer",
        "the server's certificate is from an authority that is not trusted",
    ),
    (
        r"invalid peer certificate: certificate expired[^;]*",
        "the server's certificate has expired",
    ),
    (
        r"invalid peer certificate: certificate not valid yet[^;]*",
        "the server's certificate is not valid yet",
    ),
    (
        r"invalid peer certificate: certificate not valid for name",
        "the server's certificate is not valid for the name",
    ),
    // The advice that follows says what it means.
    (
        r"invalid peer certificate: Other\(OtherError\(CaUsedAsEndEntity\)\); ",
        "",
    ),
    (r"(?:DnsName|IpAddress)\(([^)]*)\)", "$1"),
    (
        r"invalid peer certificate: (?:Other\(OtherError\()?([A-Za-z]+)(?: \{[^;]*\}|\)\))?",
        "the server's certificate can't be used ({name})",
    ),
    (
        r"(?:received fatal alert|peer is incompatible|peer misbehaved): ([A-Za-z0-9]+)",
        "TLS with the server failed ({name})",
    ),
    // JSON, queries and forms. The value is left out, since it may be a password.
    (
        r"Failed to deserialize (?:query string|form body|form): ",
        "",
    ),
    (
        r"Failed to buffer the request body: length limit exceeded",
        "the request is too large",
    ),
    (r"EOF while parsing an? [a-z]+", "the text ends too early"),
    (
        r"expected (?:ident|value) at line",
        "unexpected text at line",
    ),
    (
        r"invalid (?:type:|value:|length) .*?, expected ",
        "expected ",
    ),
    (
        r"expected (?:struct [A-Z][A-Za-z]*(?: with [0-9]+ elements?)?|a map(?-u:\b))",
        "expected an object, with keys and values in {braces}",
    ),
    (r"expected a sequence", "expected a list, in [brackets]"),
    (
        r"expected a boolean|provided string was not `.{4}` or `.{5}`",
        "expected true or false",
    ),
    (
        r"expected u(?:8|16|32|64|size)",
        "expected a whole number that is neither negative nor too large",
    ),
    (
        r"expected i(?:32|64)|invalid digit found in string|cannot parse integer from empty string",
        "expected a whole number",
    ),
    (
        r"expected f(?:32|64)|invalid float literal",
        "expected a number",
    ),
    (
        r"number too (large|small) to fit in target type",
        "the number is too $1",
    ),
    (r"unknown variant `", "unknown value `"),
    (
        r"data did not match any variant of untagged enum [A-Za-z]+|expected (?:[a-z]+ tagged )?enum [A-Za-z]+|expected variant identifier",
        "this is in none of the forms that it may have",
    ),
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let compile = |(pattern, _): &(&str, &str)| Regex::new(pattern).expect("a valid pattern");
    REWRITES.iter().map(compile).collect()
});

/// The message without error numbers, and without the names of types and of libraries' errors.
pub(crate) fn plain_error(message: &str) -> String {
    let (mut message, mut masked) = (message.to_owned(), mask_quoted(message));
    for (pattern, (_, replacement)) in PATTERNS.iter().zip(REWRITES) {
        if pattern.is_match(&masked) {
            message = replace_all(pattern, &message, &masked, replacement);
            masked = mask_quoted(&message);
        }
    }
    message
}

/// The text with a NUL in place of each byte between quotes, so that offsets stay the same.
fn mask_quoted(text: &str) -> String {
    let mut quotes = vec![('"', '"'), ('“', '”'), ('`', '`'), ('\'', '\'')];
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        // After a letter it is an apostrophe, or the sign for inches.
        let may_open = !masked.ends_with(char::is_alphanumeric);
        masked.push(first);
        rest = &rest[first.len_utf8()..];
        let Some(&(_, closing)) = quotes.iter().find(|pair| may_open && pair.0 == first) else {
            continue;
        };
        match quoted_length(rest, closing) {
            Some(length) => {
                masked.extend(std::iter::repeat_n('\0', length).chain([closing]));
                rest = &rest[length + closing.len_utf8()..];
            }
            // Searching again for each further one would take quadratic time.
            None => quotes.retain(|pair| pair.0 != first),
        }
    }
    masked
}

/// The number of bytes before the closing quote.
fn quoted_length(text: &str, closing: char) -> Option<usize> {
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        let is_apostrophe = letter == '\'' && letters.as_str().starts_with(char::is_alphanumeric);
        if letter == closing && !is_apostrophe {
            return Some(at);
        } else if (letter, closing) == ('\\', '"') {
            letters.next();
        }
    }
    None
}

/// Replaces in `text` what the pattern finds in `masked`.
fn replace_all(pattern: &Regex, text: &str, masked: &str, replacement: &str) -> String {
    let (mut replaced, mut end) = (String::new(), 0);
    for found in pattern.captures_iter(masked) {
        let Some(whole) = found.get_match() else {
            continue;
        };
        let name = found.get_group(1).map_or("", |group| &text[group.range()]);
        replaced += &text[end..whole.start()];
        let replacement = replacement.replace("{name}", &as_words(name));
        found.interpolate_string_into(text, &replacement, &mut replaced);
        end = whole.end();
    }
    replaced + &text[end..]
}

/// `HandshakeFailure` as "handshake failure", and `UnknownCA` as "unknown ca".
fn as_words(name: &str) -> String {
    let mut words = String::new();
    for (previous, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if letter.is_uppercase() && previous.is_lowercase() {
            words.push(' ');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}

#[cfg(test)]
mod tests {
    use rustls::{AlertDescription, CertificateError, Error as TlsError, InvalidMessage};

    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[allow(dead_code, reason = "only its errors are read")]
    struct Settings {
        count: Option<u32>,
        names: Option<Vec<String>>,
        inner: Option<Box<Settings>>,
    }

    /// The errors are the libraries' own, so that this notices when one changes its words.
    #[test]
    fn errors_of_libraries_are_put_in_plain_words() {
        let json = |text| {
            serde_json::from_str::<Settings>(text)
                .unwrap_err()
                .to_string()
        };
        for (error, expected) in [
            (
                json(r#"{"inner": "hunter2"}"#),
                "expected an object, with keys",
            ),
            (json(r#"{"count": -1}"#), "expected a whole number"),
            (json(r#"{"names": "a"}"#), "expected a list"),
            (json(r#"{"count": 1"#), "the text ends too early at line 1"),
            (json("nonsense"), "unexpected text at line 1"),
            (
                "x".parse::<u8>().unwrap_err().to_string(),
                "expected a whole number",
            ),
            (
                url::Url::parse("a.org").unwrap_err().to_string(),
                "it does not begin with a scheme",
            ),
            (
                TlsError::InvalidMessage(InvalidMessage::InvalidContentType).to_string(),
                "the server does not answer in TLS",
            ),
            (
                TlsError::from(CertificateError::UnknownIssuer).to_string(),
                "the server's certificate is from an authority that is not trusted",
            ),
            (
                TlsError::from(CertificateError::BadSignature).to_string(),
                "the server's certificate can't be used (bad signature)",
            ),
            (
                TlsError::AlertReceived(AlertDescription::HandshakeFailure).to_string(),
                "TLS with the server failed (handshake failure)",
            ),
        ] {
            let plain = plain_error(&error);
            assert!(plain.starts_with(expected), "{error} became {plain}");
            assert_eq!(plain_error(&plain), plain);
        }
        let lookup = |cause| plain_error(&format!("failed to lookup address information: {cause}"));
        assert!(lookup("Name or service not known").starts_with("no host of this name"));
        assert!(lookup("Temporary failure in name resolution").contains("no name server"));
        let missing = std::fs::read("/no/such/file").unwrap_err();
        assert_eq!(
            plain_error(&format!("a.xml: {missing}")),
            "a.xml: No such file or directory"
        );
    }

    #[test]
    fn text_in_quotes_stays_as_it_was_typed() {
        for quoted in [
            "“expected a sequence (os error 2)”",
            r#""a \" deadline has elapsed""#,
            "`IO error: é`",
            "'it's an invalid float literal'",
        ] {
            assert_eq!(
                plain_error(&format!("can't read {quoted}: gone (os error 2), isn't it")),
                format!("can't read {quoted}: gone, isn't it")
            );
        }
        for (error, expected) in [
            ("an open \" (os error 2)", "an open \""),
            (r#"not DnsName("a.org")"#, r#"not "a.org""#),
            (
                "unknown variant `expected u8`",
                "unknown value `expected u8`",
            ),
            (
                r#"invalid type: string "a, expected b", expected f64"#,
                "expected a number",
            ),
            (
                &"x".parse::<bool>().unwrap_err().to_string(),
                "expected true or false",
            ),
        ] {
            assert_eq!(plain_error(error), expected);
        }
    }
}
