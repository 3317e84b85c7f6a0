//! Telling an owner that a template has failed on an event: once, until they save it again.

use super::system_mail::mail_owner;
use super::urls::Urls;
use crate::model::Id;
use crate::store::{Channel, Result, Store, Tx};

pub(super) async fn of_subscription(
    store: &Store,
    urls: &Urls,
    id: Id,
    problem: &str,
) -> Result<()> {
    let record = store.read().await?.subscriptions_by_id(&[id]).await?.pop();
    let Some(record) =
        record.filter(|one| one.template_problem.is_none() && one.deleted_at.is_none())
    else {
        return Ok(());
    };
    let mut tx = store.write_metadata().await?;
    if tx
        .set_subscription_template_problem(&record, problem)
        .await?
    {
        let page = urls.page(format_args!(
            "/subscriptions/{}",
            store.id_prefix().show(record.id)
        ));
        mail(&mut tx, record.owner, &record.settings.name, problem, page).await?;
    }
    tx.commit().await
}

pub(super) async fn of_channel(
    store: &Store,
    urls: &Urls,
    channel: &Channel,
    problem: &str,
) -> Result<()> {
    if channel.template_problem.is_some() {
        return Ok(());
    }
    let mut tx = store.write_metadata().await?;
    if let Some(mut stored) = tx.channel(channel.id).await?
        && stored
            .template_problem
            .replace(problem.to_owned())
            .is_none()
    {
        tx.put_channel(&stored).await?;
        mail(
            &mut tx,
            channel.owner,
            &channel.name,
            problem,
            urls.page("/channels"),
        )
        .await?;
    }
    tx.commit().await
}

async fn mail(tx: &mut Tx, owner: Id, name: &str, problem: &str, page: String) -> Result<()> {
    let paragraphs = vec![
        format!("The template {problem}."),
        "No notice is lost: where a template fails, the standard message takes its place."
            .to_owned(),
    ];
    let subject = format!("A template of “{name}” has failed");
    mail_owner(
        tx,
        owner,
        &subject,
        paragraphs,
        Some(("Edit the template", page)),
    )
    .await
}
