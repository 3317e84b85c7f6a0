//! The `pathbell` command line, with one file or folder for each command.
//!
//! This is the top layer: it may import every other module, and none imports it. [`config`] reads
//! `pathbell.toml`, and [`serve`] assembles the service from it, so `serve` is the place to see how
//! the parts connect. [`tools`] has the commands that need only files, such as `pathbell match`.
//!
//! A command returns its error to [`run`], which prints it and exits with status 2. Doc comments on
//! arguments and commands are the text of `--help`.

mod backup;
mod check;
mod completions;
mod config;
mod demo;
mod examples;
mod executor;
mod init;
mod key;
mod key_file;
mod migrate;
mod reload;
mod rules;
mod serve;
mod simulate;
mod token;
mod tools;
mod user;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::model::plain_error;

/// Watches SQL views and XML feeds, and tells each person about what they subscribed to.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the whole service over a simulated grid, with no set-up
    Demo(demo::Arguments),
    /// Write a commented configuration to start from
    Init(init::Arguments),
    /// Validate the configuration, and try each source and the mail server
    Check {
        /// Only validate the configuration, and connect to nothing
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        config_args: config::ConfigArgs,
    },
    /// Run the service. SIGHUP reloads its configuration
    Serve(config::ConfigArgs),
    /// Manage users
    #[command(subcommand)]
    User(user::Command),
    /// Manage tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Manage the key that encrypts stored secrets
    #[command(subcommand)]
    Key(key::Command),
    /// Copy the SQLite database to a new file, also while the service runs
    Backup(backup::Arguments),
    /// Move the installation from SQLite to PostgreSQL, and verify every row
    Migrate(migrate::Arguments),
    /// Make your channels, subscriptions and mutes those of a file, wholly or not at all
    Apply(rules::ApplyArguments),
    /// Print your channels, subscriptions and mutes as a file for `apply`
    Export(rules::Remote),
    #[command(flatten)]
    Tool(tools::Tool),
    /// Try a protocol on a pretended network
    #[command(subcommand)]
    Simulate(simulate::Simulation),
    /// Print a script with which a shell completes these commands
    Completions(completions::Arguments),
}

fn command() -> clap::Command {
    examples::add(Arguments::command())
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let arguments = Arguments::from_arg_matches(&command().get_matches());
    let succeeded = |()| ExitCode::SUCCESS;
    let outcome = match arguments.unwrap_or_else(|error| error.exit()).command {
        Command::Demo(arguments) => block_on(demo::run(arguments)),
        Command::Init(arguments) => init::run(arguments).map(succeeded),
        Command::Serve(config_args) => block_on(reload::serve(config_args)),
        Command::Check {
            offline,
            config_args,
        } if offline => check::offline(config_args).map(succeeded),
        Command::Check { config_args, .. } => block_on(check::run(config_args)),
        Command::User(command) => block_on(user::run(command)),
        Command::Token(command) => block_on(token::run(command)),
        Command::Key(command) => block_on(key::run(command)),
        Command::Backup(arguments) => block_on(backup::run(arguments)),
        Command::Migrate(arguments) => block_on(migrate::run(arguments)),
        Command::Apply(arguments) => block_on(rules::apply(arguments)),
        Command::Export(remote) => block_on(rules::export(remote)),
        Command::Completions(arguments) => completions::run(arguments, command()).map(succeeded),
        Command::Simulate(simulation) => simulation.run(),
        Command::Tool(tool) => tool.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("pathbell: {}", plain_error(&format!("{error:#}")));
        ExitCode::from(2)
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    executor::block_on(command).map(|()| ExitCode::SUCCESS)
}
