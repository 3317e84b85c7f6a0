//! Queueing Pathbell's own mail. It belongs to no owner or channel, and is no part of the history.

use super::channel::SystemMail;
use crate::model::Id;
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

/// Queues a mail to a user, or to each member of a team.
pub(crate) async fn mail_owner(
    tx: &mut Tx,
    owner: Id,
    subject: &str,
    paragraphs: Vec<String>,
    action: Option<(&str, String)>,
) -> Result<()> {
    for address in tx.addresses_of(owner).await? {
        let (paragraphs, action) = (paragraphs.clone(), action.clone());
        queue_system_mail(tx, &address, subject.to_owned(), paragraphs, action).await?;
    }
    Ok(())
}
