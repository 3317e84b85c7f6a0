//! The command line: one file a command.

mod backup;
mod check;
mod config;
mod demo;
mod serve;
mod simulate;
mod token;
mod tools;
mod user;

use std::process::ExitCode;

use clap::Parser;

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
    /// Run the service
    Serve(config::Choice),
    /// Validate the configuration, and try each source and the mail server
    Check(config::Choice),
    /// Manage users
    #[command(subcommand)]
    User(user::Command),
    /// Manage tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Copy the SQLite database to a new file, also while the service runs
    Backup(backup::Arguments),
    /// Try a protocol on a pretended network
    #[command(subcommand)]
    Simulate(simulate::Simulation),
    #[command(flatten)]
    Tool(tools::Tool),
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Demo(arguments) => block_on(demo::run(arguments)),
        Command::Serve(choice) => block_on(serve::run(choice)),
        Command::Check(choice) => block_on(check::run(choice)),
        Command::User(command) => block_on(user::run(command)),
        Command::Token(command) => block_on(token::run(command)),
        Command::Backup(arguments) => block_on(backup::run(arguments)),
        Command::Simulate(simulation) => simulation.run(),
        Command::Tool(tool) => tool.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("pathbell: {error:#}");
        ExitCode::from(2)
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    // Trees and expressions are walked recursively, as deep as the limits allow.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(8 << 20)
        .build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}
