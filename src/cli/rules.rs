//! `pathbell apply` and `pathbell export`, which call a running service's API.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::Method;
use serde_json::{Value, json};

use crate::model::decode_text;
use crate::net::{base_url, cause_of_request, http_client};
use crate::services::rules_file::{Applied, ApplyRequest};
use crate::services::toml_file;

const TOKEN_VARIABLE: &str = "PATHBELL_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Remote {
    /// The service's public_url. The API token is read from PATHBELL_TOKEN
    #[arg(long, value_name = "URL")]
    url: String,
}

#[derive(clap::Args)]
pub(super) struct ApplyArguments {
    /// A TOML file of channels, subscriptions and mutes, such as `pathbell export` prints
    file: PathBuf,
    #[command(flatten)]
    remote: Remote,
    /// Print the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete what an earlier apply made, and the file no longer has
    #[arg(long)]
    prune: bool,
}

pub(super) async fn apply(arguments: ApplyArguments) -> anyhow::Result<()> {
    let file = arguments.file.display().to_string();
    let bytes = std::fs::read(&arguments.file).with_context(|| file.clone())?;
    // Only the variables that the file uses leave this machine.
    let variables = RefCell::new(BTreeMap::new());
    let look_up = |name: &str| {
        let value = std::env::var(name).ok()?;
        (variables.borrow_mut()).insert(name.to_owned(), value.clone());
        Some(value)
    };
    toml_file::read::<toml::Table>(&bytes, &[], &look_up).with_context(|| file.clone())?;
    let name = arguments.file.file_name().unwrap_or_default();
    let request = ApplyRequest {
        file: name.display().to_string(),
        text: decode_text(&bytes, None).text.into_owned(),
        variables: variables.into_inner(),
        dry_run: arguments.dry_run,
        prune: arguments.prune,
    };
    let answer = arguments
        .remote
        .call(Method::POST, "apply", json!(request).to_string());
    let applied: Applied =
        serde_json::from_str(&answer.await?).context("--url: that is no Pathbell")?;
    print!("{}", describe(&applied, arguments.dry_run));
    for remark in &applied.remarks {
        eprintln!("note: {remark}");
    }
    Ok(())
}

fn describe(applied: &Applied, is_dry_run: bool) -> String {
    let mut text = String::new();
    for difference in &applied.differences {
        let action = difference.action;
        text += &format!("{action} {} {:?}\n", difference.kind, difference.name);
        for (key, change) in &difference.changes {
            let [from, to] = [&change.from, &change.to].map(|value| shown(key, value));
            text += &match (&change.from, &change.to) {
                (Value::Null, Value::Null) => continue,
                (Value::Null, _) => format!("    {key}: {to}\n"),
                _ => format!("    {key}: {from} -> {to}\n"),
            };
        }
    }
    let (count, unchanged) = (applied.differences.len(), applied.unchanged);
    text + &match (count, is_dry_run) {
        (0, _) => format!("Nothing to change; {unchanged} unchanged.\n"),
        (_, true) => format!("{count} would change, {unchanged} unchanged. This was a dry run.\n"),
        (_, false) => format!("{count} changed, {unchanged} unchanged.\n"),
    }
}

/// A setting's value without JSON's nulls, which a rules file does not have.
fn shown(key: &str, value: &Value) -> String {
    fn remove_nulls(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(remove_nulls),
            Value::Object(entries) => {
                entries.retain(|_, value| !value.is_null());
                entries.values_mut().for_each(remove_nulls);
            }
            _ => {}
        }
    }
    let mut value = value.clone();
    // A channel's `json` is the user's own document.
    if key != "json" {
        remove_nulls(&mut value);
    }
    match value {
        Value::Null => "(not set)".to_owned(),
        value => value.to_string(),
    }
}

pub(super) async fn export(remote: Remote) -> anyhow::Result<()> {
    print!(
        "{}",
        remote.call(Method::GET, "export", String::new()).await?
    );
    Ok(())
}

impl Remote {
    /// Returns the body of a successful answer.
    async fn call(&self, method: Method, route: &str, body: String) -> anyhow::Result<String> {
        let base = base_url(&self.url).map_err(|advice| anyhow!("--url: {advice}"))?;
        let token = std::env::var(TOKEN_VARIABLE).unwrap_or_default();
        if token.trim().is_empty() {
            bail!("set {TOKEN_VARIABLE} to an API token; the Profile page makes one");
        }
        // A redirect could take the file's secrets to another server.
        let client = http_client().redirect(reqwest::redirect::Policy::none());
        let request =
            (client.timeout(TIMEOUT).build()?).request(method, format!("{base}/api/v1/{route}"));
        let failed = |error| anyhow!("{base}: {}", cause_of_request(error));
        let response = request.bearer_auth(token.trim()).body(body).send();
        let response = response.await.map_err(failed)?;
        let (status, text) = (response.status(), response.text().await.map_err(failed)?);
        if status.is_success() {
            return Ok(text);
        }
        let problem: Value = serde_json::from_str(&text).unwrap_or_default();
        match problem["detail"].as_str() {
            Some(detail) => bail!("{detail}"),
            None => bail!("{base} answered {status}; is that the service's public_url?"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_has_no_nulls() {
        let changes = json!({
            "inhibited_by": {"from": null, "to": [{"subscription": "Down", "key": null}]},
            "json": {"from": null, "to": {"a": null}},
            "type": {"from": null, "to": null},
            "watch": {"from": "//@load", "to": null},
        });
        let difference =
            json!({"action": "change", "kind": "subscription", "name": "Busy", "changes": changes});
        let applied = json!({"differences": [difference], "unchanged": 0, "remarks": []});
        let text = describe(&serde_json::from_value(applied).unwrap(), true);
        assert_eq!(
            Vec::from_iter(text.lines().map(str::trim)),
            [
                r#"change subscription "Busy""#,
                r#"inhibited_by: [{"subscription":"Down"}]"#,
                r#"json: {"a":null}"#,
                r#"watch: "//@load" -> (not set)"#,
                "1 would change, 0 unchanged. This was a dry run.",
            ]
        );
    }
}
