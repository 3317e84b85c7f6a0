//! `pathbell check`: tests everything that the service would connect to, and changes nothing.

use anyhow::{Context, ensure};

use super::config::{Config, ConfigArgs};
use crate::sources::{Checkpoint, Poll, Source, SourceKind};

type CheckResult = Result<String, String>;

/// Validates the configuration without connecting to anything.
pub(super) fn offline(choice: ConfigArgs) -> anyhow::Result<()> {
    let config = choice.load()?;
    config.courier()?;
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
            eprintln!("FAILED  {what}: {cause}");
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
    }
    for (peer, result) in config.federation(None)?.try_peers().await {
        report(&format!("peer {peer}"), result);
    }
    report("mail", config.courier()?.check_mail().await);
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

async fn check_database(config: &Config) -> anyhow::Result<String> {
    let database = config.database()?;
    Ok(match database.probe().await? {
        true => database.to_string(),
        false => format!("{database} will be created"),
    })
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
    let mut found = format!(
        "{} event{} of type {}",
        view.events.len(),
        if view.events.len() == 1 { "" } else { "s" },
        source.event_type()
    );
    if let Some(first) = view.events.first() {
        found += &format!(", the first with the key {:?}", first.event.key);
    }
    if let Some(refusal) = view.refused.first() {
        found += &format!("; {} refused: {}", view.refused.len(), refusal.reason);
    }
    for warning in &view.warnings {
        found += &format!("; {warning}");
    }
    if view.events.is_empty() && !view.refused.is_empty() {
        Err(found)
    } else {
        Ok(found)
    }
}
