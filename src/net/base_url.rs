//! The address of a Pathbell, to which its routes are appended.

use url::Url;

/// Normalizes the address, without a slash at its end. Its path goes into pages and cookies as it is,
/// which limits its characters. The error does not quote the text, which may hold a password.
pub(crate) fn base_url(text: &str) -> Result<String, &'static str> {
    let normalize = |url: Url| {
        let base = url.origin().ascii_serialization() + url.path();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%".contains(&byte);
        let is_valid = matches!(url.scheme(), "http" | "https")
            && base == url.as_str()
            && url.path().bytes().all(is_plain)
            && !url.path().contains("//");
        is_valid.then(|| base.trim_end_matches('/').to_owned())
    };
    Url::parse(text).ok().and_then(normalize).ok_or(
        "write a scheme, a host and perhaps a path, as in https://alerts.example.org or https://example.org/alerts",
    )
}

#[cfg(test)]
mod tests {
    use super::base_url;

    #[test]
    fn an_address_may_have_a_plain_path_and_nothing_else() {
        assert_eq!(
            base_url("HTTPS://Example.org:443/").unwrap(),
            "https://example.org"
        );
        assert_eq!(base_url("http://a:81/b/c/").unwrap(), "http://a:81/b/c");
        for text in [
            "a.org",
            "ftp://a",
            "http://u:p@a",
            "http://a/?q",
            "http://a/#f",
            "http://a//b",
            "http://a/b;c",
        ] {
            assert!(base_url(text).is_err(), "{text}");
        }
    }
}
