//! Takes the changed values from the messages of `pgoutput`, in version 1 of its protocol.
//!
//! PostgreSQL's manual has the layout, under "Logical Replication Message Formats".

use std::collections::{BTreeMap, HashMap, HashSet};

/// With more changed values than this, a full poll is cheaper than reading them.
const MAX_VALUES: usize = 50_000;

/// By a table's OID, its column with the followed value. `None` for a table that has no such column.
pub(super) type WatchedTables = BTreeMap<u32, Option<String>>;

/// The values of `follow.column` whose rows may have changed.
#[derive(Debug, Default, PartialEq)]
pub(super) struct ChangedValues {
    /// `None` is NULL.
    pub known: HashSet<Option<String>>,
    /// Rows with any other value may have changed too.
    pub has_unknown: bool,
    is_full: bool,
}

impl ChangedValues {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty() && !self.has_unknown
    }

    pub fn merge(&mut self, other: Self) {
        self.has_unknown |= other.has_unknown;
        other.known.into_iter().for_each(|value| self.add(value));
    }

    fn add(&mut self, value: Option<String>) {
        if self.known.len() == MAX_VALUES {
            (self.known, self.has_unknown, self.is_full) = (HashSet::new(), true, true);
        }
        if !self.is_full {
            self.known.insert(value);
        }
    }

    fn add_field(&mut self, field: Field) {
        match field {
            Field::Null => self.add(None),
            Field::Text(text) => self.add(Some(String::from_utf8_lossy(text).into_owned())),
            Field::Unchanged => self.has_unknown = true,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Field<'a> {
    Null,
    /// A long value that an update has left alone, and that is not sent.
    Unchanged,
    Text(&'a [u8]),
}

/// Where a table's rows have the followed value.
#[derive(Clone, Copy)]
struct FollowedColumn {
    index: usize,
    /// Whether the column is in the replica identity, without which old values are not logged.
    is_identity: bool,
}

pub(super) struct Decoder {
    watched: WatchedTables,
    /// The watched tables that the server has described.
    columns: HashMap<u32, Option<FollowedColumn>>,
}

impl Decoder {
    pub fn new(watched: WatchedTables) -> Self {
        Self {
            watched,
            columns: HashMap::new(),
        }
    }

    /// Adds what a message has changed. One that can't be read may have changed anything.
    pub fn decode(&mut self, message: &[u8], changed: &mut ChangedValues) {
        changed.has_unknown |= self.try_decode(Input(message), changed).is_none();
    }

    fn try_decode(&mut self, mut input: Input, changed: &mut ChangedValues) -> Option<()> {
        match input.u8()? {
            b'R' => self.describe(input),
            b'T' => {
                let (count, _options) = (input.u32()?, input.u8()?);
                for _ in 0..count {
                    changed.has_unknown |= self.watched.contains_key(&input.u32()?);
                }
                Some(())
            }
            kind @ (b'I' | b'U' | b'D') => {
                let table = input.u32()?;
                if changed.is_full || !self.watched.contains_key(&table) {
                    return Some(());
                }
                Self::row_change(kind, (*self.columns.get(&table)?)?, input, changed)
            }
            _ => Some(()),
        }
    }

    fn describe(&mut self, mut input: Input) -> Option<()> {
        let table = input.u32()?;
        let Some(wanted) = self.watched.get(&table) else {
            return Some(());
        };
        let found = self.columns.entry(table).insert_entry(None).into_mut();
        let (_schema, _name, _identity) = (input.string()?, input.string()?, input.u8()?);
        for index in 0..input.u16()?.into() {
            let (flags, name, _type) = (input.u8()?, input.string()?, input.take(8)?);
            if wanted.as_deref().map(str::as_bytes) == Some(name) {
                let is_identity = flags & 1 == 1;
                *found = Some(FollowedColumn { index, is_identity });
            }
        }
        Some(())
    }

    fn row_change(
        kind: u8,
        column: FollowedColumn,
        mut input: Input,
        changed: &mut ChangedValues,
    ) -> Option<()> {
        changed.has_unknown |= kind != b'I' && !column.is_identity;
        // An update has the old row only if its identity has changed, or is long.
        let mut has_old = false;
        while let Some(row_kind) = input.u8() {
            let field = input.field_of_row(column.index)?;
            match row_kind {
                b'K' | b'O' if !column.is_identity => {}
                b'K' | b'O' => {
                    changed.add_field(field);
                    has_old = true;
                }
                b'N' if has_old && field == Field::Unchanged => {}
                b'N' => changed.add_field(field),
                _ => return None,
            }
        }
        Some(())
    }
}

/// The rest of a message. Each method gives `None` if it ends too soon.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn u16(&mut self) -> Option<u16> {
        self.take(2)?.try_into().ok().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take(4)?.try_into().ok().map(u32::from_be_bytes)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        self.take(memchr::memchr(0, self.0)? + 1)?
            .strip_suffix(&[0])
    }

    /// Reads a whole row, and returns one of its fields.
    fn field_of_row(&mut self, wanted: usize) -> Option<Field<'a>> {
        let mut found = None;
        for index in 0..usize::from(self.u16()?) {
            let field = match self.u8()? {
                b'n' => Field::Null,
                b'u' => Field::Unchanged,
                b't' => {
                    let length = self.u32()?;
                    Field::Text(self.take(length as usize)?)
                }
                _ => return None,
            };
            found = found.or((index == wanted).then_some(field));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Table 1, with the columns `id` and `name`.
    fn relation(name_is_identity: bool) -> Vec<u8> {
        let head = b"R\0\0\0\x01public\0machine\0d\0\x02\x01id\0\0\0\0\x17\xff\xff\xff\xff";
        let name = b"name\0\0\0\0\x19\xff\xff\xff\xff";
        [head, &[u8::from(name_is_identity)][..], name].concat()
    }

    const CHANGES: [&[u8]; 8] = [
        b"I\0\0\0\x01N\0\x02nt\0\0\0\x01a",
        b"U\0\0\0\x01N\0\x02nt\0\0\0\x01a",
        b"U\0\0\0\x01K\0\x02nt\0\0\0\x01aN\0\x02nn",
        b"U\0\0\0\x01O\0\x02nt\0\0\0\x01aN\0\x02nu",
        b"U\0\0\0\x01N\0\x02nu",
        b"D\0\0\0\x01K\0\x02nt\0\0\0\x01a",
        b"T\0\0\0\x02\0\0\0\0\x02\0\0\0\x01",
        b"I\0\0\0\x02N\0\x01n",
    ];

    fn decoder() -> Decoder {
        Decoder::new([(1, Some("name".to_owned()))].into())
    }

    /// The values of each change in order, with `-` for NULL and `?` for unknown ones.
    fn values(name_is_identity: bool) -> [String; 8] {
        CHANGES.map(|message| {
            let (mut decoder, mut changed) = (decoder(), ChangedValues::default());
            decoder.decode(&relation(name_is_identity), &mut changed);
            decoder.decode(message, &mut changed);
            let known = changed.known.iter();
            let mut all = Vec::from_iter(known.map(|value| value.as_deref().unwrap_or("-")));
            all.extend(changed.has_unknown.then_some("?"));
            all.sort();
            all.concat()
        })
    }

    #[test]
    fn a_change_gives_its_old_and_its_new_value() {
        assert_eq!(values(true), ["a", "a", "-a", "a", "?", "a", "?", ""]);
    }

    #[test]
    fn an_old_value_outside_the_replica_identity_is_unknown() {
        assert_eq!(values(false), ["a", "?a", "-?", "?", "?", "?", "?", ""]);
    }

    #[test]
    fn too_many_values_become_unknown_ones() {
        let mut changed = ChangedValues::default();
        (0..2 * MAX_VALUES).for_each(|number| changed.add(Some(number.to_string())));
        assert!(changed.has_unknown && changed.known.is_empty());
    }

    #[test]
    fn no_damaged_message_causes_a_panic() {
        let (mut random, mut unknown) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let (mut decoder, mut changed) = (decoder(), ChangedValues::default());
            for mut message in [relation(true), CHANGES[random.usize(..8)].to_vec()] {
                let at = random.usize(..message.len());
                match random.u8(..4) {
                    0 => message.truncate(at),
                    1 => message[at] = random.u8(..),
                    2 => message.insert(at, random.u8(..)),
                    _ => {}
                }
                decoder.decode(&message, &mut changed);
            }
            unknown += usize::from(changed.has_unknown);
        }
        assert!((5000..20_000).contains(&unknown), "{unknown}");
    }
}
