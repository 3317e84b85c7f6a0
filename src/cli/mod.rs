//! The command line: one file a command.

mod tools;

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
    #[command(flatten)]
    Tool(tools::Tool),
}

pub fn run() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Tool(tool) => tool.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("pathbell: {error:#}");
        ExitCode::from(2)
    })
}
