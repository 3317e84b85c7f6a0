//! Checks that the examples in the docs work and that their links resolve.

mod pages;

use pathbell::{Filter, Options};
use serde_json::Value;

use crate::support::Service;
use pages::Page;

/// The keys that complete an example which shows only part of a source.
const SOURCE: [&str; 6] = [
    "name = 'example'",
    "kind = 'sql'",
    "type = 'Example'",
    "url = 'sqlite:example.db'",
    "query = 'SELECT 1'",
    "key = '@Name'",
];

/// Prefixes by which an unlabelled piece of code is recognized as XPath.
const XPATH_PREFIXES: [&str; 9] = [
    "//",
    "/Event",
    "/*",
    "@",
    "not(",
    "count(",
    "contains(",
    "seconds(",
    "now() ",
];

#[track_caller]
fn assert_no_failures(tried: usize, failures: impl IntoIterator<Item = String>) {
    let failures: Vec<String> = failures.into_iter().collect();
    assert!(tried > 0 && failures.is_empty(), "{}", failures.join("\n"));
}

/// Validates a configuration offline, with every environment variable that it uses set.
pub fn try_configuration(text: &str) -> Result<(), String> {
    let service = Service::new("");
    std::fs::write(service.path("pathbell.toml"), text).unwrap();
    let mut command = service.command(&["check", "--offline"]);
    for (name, _) in text
        .split("${")
        .skip(1)
        .filter_map(|rest| rest.split_once('}'))
    {
        match name.ends_with("URL") {
            true => command.env(name, "postgres://pathbell@db.example.org/pathbell"),
            false => command.env(name, "a-secret-that-is-long-enough-for-anything"),
        };
    }
    let output = command.output().unwrap();
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

fn as_part_of_a_source(keys: &str) -> String {
    let own = keys.lines().take_while(|line| !line.starts_with('['));
    let own: Vec<_> = own.map(|line| line.split(' ').next()).collect();
    let rest = SOURCE
        .into_iter()
        .filter(|line| !own.contains(&line.split(' ').next()));
    format!(
        "[[source]]\n{}\n{keys}",
        rest.collect::<Vec<_>>().join("\n")
    )
}

#[test]
fn every_configuration_is_valid() {
    let mut blocks = pages::blocks_in("toml");
    // The tests of rules files apply the one example of those.
    let others = ["[dependencies]", "[[channel]]"];
    blocks.retain(|block| !others.iter().any(|start| block.code.starts_with(start)));
    let failures = blocks.iter().filter_map(|block| {
        let failure = try_configuration(&block.code).err()?;
        try_configuration(&as_part_of_a_source(&block.code)).err()?;
        Some(format!("{}: {failure}", block.location))
    });
    assert_no_failures(blocks.len(), failures);
}

#[test]
fn every_command_and_every_section_of_the_configuration_is_in_the_reference() {
    let help = Service::new("").printed_by(&["--help"]);
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.map_while(|line| line.split_whitespace().next());
    let page = pages::named("docs/commands.md").prose;
    let commands: Vec<_> = commands.map(|name| format!("`pathbell {name}")).collect();
    let missing = commands.iter().filter(|name| !page.contains(*name));
    assert_no_failures(commands.len(), missing.cloned());

    let error = try_configuration("zzz = 1").unwrap_err();
    let (_, keys) = error.trim().split_once("known here: ").unwrap();
    let spans = pages::named("docs/configuration.md").spans();
    let is_named = |key: &&str| {
        spans
            .iter()
            .any(|span| span.trim_matches(['[', ']']) == *key)
    };
    let missing = keys.split(", ").filter(|key| !is_named(key));
    assert_no_failures(
        keys.len(),
        missing.map(|key| format!("docs/configuration.md lacks {key}")),
    );
}

/// A filter with one subscription, and a namespace bound to everything in it that looks like a
/// prefix.
fn filter_of(xpath: &str) -> Result<Filter, pathbell::Error> {
    let names = xpath.split(|letter: char| !letter.is_alphanumeric() && letter != ':');
    let prefixes = names.filter_map(|name| Some(name.split_once(':')?.0.to_owned()));
    let namespaces = prefixes.map(|prefix| (prefix.clone(), format!("urn:{prefix}")));
    let mut options = Options::default();
    options.namespaces.extend(namespaces);
    let mut filter = Filter::new(options);
    filter.insert(1, xpath).map(|()| filter)
}

/// The XPath expressions in a page's prose, in `xpath` blocks, and in quotes in commands and JSON.
fn expressions(page: &Page) -> Vec<String> {
    let is_expression = |text: &&str| {
        let rest = XPATH_PREFIXES
            .iter()
            .find_map(|start| text.strip_prefix(start));
        rest.is_some_and(|rest| !matches!(rest, "" | ")")) && !text.contains('…')
    };
    let spans = page.spans();
    let mut found: Vec<&str> = spans
        .iter()
        .map(String::as_str)
        .filter(is_expression)
        .collect();
    for block in &page.blocks {
        match block.language.as_str() {
            "xpath" => found.push(&block.code),
            "sh" | "console" | "json" | "rust" => {
                found.extend(quoted(&block.code).into_iter().filter(is_expression))
            }
            _ => {}
        }
    }
    found.into_iter().map(str::to_owned).collect()
}

/// The strings in single or double quotes. Quoted JSON is searched recursively.
fn quoted(code: &str) -> Vec<&str> {
    let mut texts = Vec::new();
    for mut rest in code.lines() {
        while let Some(start) = rest.find(['"', '\'']) {
            let (quote, after) = rest[start..].split_at(1);
            let Some((text, next)) = after.split_once(quote) else {
                break;
            };
            texts.extend(if text.starts_with('{') {
                quoted(text)
            } else {
                vec![text]
            });
            rest = next;
        }
    }
    texts
}

#[test]
fn every_expression_is_valid() {
    let (mut tried, mut failures) = (0, Vec::new());
    for page in pages::all() {
        for xpath in expressions(&page) {
            tried += 1;
            let failure = filter_of(&xpath).err();
            failures.extend(
                failure.map(|failure| format!("{}: {xpath}: {failure}", page.path.display())),
            );
        }
    }
    assert_no_failures(tried, failures);
}

#[tokio::test]
async fn the_api_accepts_every_example_subscription() {
    // The examples that use ago() are about these types.
    let with_history = ["Host", "Machine"].map(|name| {
        format!("[[source]]\nname = '{name}'\nkind = 'push'\ntype = '{name}'\nkey = '@name'\nhistory = '7d'\n")
    });
    let service = Service::start(&with_history.concat()).await;
    let blocks = pages::blocks_in("json");
    let (mut tried, mut failures) = (0, Vec::new());
    for block in blocks
        .iter()
        .filter(|block| block.code.contains("\"xpath\""))
    {
        let mut example: Value = serde_json::from_str(&block.code).expect(&block.location);
        let mut subscription = if example.is_array() {
            example[0].take()
        } else {
            example
        };
        if subscription["name"].is_null() {
            continue;
        }
        // These keys hold placeholder IDs, which do not exist here.
        let keys = subscription.as_object_mut().unwrap();
        keys.retain(|key, _| {
            !["channels", "team", "escalate", "inhibited_by"].contains(&key.as_str())
        });
        for level in keys
            .get_mut("levels")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            level["channels"] = Value::Array(Vec::new());
        }
        let answer = service
            .attempt("POST", "/subscriptions", subscription)
            .await;
        tried += 1;
        failures
            .extend((answer.status != 201).then(|| format!("{}: {}", block.location, answer.text)));
    }
    assert_no_failures(tried, failures);
}

