//! `pathbell migrate`.

use std::path::Path;

use anyhow::{Context, bail};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use url::Url;

use super::config::ConfigArgs;
use crate::store::Location;
use crate::store::transfer::{Moved, Stage, Step, Transfer};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An empty PostgreSQL database. The password may come from PGPASSWORD or ~/.pgpass instead
    // Not parsed by clap, whose errors would quote the password.
    #[arg(long, value_name = "URL")]
    to: String,
    #[command(flatten)]
    config_args: ConfigArgs,
}

pub(super) async fn run(Arguments { to, config_args }: Arguments) -> anyhow::Result<()> {
    let Ok(Location::Postgres(url)) = Location::parse(&to, Path::new("")) else {
        bail!("--to: write postgres://USER:PASSWORD@HOST/DATABASE");
    };
    let config = config_args.load_for_database()?;
    let Location::Sqlite(file) = config.database()? else {
        bail!(
            "the configuration's database is PostgreSQL already; it must name the SQLite file until that has been moved"
        );
    };
    let (rows, moved) = transfer(&file, &url).await.context("nothing was moved")?;

    println!(
        "Moved {} rows in {} tables to {}, and verified each.",
        HumanCount(rows),
        moved.tables,
        Location::Postgres(url.clone())
    );
    if moved.sanitized_texts > 0 {
        let count = HumanCount(moved.sanitized_texts);
        println!("Texts in which NUL, which PostgreSQL can't hold, became U+FFFD: {count}");
    }
    if !moved.skipped_tables.is_empty() {
        let names = moved.skipped_tables.join(", ");
        println!("Tables that are not Pathbell's, and were left behind: {names}");
    }
    if let Some(reminder) = config.key_reminder() {
        println!("{reminder} Every node needs it.");
    }
    let configuration = config.file.unwrap_or(config.folder.join("pathbell.toml"));
    println!(
        "\nNext, set this in {}, above any [section], and start the service:\n\n    database = {:?}\n",
        configuration.display(),
        with_hidden_password(&url)
    );
    println!(
        "{} is unchanged. Don't serve it again: it would repeat notices and reuse their IDs.",
        file.display()
    );
    Ok(())
}

async fn transfer(file: &Path, url: &Url) -> anyhow::Result<(u64, Moved)> {
    let transfer = Transfer::prepare(file, url).await?;
    let rows = transfer.rows();
    let style = ProgressStyle::with_template(
        "{msg:26} {wide_bar} {percent:>3}% of {human_len} rows, {eta:>3} left",
    )?;
    let bar = ProgressBar::new(rows)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let mut shown = Stage::Copying;
    let show = |Step { stage, table, rows }: Step| {
        if std::mem::replace(&mut shown, stage) != stage {
            bar.reset();
        }
        bar.set_message(match stage {
            Stage::Copying => format!("Copying {table}"),
            Stage::Verifying => format!("Verifying {table}"),
        });
        bar.inc(rows);
    };
    Ok((rows, transfer.run(show).await?))
}

/// The URL to put into the configuration, with any password replaced by a variable.
fn with_hidden_password(url: &Url) -> String {
    const PLACEHOLDER: &str = "-PASSWORD-";
    let mut shown = url.clone();
    if url.password().is_some() {
        shown.set_password(Some(PLACEHOLDER)).ok();
    }
    if url.query_pairs().any(|(name, _)| name == "password") {
        let pairs = url.query_pairs().map(|(name, value)| match &*name {
            "password" => (name, PLACEHOLDER.into()),
            _ => (name, value),
        });
        shown.query_pairs_mut().clear().extend_pairs(pairs);
    }
    shown.as_str().replace(PLACEHOLDER, "${DATABASE_PASSWORD}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_password_of_the_url_is_hidden() {
        let shown = |url: &str| with_hidden_password(&url.parse().unwrap());
        assert_eq!(
            shown("postgres://me:hunter2@db:5433/bell?sslmode=require"),
            "postgres://me:${DATABASE_PASSWORD}@db:5433/bell?sslmode=require"
        );
        assert_eq!(
            shown("postgres://db/bell?user=me&password=hunter2"),
            "postgres://db/bell?user=me&password=${DATABASE_PASSWORD}"
        );
        assert_eq!(shown("postgres://me@db/bell"), "postgres://me@db/bell");
    }
}
