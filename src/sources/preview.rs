//! Trying a source before it is saved, with advice on `split` and `key`.

use std::collections::{HashMap, HashSet};

use roxmltree::Node;

use super::{Bookmark, Confinement, Error, Kind, Poll, Setting, Source, SourceConfig, View};
use crate::model::{Limits, Mode, Time};
use crate::xml::{self, Event};

const SHOWN: usize = 5;
const MAX_SUGGESTIONS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Preview {
    /// The first few.
    pub events: Vec<Event>,
    pub event_count: usize,
    /// More than the events, where payloads share a key.
    pub payload_count: usize,
    pub refused: usize,
    /// Warnings, and why the first payloads were refused.
    pub remarks: Vec<String>,
    /// No key is set yet, so the events have hashes for keys, and no nests.
    pub lacks_key: bool,
    /// Expressions that give each payload a value of its own, the likeliest first.
    pub keys: Vec<String>,
    /// Without a `split`, the paths of elements that repeat.
    pub splits: Vec<String>,
}

impl Preview {
    /// Polls once, and stores nothing. The name, the type and the key may be missing yet. `sample`
    /// is the view of a push source, or stands in for the last message of a `nats` source.
    pub async fn new(
        mut config: SourceConfig,
        sample: &str,
        setting: &Setting<'_>,
        confinement: Confinement,
    ) -> Result<Self, Error> {
        let is_plain = config.preset.is_none();
        let lacks_key = is_plain && config.key.is_none();
        if config.name.is_empty() {
            config.name = "preview".to_owned();
        }
        if is_plain {
            config.event_type.get_or_insert_with(|| "Thing".to_owned());
        }
        if lacks_key && config.kind != Kind::Broker {
            (config.mode, config.nest) = (Some(Mode::Stream), None);
        }
        let source = Source::confined(&config, setting, confinement)?;
        let polled = match config.kind {
            Kind::Push if sample.trim().is_empty() => {
                return Err(Error::of("sample", "is needed to preview a push source"));
            }
            Kind::Push | Kind::Nats if !sample.trim().is_empty() => None,
            _ => Some(source.poll(&Bookmark::default()).await?),
        };
        let wants_split = is_plain && config.kind != Kind::Sql && config.split.is_none();
        let (sample, limits) = (sample.trim().to_owned(), *setting.limits);
        let study = move || {
            let view = match polled {
                Some(Poll::View(view, _)) => view,
                Some(Poll::Unchanged) => View::default(),
                None => source.cut(sample.as_bytes(), Time::now())?,
            };
            let preview = Self::of(view, wants_split, &limits)?;
            Ok(Self {
                lacks_key,
                ..preview
            })
        };
        tokio::task::spawn_blocking(study)
            .await
            .map_err(Error::new)?
    }

    fn of(view: View, wants_split: bool, limits: &Limits) -> Result<Self, Error> {
        let mut preview = Self::default();
        let mut candidates: Vec<(String, HashSet<String>)> = Vec::new();
        for published in &view.events {
            let document = xml::read::parse(&published.event.xml, limits)?;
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
        // A measurement may be distinct by chance, but names nothing.
        let is_fraction = |value: &String| value.contains('.') && value.parse::<f64>().is_ok();
        candidates.retain(|(_, seen)| !seen.iter().any(is_fraction));
        preview.keys = candidates.into_iter().map(|(path, _)| path).collect();
        preview.keys.sort_by_key(|path| {
            let path = path.to_lowercase();
            !["name", "id", "key"].iter().any(|end| path.ends_with(end))
        });
        preview.keys.truncate(MAX_SUGGESTIONS);
        (preview.event_count, preview.refused) = (view.events.len(), view.refused.len());
        let reasons = view
            .refused
            .into_iter()
            .take(SHOWN)
            .map(|refusal| refusal.reason);
        preview.remarks = view.warnings.into_iter().chain(reasons).collect();
        let events = view.events.into_iter().take(SHOWN);
        preview.events = events.map(|published| published.event).collect();
        Ok(preview)
    }
}

/// The attributes of a payload and its children that hold only text, each with its path.
fn values<'a>(payload: Node<'a, '_>) -> Vec<(String, &'a str)> {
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

/// The paths that several elements share, the outermost first.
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
