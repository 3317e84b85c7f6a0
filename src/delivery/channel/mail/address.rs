//! Validating email addresses.

use lettre::Address;

use crate::delivery::channel::text::line;

/// Parses one address without a display name. The domain is converted to lower-case ASCII, which
/// every server accepts.
pub(crate) fn parse_address(text: &str) -> Result<Address, String> {
    /// RFC 5321's limit for a path, less its angle brackets.
    const MAX_LENGTH: usize = 254;

    let text = text.trim();
    let parse = || {
        let (user, domain) = text.rsplit_once('@')?;
        let url::Host::Domain(domain) = url::Host::parse(domain).ok()? else {
            return None;
        };
        let is_name = domain
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let is_plain = !user.contains(|c: char| c == '"' || c.is_whitespace() || c.is_control());
        let address = Address::new(user, &domain).ok()?;
        (is_name && is_plain && user.len() + domain.len() < MAX_LENGTH).then_some(address)
    };
    parse().ok_or_else(|| {
        let text = line(text, 80);
        format!("{text:?} is not an email address; write one as name@example.org")
    })
}