/// Each cookbook entry is an expression followed by examples, each with a comment that says whether
/// it matches.
#[test]
fn cookbook_examples_match_as_their_comments_say() {
    let blocks = pages::named("docs/cookbook.md").blocks;
    let mut failures = Vec::new();
    for entry in blocks.chunks(2) {
        let [xpath, examples] = entry else {
            panic!("{} has no examples", entry[0].location);
        };
        assert_eq!(
            [&xpath.language, &examples.language],
            ["xpath", "xml"],
            "{}",
            xpath.location
        );
        let filter = filter_of(&xpath.code).expect(&xpath.location);
        let mut results = Vec::new();
        for example in examples.code.trim_end().split_terminator("-->") {
            let (payload, comment) = example.split_once("<!-- ").expect(&examples.location);
            let event = match payload.trim().starts_with("<Event ") {
                true => payload.to_owned(),
                false => format!("<Event>{payload}</Event>"),
            };
            let matches = filter.matches(&event).expect(&examples.location).matched == [1];
            if !comment.starts_with(if matches { "yes" } else { "no" }) {
                failures.push(format!("{}: {example}", examples.location));
            }
            results.push(matches);
        }
        if !results.contains(&true) || !results.contains(&false) {
            failures.push(format!("{}: it needs a yes and a no", examples.location));
        }
    }
    assert_no_failures(blocks.len(), failures);
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let (mut tried, mut failures) = (0, Vec::new());
    for page in pages::all() {
        for link in page.links().into_iter().filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.path.clone(),
                _ => page.path.parent().unwrap().join(file),
            };
            let has_anchor = || {
                Page::read(&target)
                    .anchors()
                    .iter()
                    .any(|known| known == anchor)
            };
            tried += 1;
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                failures.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert_no_failures(tried, failures);
}

#[test]
fn the_index_links_to_every_page() {
    let index = pages::named("docs/README.md");
    let links = index.links();
    let mut others = pages::all();
    others.retain(|page| !page.path.ends_with("README.md"));
    let missing = others.iter().filter_map(|page| {
        let name = page.path.file_name()?.to_str()?;
        let is_linked = links
            .iter()
            .any(|link| link.trim_start_matches("../") == name);
        (!is_linked).then(|| format!("docs/README.md has no link to {name}"))
    });
    assert_no_failures(others.len(), missing);
}
