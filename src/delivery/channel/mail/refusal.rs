//! Which of a mail server's 5xx replies are final.
//!
//! SMTP calls them all permanent, but most last only until an admin mends a setting. Only a refusal
//! of the recipient or of the message is final.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SmtpStep {
    Connect,
    Upgrade,
    SignIn,
    /// `MAIL FROM`.
    Sender,
    /// `RCPT TO`.
    Recipient,
    /// `DATA`, before the message is sent.
    Data,
    Message,
}

/// `text` is the reply after its `code`. It may start with an enhanced status code of RFC 3463.
pub(super) fn is_final(step: SmtpStep, code: u16, text: &str) -> bool {
    // The codes from 530 to 538 ask the client to sign in, or to start TLS.
    if !matches!(step, SmtpStep::Recipient | SmtpStep::Message) || matches!(code, ..500 | 530..=538)
    {
        return false;
    }
    let enhanced = text
        .split_whitespace()
        .next()
        .and_then(|word| word.strip_prefix("5."));
    match enhanced.and_then(|rest| rest.split_once('.')) {
        // A bad sender, a full mailbox, a sending quota, and no right to use the sender's address.
        Some(("1", "7" | "8") | ("2", "2") | ("4", "5") | ("7", "60")) => false,
        // A fault of the mail system, unless the message is too big for it.
        Some(("3", detail)) => detail == "4",
        // Postfix and others put off their refusal of the client or the sender until `RCPT TO`.
        Some(("7", _)) => step == SmtpStep::Message,
        Some(("1", "1")) => true,
        _ => {
            let text = text.to_lowercase();
            !["relay", "sender", "authenticat"]
                .iter()
                .any(|word| text.contains(word))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SmtpStep::*;
    use super::*;

    #[test]
    fn only_a_refusal_of_the_recipient_or_the_message_is_final() {
        for (step, code, text, expected) in [
            (Connect, 554, "No SMTP service here", false),
            (SignIn, 535, "5.7.8 Bad credentials", false),
            (Sender, 550, "Not yours", false),
            (Recipient, 530, "Must issue STARTTLS first", false),
            (Recipient, 554, "5.7.1 Relay access denied", false),
            (Recipient, 550, "relay not permitted", false),
            (Recipient, 550, "5.1.0 Sender address rejected", false),
            (Recipient, 552, "5.2.2 Mailbox full", false),
            (Recipient, 451, "Try again later", false),
            (Message, 550, "5.4.5 Daily sending quota exceeded", false),
            (Message, 554, "5.3.5 Local configuration error", false),
            (
                Recipient,
                550,
                "5.1.1 User unknown in relay recipient table",
                true,
            ),
            (Recipient, 550, "No such user", true),
            (Message, 552, "5.3.4 Message too big", true),
            (Message, 554, "5.7.1 Looks like spam", true),
        ] {
            assert_eq!(is_final(step, code, text), expected, "{code} {text}");
        }
    }
}
