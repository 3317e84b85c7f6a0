//! The examples at the end of each command's `--help`.

use clap::Command;

/// Each is a description and a command line. A command's help shows those that start with its name.
const EXAMPLES: &[(&str, &str)] = &[
    ("Look round", "pathbell demo"),
    (
        "Run three federated sites, and keep their data",
        "pathbell demo --nodes 3 --data demo",
    ),
    ("Write pathbell.toml", "pathbell init"),
    (
        "Write a configuration elsewhere",
        "pathbell init --config /etc/pathbell/pathbell.toml",
    ),
    ("Try all that pathbell.toml names", "pathbell check"),
    (
        "Validate a configuration without connecting to its sources",
        "pathbell check --offline --config new.toml",
    ),
    ("Run until Ctrl-C or SIGTERM", "pathbell serve"),
    (
        "Run with a configuration from elsewhere",
        "pathbell serve --config /etc/pathbell/pathbell.toml",
    ),
    ("Add an admin", "pathbell user add you@example.org --admin"),
    (
        "Call the API as a user",
        "pathbell token add you@example.org",
    ),
    (
        "Let a publisher push to one source",
        "pathbell token add --source hosts",
    ),
    (
        "Let Prometheus read the metrics",
        "pathbell token add --metrics",
    ),
    (
        "Change the key, once pathbell.key has been moved to old.key",
        "pathbell key rotate old.key",
    ),
    ("Go on without a lost key", "pathbell key forget-secrets"),
    ("Copy the database", "pathbell backup monday.db"),
    (
        "With the service stopped, move to an empty database",
        "pathbell migrate --to postgres://pathbell@db.example.org/pathbell",
    ),
    (
        "See what a file would change",
        "pathbell apply rules.toml --url https://alerts.example.org --prune --dry-run",
    ),
    (
        "Start a file from what you have",
        "pathbell export --url https://alerts.example.org > rules.toml",
    ),
    (
        "Which sites of a view are nearly full?",
        "pathbell match -e '//Site[StorageLoad > 0.8]' --split '/*/Site' --key @Name sites.xml",
    ),
    (
        "Match a log with an event on each line against a list of subscriptions",
        "pathbell match --lines --json -f subscriptions.txt events.log",
    ),
    (
        "List the titles of a feed",
        "pathbell xpath '//entry/title/text()' feed.atom",
    ),
    (
        "Try a source's key on its first payload",
        "pathbell xpath --context //HOST @NAME ganglia.xml",
    ),
    (
        "Is this subscription indexed?",
        "pathbell explain '//Machine[Load > Cores][Load > 4]'",
    ),
    (
        "Draw the automaton of a list, for Graphviz",
        "pathbell explain --dot -f subscriptions.txt",
    ),
    (
        "Lose a fifth of the messages and some nodes, and plot the error",
        "pathbell simulate dias --nodes 200 --loss 20% --churn 30% --svg error.svg",
    ),
    (
        "Install them for Bash",
        "pathbell completions bash > ~/.local/share/bash-completion/completions/pathbell",
    ),
    (
        "For Zsh, in a folder of $fpath",
        "pathbell completions zsh > ~/.zfunc/_pathbell",
    ),
    (
        "For fish",
        "pathbell completions fish > ~/.config/fish/completions/pathbell.fish",
    ),
];

/// The examples in the top-level help.
const FIRST_STEPS: [&str; 4] = [
    "pathbell demo",
    "pathbell init",
    "pathbell check",
    "pathbell serve",
];

pub(super) fn add(program: Command) -> Command {
    let program = program.mut_subcommands(|command| add_below(command, "pathbell"));
    with_examples(program, |line| FIRST_STEPS.contains(&line))
}

fn add_below(command: Command, parent: &str) -> Command {
    let name = format!("{parent} {}", command.get_name());
    let command = command.mut_subcommands(|command| add_below(command, &name));
    with_examples(command, |line| line.starts_with(&name))
}

fn with_examples(command: Command, is_shown: impl Fn(&str) -> bool) -> Command {
    let shown = EXAMPLES.iter().filter(|(_, line)| is_shown(line));
    let shown: Vec<String> = shown
        .map(|(purpose, line)| format!("  # {purpose}\n  {line}"))
        .collect();
    let style = *command.get_styles().get_header();
    command.after_help(format!("{style}Examples:{style:#}\n{}", shown.join("\n\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_a_valid_command_line() {
        for (_, line) in EXAMPLES {
            let pieces = line.split('\'').enumerate();
            let words = pieces.flat_map(|(index, piece)| match index % 2 {
                0 => piece.split_whitespace().collect(),
                _ => vec![piece],
            });
            let parsed =
                crate::cli::command().try_get_matches_from(words.take_while(|word| *word != ">"));
            assert!(parsed.is_ok(), "{line}: {}", parsed.unwrap_err());
        }
    }

    #[test]
    fn every_command_has_an_example() {
        let mut commands = vec![crate::cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("\n  pathbell "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
