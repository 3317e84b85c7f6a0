//! `pathbell check`: tests everything that the service would connect to, and changes nothing.

use anyhow::{Context, ensure};

use super::config::{Config, ConfigArgs};
use crate::model::plain_error;
use crate::model::wording::counted;
use crate::sources::{Checkpoint, Finding, Impact, Poll, Source, SourceKind};

type CheckResult = Result<String, String>;

/// Validates the configuration without connecting to anything.
pub(super) fn offline(choice: ConfigArgs) -> anyhow::Result<()> {
    let config = choice.load()?;
    config.sender()?;
    let file = config
        .file
        .context("there is no pathbell.toml; name the file with --config")?;
    println!("ok      configuration: {}", file.display());
    Ok(())
}

pub(super) async fn run(choice: ConfigArgs) -> anyhow::Result<()> {
    let config = choice.load()?;
    let mut failures = 0;
    let mut report = |what: &str, result: CheckResult| match result {
        Ok(found) => println!("ok      {what}: {found}"),
        Err(cause) => {
            failures += 1;
            eprintln!("FAILED  {what}: {}", plain_error(&cause));
        }
    };
    let file = config.file.as_ref().map(|path| path.display().to_string());
    report(
        "configuration",
        Ok(file.unwrap_or_else(|| "no file, so the defaults".to_owned())),
    );
    report(
        "database",
        check_database(&config)
            .await
            .map_err(|error| format!("{error:#}")),
    );
    for source in config.sources()? {
        report(
            &format!("source {}", source.name()),
            check_source(&source).await,
        );
        for result in check_follow(&source).await {
            report(&format!("source {}, follow", source.name()), result);
        }
    }
    for (peer, result) in config.federation(None)?.try_peers().await {
        report(&format!("peer {peer}"), result);
    }
    if let Some(provider) = config.identity_provider()? {
        report("oidc", provider.check().await);
    }
    report("mail", config.sender()?.check_mail().await);
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

async fn check_database(config: &Config) -> anyhow::Result<String> {
    let database = config.database()?;
    let key = config.secret_key()?;
    if !database.probe().await? {
        return Ok(format!("{database} will be created"));
    }
    database.check_key(key).await?;
    Ok(database.to_string())
}

/// One result for each thing that the database lacks. None for a source without `follow`.
async fn check_follow(source: &Source) -> Vec<CheckResult> {
    let result = |finding: &Finding| match finding.impact {
        Impact::DelaysChanges => Ok(finding.to_string()),
        Impact::PreventsFollowing | Impact::CausesFullPolls => Err(finding.to_string()),
    };
    match source.check_follow().await {
        Ok(None) => Vec::new(),
        Ok(Some(findings)) if findings.is_empty() => vec![Ok("the database is ready".to_owned())],
        Ok(Some(findings)) => findings.iter().map(result).collect(),
        Err(error) => vec![Err(error.to_string())],
    }
}

async fn check_source(source: &Source) -> CheckResult {
    if source.kind() == SourceKind::Push {
        return Ok(format!("takes pushes at {}", source.location()));
    }
    let Poll::View(view, _) = source
        .poll(&Checkpoint::default())
        .await
        .map_err(|error| error.to_string())?
    else {
        return Ok(format!("{} answers", source.location()));
    };
    let events = counted(view.event_count(), "event");
    let mut found = format!("{events} of type {}", source.event_type());
    if let Some(first) = view.events.first() {
        found += &format!(", the first with the key {:?}", first.event.key);
    }
    if let Some(refusal) = view.refused.first() {
        found += &format!("; {} refused: {}", view.refused_count(), refusal.reason);
    }
    for warning in &view.warnings {
        found += &format!("; {warning}");
    }
    if view.event_count() == 0 && !view.refused.is_empty() {
        Err(found)
    } else {
        Ok(found)
    }
}
