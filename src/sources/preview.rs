//! Previews a source before it is saved, and suggests values for `split` and `key`.

use std::collections::{HashMap, HashSet};

use super::kind::required_url;
use super::poll::{DEFAULT_TIMEOUT, PollContext};
use super::sandbox::Access;
use super::sql::Connector;
use super::{
    Checkpoint, Error, Finding, FollowConfig, GlobalSettings, Poll, Sandbox, Source, SourceConfig,
    SourceKind, SplitRules, Splitter, Table, View,
};
use crate::model::{Limits, Time};
use crate::xml::Node;
use crate::xml::{self, Event};
use crate::xpath::Dialect;

const MAX_SHOWN: usize = 5;
const MAX_SUGGESTIONS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct SourcePreview {
    /// The first few events.
    pub events: Vec<Event>,
    pub event_count: usize,
    /// Exceeds `event_count` if payloads share a key.
    pub payload_count: usize,
    pub refused: usize,
    /// As in [`View::columns`].
    pub columns: Vec<String>,
    /// Warnings, and the reasons for the first refusals.
    pub remarks: Vec<String>,
    /// No `key` is set yet, so the events are keyed by hashes and have no nested rows.
    pub lacks_key: bool,
    /// Suggestions for `key`: expressions that are unique among the payloads, the best first.
    pub keys: Vec<String>,
    /// Suggestions for a missing `split`: the paths of repeated elements.
    pub splits: Vec<String>,
    /// With `follow`: what the database lacks for it.
    pub follow_findings: Option<Vec<Finding>>,
    /// Without it: a value that would suit the source.
    pub follow_offer: Option<FollowConfig>,
}

impl SourcePreview {
    /// Polls once, and stores nothing. `name`, `type` and `key` may be missing. `sample` is the
    /// view for a push source, and replaces the last message of a `nats` source.
    pub async fn new(
        mut config: SourceConfig,
        sample: &str,
        global: &GlobalSettings<'_>,
        sandbox: Sandbox,
    ) -> Result<Self, Error> {
        let is_plain = config.text("preset").is_none();
        let lacks_key = is_plain && config.text("key").is_none();
        if config.name.is_empty() {
            config.name = "preview".to_owned();
        }
        if is_plain {
            config.table.entry("type").or_insert("Thing".into());
        }
        if lacks_key && config.kind.accepts("key") {
            // Only a stream can do without a key, and nested rows can't.
            config.table.insert("mode".to_owned(), "stream".into());
            config.table.remove("nest");
        }
        let has_sample =
            matches!(config.kind, SourceKind::Push | SourceKind::Nats) && !sample.trim().is_empty();
        if has_sample {
            // The sample is text already, whatever its publisher's encoding is.
            config.table.insert("encoding".to_owned(), "utf-8".into());
        }
        let source = Source::sandboxed(&config, global, sandbox)?;
        let polled = match config.kind {
            _ if has_sample => None,
            SourceKind::Push => {
                return Err(Error::of("sample", "is needed to preview a push source"));
            }
            _ => Some(source.poll(&Checkpoint::default()).await?),
        };
        let wants_split = is_plain
            && config.kind.info().default_split.is_none()
            && config.text("format") != Some("csv")
            && config.text("split").is_none();
        let follow_findings = source.check_follow().await?;
        let follow_offer = source.offer_follow().await?;
        let (sample, limits) = (sample.trim().to_owned(), *global.limits);
        let analyze = move || {
            let view = match polled {
                Some(Poll::View(view, _)) => view,
                Some(Poll::Unchanged) => View::default(),
                None => source.split(sample.as_bytes(), Time::now())?,
            };
            let preview = Self::of(view, wants_split, &limits)?;
            Ok(Self {
                lacks_key,
                follow_findings,
                follow_offer,
                ..preview
            })
        };
        tokio::task::spawn_blocking(analyze)
            .await
            .map_err(Error::new)?
    }

