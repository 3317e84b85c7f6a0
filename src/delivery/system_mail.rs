//! Queueing Pathbell's own mail. It belongs to no owner or channel, and is no part of the history.

use super::channel::SystemMail;
use crate::store::{Result, Tx};

/// Queues a mail, to be sent once `tx` commits. `action` is the label and URL of its button.
pub(crate) async fn queue_system_mail(
    tx: &mut Tx,
    address: &str,
    subject: String,
    paragraphs: Vec<String>,
    action: Option<(&str, String)>,
) -> Result<()> {
    let mail = SystemMail {
        subject,
        paragraphs,
        action: action.map(|(label, url)| (label.to_owned(), url)),
    };
    let content = serde_json::json!(mail).to_string();
    tx.add_system_mail(address.to_owned(), content).await
}
