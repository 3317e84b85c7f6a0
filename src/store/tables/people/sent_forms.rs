//! The forms that browsers have sent, each with its encrypted response.

use crate::model::{Span, Time};
use crate::store::{Db, Result, SecretKey, Tx};

const FORM_LIFETIME: Span = Span::days(1);
/// Short, because a response may show a secret that is said to be shown only once.
const RESPONSE_LIFETIME: Span = Span::minutes(2);

pub(crate) enum SentForm {
    Running,
    /// With its response, if that is still kept.
    Done(Option<String>),
}

impl Db {
    pub async fn sent_form(
        &mut self,
        id: &str,
        key: &SecretKey,
        now: Time,
    ) -> Result<Option<SentForm>> {
        let sql = "SELECT sent_at, response FROM sent_forms WHERE id = $1";
        let row: Option<(Time, Option<String>)> = self.optional(sql, &[&id]).await?;
        Ok(row.map(|(sent_at, response)| match response {
            None => SentForm::Running,
            Some(_) if sent_at < now - RESPONSE_LIFETIME => SentForm::Done(None),
            Some(response) => SentForm::Done(key.decrypt(&response)),
        }))
    }
}

impl Tx {
    /// Removes the forms and the responses that have expired.
    pub async fn prune_sent_forms(&mut self, now: Time) -> Result<()> {
        let sql = "DELETE FROM sent_forms WHERE sent_at < $1";
        self.run(sql, &[&(now - FORM_LIFETIME)]).await?;
        let sql = "UPDATE sent_forms SET response = '' WHERE response <> '' AND sent_at < $1";
        self.run(sql, &[&(now - RESPONSE_LIFETIME)]).await
    }

    /// Adds a form as running. Returns false if it is there already.
    pub async fn add_sent_form(&mut self, id: &str, now: Time) -> Result<bool> {
        self.prune_sent_forms(now).await?;
        let sql = "INSERT INTO sent_forms (id, sent_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self.count_changed(sql, &[&id, &now]).await? > 0)
    }

    pub async fn finish_sent_form(
        &mut self,
        id: &str,
        key: &SecretKey,
        response: Option<&str>,
    ) -> Result<()> {
        let response = response.map(|text| key.encrypt(text)).transpose()?;
        let sql = "UPDATE sent_forms SET response = $2 WHERE id = $1";
        self.run(sql, &[&id, &response.unwrap_or_default()]).await
    }

    pub async fn delete_sent_form(&mut self, id: &str) -> Result<()> {
        self.run("DELETE FROM sent_forms WHERE id = $1", &[&id])
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;
    use crate::store::testing::on_both_databases;

    on_both_databases!(a_response_is_kept_for_minutes_and_its_form_for_a_day);

    async fn a_response_is_kept_for_minutes_and_its_form_for_a_day(store: Store) {
        let (key, start) = (SecretKey::from_bytes([7; 32]), Time::now());
        let mut tx = store.write().await.unwrap();
        assert!(tx.add_sent_form("a", start).await.unwrap());
        let found = tx.sent_form("a", &key, start).await.unwrap();
        assert!(matches!(found, Some(SentForm::Running)));

        tx.finish_sent_form("a", &key, Some("hello")).await.unwrap();
        let found = tx.sent_form("a", &key, start).await.unwrap();
        assert!(matches!(found, Some(SentForm::Done(Some(text))) if text == "hello"));

        let later = start + Span::hours(1);
        assert!(!tx.add_sent_form("a", later).await.unwrap());
        let found = tx.sent_form("a", &key, start).await.unwrap();
        assert!(matches!(found, Some(SentForm::Done(None))));
        assert!(tx.add_sent_form("a", start + Span::days(2)).await.unwrap());

        tx.prune_sent_forms(start + Span::days(4)).await.unwrap();
        assert!(tx.sent_form("a", &key, start).await.unwrap().is_none());
    }
}
