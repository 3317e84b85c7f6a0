//! `pathbell xpath`: one expression on one document.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};

use super::format::{self, FormatArgs};
use super::input;
use super::settings::{XPathArgs, XPathSettings};
use crate::xml::read;
use crate::xpath::{Evaluator, Focus, Item, Value, XPath};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    settings: XPathArgs,
    #[command(flatten)]
    format: FormatArgs,
    /// Evaluate at the first node that this selects, not at the root
    #[arg(long, value_name = "XPATH")]
    context: Option<String>,
    /// The expression
    #[arg(value_name = "EXPR", allow_negative_numbers = true)]
    expression: String,
    /// The document; - is standard input
    #[arg(default_value = input::STANDARD_INPUT)]
    file: PathBuf,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let settings = XPathSettings::from(arguments.settings);
    let parse = |text: &str| XPath::parse(text, &settings.dialect());
    let xpath = parse(&arguments.expression).context("in the expression")?;
    let context = parse(arguments.context.as_deref().unwrap_or("/")).context("in --context")?;

    let file = || arguments.file.display().to_string();
    let bytes = input::read_document(&arguments.file, &settings.limits).with_context(file)?;
    let decoder = arguments.format.decoder(&arguments.file, None, "", "")?;
    let text =
        format::to_xml(&decoder, &bytes, &arguments.file, &settings.limits).with_context(file)?;
    let document = read::parse(&text, &settings.limits).with_context(file)?;

    let mut evaluator = Evaluator::new(settings.environment(), settings.strict);
    let contexts = evaluator.nodes(context.expr(), Focus::on(document.root().into()))?;
    let Some(&item) = contexts.first() else {
        bail!("--context selects no node in {}", file());
    };
    let mut output = BufWriter::new(io::stdout().lock());
    match evaluator.value(xpath.expr(), Focus::on(item))? {
        Value::Nodes(nodes) => nodes
            .into_iter()
            .try_for_each(|item| writeln!(output, "{}", on_one_line(item)))?,
        scalar => writeln!(output, "{}", scalar.string())?,
    }
    output.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// An element's source text, or any other node's value, on one line.
fn on_one_line(item: Item) -> String {
    let text = match item.whole() {
        Some(node) if node.is_element() || node.is_root() => {
            Cow::Borrowed(&node.document().input_text()[node.range()])
        }
        _ => item.text(),
    };
    if !text.contains('\n') {
        return text.into_owned();
    }
    let lines = text
        .lines()
        .map(str::trim_ascii)
        .filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}