    fn of(view: View, wants_split: bool, limits: &Limits) -> Result<Self, Error> {
        let mut preview = Self {
            columns: view.columns.clone(),
            ..Self::default()
        };
        let mut candidates: Vec<(String, HashSet<String>)> = Vec::new();
        for item in &view.events {
            let document = xml::read::parse(&item.event.xml, limits)?;
            for payload in document.root_element().children().filter(Node::is_element) {
                let values = values(payload);
                if preview.payload_count == 0 {
                    let mut paths = HashSet::new();
                    let distinct = values.iter().filter(|(path, _)| paths.insert(path));
                    candidates.extend(
                        distinct
                            .take(200)
                            .map(|(path, _)| (path.clone(), HashSet::new())),
                    );
                    if wants_split {
                        preview.splits = repeated_paths(payload);
                    }
                }
                preview.payload_count += 1;
                candidates.retain_mut(|(path, seen)| {
                    let found = values.iter().find(|(other, _)| other == path);
                    found.is_some_and(|(_, value)| {
                        !value.is_empty() && seen.insert((*value).to_owned())
                    })
                });
            }
        }
        // A measurement may be unique by chance, but makes no key.
        let is_fraction = |value: &String| value.contains('.') && value.parse::<f64>().is_ok();
        candidates.retain(|(_, seen)| !seen.iter().any(is_fraction));
        preview.keys = candidates.into_iter().map(|(path, _)| path).collect();
        preview.keys.sort_by_key(|path| {
            let path = path.to_lowercase();
            !["name", "id", "key"].iter().any(|end| path.ends_with(end))
        });
        preview.keys.truncate(MAX_SUGGESTIONS);
        (preview.event_count, preview.refused) = (view.event_count(), view.refused_count());
        preview.payload_count = view
            .totals
            .map_or(preview.payload_count, |all| all.payloads);
        let reasons = view
            .refused
            .into_iter()
            .take(MAX_SHOWN)
            .map(|refusal| refusal.reason);
        preview.remarks = view.warnings.into_iter().chain(reasons).collect();
        let events = view.events.into_iter().take(MAX_SHOWN);
        preview.events = events.map(|item| item.event).collect();
        Ok(preview)
    }
}

/// The tables and views of the database at the `url` of `config`. Its other keys are ignored.
pub(crate) async fn list_tables(
    config: &SourceConfig,
    global: &GlobalSettings<'_>,
    sandbox: Sandbox,
) -> Result<Vec<Table>, Error> {
    let GlobalSettings {
        namespaces,
        folder,
        limits,
    } = *global;
    let (url, access) = (
        config.text("url").map(str::to_owned),
        Access::sandboxed(sandbox),
    );
    let connector = Connector::new(
        required_url(&url, SourceKind::Sql.into_str())?,
        folder,
        &access,
    )?;
    // A context needs a splitter, although nothing is split here.
    let rules = SplitRules {
        split: "/*".to_owned(),
        ..SplitRules::default()
    };
    let splitter = Splitter::new(
        rules,
        &Dialect {
            namespaces,
            strict: false,
            limits,
        },
    )?;
    let context = &PollContext::new(splitter, *limits, access, String::new(), DEFAULT_TIMEOUT);
    context.run(Box::pin(connector.tables(context))).await
}

/// The path and value of each of a payload's attributes and text-only children.
fn values<'a>(payload: Node<'a>) -> Vec<(String, &'a str)> {
    let attributes = (payload.attributes())
        .filter(|attribute| attribute.namespace().is_none())
        .map(|attribute| (format!("@{}", attribute.name()), attribute.value().trim()));
    let leaves = (payload.children())
        .filter(|child| child.is_element() && child.first_element_child().is_none())
        .map(|leaf| {
            (
                leaf.tag_name().name().to_owned(),
                leaf.text().unwrap_or_default().trim(),
            )
        });
    attributes.chain(leaves).collect()
}

/// The paths of elements that repeat under one parent, the outermost first.
fn repeated_paths(root: Node) -> Vec<String> {
    let mut found = Vec::new();
    let mut level = vec![(format!("/{}", root.tag_name().name()), root)];
    while !level.is_empty() && found.len() < MAX_SUGGESTIONS {
        let children = level.iter().flat_map(|(path, node)| {
            let children = node.children().filter(Node::is_element);
            children.map(move |child| (format!("{path}/{}", child.tag_name().name()), child))
        });
        level = children.collect();
        let mut counts = HashMap::new();
        for (path, node) in &level {
            let count = counts
                .entry((path, node.parent().map(|parent| parent.id())))
                .or_insert(0);
            *count += 1;
            if *count == 2 && found.len() < MAX_SUGGESTIONS && !found.contains(path) {
                found.push(path.clone());
            }
        }
    }
    found
}
