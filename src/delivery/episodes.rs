//! Episodes that began and ended outside the hours of delivery. Mail and chat give each one line.

use std::collections::{BTreeMap, HashSet};

use super::channel::{MAX_COMPLETE_NOTICES, MAX_SHOWN_NOTICES, is_outage, priority};
use crate::model::{Id, NoticeKind};

/// A report's notices, where each finished episode is represented by its opening notice alone.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Folded {
    /// The most important notices, for which a message has room.
    pub shown: Vec<Id>,
    pub omitted: usize,
    /// The other notices, by kind.
    pub counts: BTreeMap<NoticeKind, usize>,
    pub episodes: usize,
}

/// Each notice comes with its incident if that is finished. Returns `None` if no episode both opens
/// in the report and is finished.
pub(super) fn fold(notices: &[(Id, NoticeKind, Option<Id>)]) -> Option<Folded> {
    let (mut folded, mut kept) = (Folded::default(), Vec::new());
    let mut openings = HashSet::new();
    for &(id, kind, finished) in notices {
        match finished {
            Some(incident) if openings.contains(&incident) => {}
            Some(incident) if kind.is_opening() => {
                openings.insert(incident);
                kept.push((priority(NoticeKind::Restored), id, false));
            }
            _ => {
                *folded.counts.entry(kind).or_default() += 1;
                kept.push((priority(kind), id, is_outage(kind)));
            }
        }
    }
    kept.sort();
    // Outages share a line, so they take no room from the others.
    for (outages, room) in [(true, MAX_COMPLETE_NOTICES), (false, MAX_SHOWN_NOTICES)] {
        let alike = kept.iter().filter(|(.., is_outage)| *is_outage == outages);
        folded.shown.extend(alike.take(room).map(|(_, id, _)| *id));
    }
    (folded.omitted, folded.episodes) = (kept.len() - folded.shown.len(), openings.len());
    (folded.episodes > 0).then_some(folded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::NoticeKind::{Changed, Matched, Restored};

    #[test]
    fn finished_episodes_take_one_notice_each_and_hide_nothing_that_is_open() {
        let episode = |n: i64| {
            [(1, Matched), (2, Changed), (3, Restored)]
                .map(|(step, kind)| (Id(10 * n + step), kind, Some(Id(n))))
        };
        let mut notices = Vec::from_iter((0..60).flat_map(episode));
        let others = [(Id(900), Restored, Some(Id(77))), (Id(901), Matched, None)];
        notices.extend(others);
        let folded = fold(&notices).unwrap();
        assert_eq!(folded.shown[..3], [Id(901), Id(1), Id(11)]);
        assert_eq!(
            (folded.shown.len(), folded.omitted, folded.episodes),
            (50, 12, 60)
        );
        assert_eq!(folded.counts, [(Matched, 1), (Restored, 1)].into());
        assert_eq!(fold(&others), None);
    }
}
