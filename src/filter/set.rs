//! Sets of one state's hits, by their index among them. Conditions are tried on all members at once.

use smallvec::SmallVec;

pub(super) trait Set: Clone + Default {
    /// Every index below `count`.
    fn all(count: usize) -> Self;
    fn is_empty(&self) -> bool;
    fn members(&self) -> impl Iterator<Item = usize>;
    fn contains(&self, member: usize) -> bool;
    fn insert(&mut self, member: usize);
    fn and(&self, other: &Self) -> Self;
    fn without(&self, other: &Self) -> Self;
    /// The steps of a budget that going through the set takes.
    fn cost(&self) -> u64;

    fn single(member: usize) -> Self {
        let mut set = Self::default();
        set.insert(member);
        set
    }

    #[inline]
    fn filtered(&self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let mut kept = Self::default();
        self.members()
            .filter(|member| keep(*member))
            .for_each(|member| kept.insert(member));
        kept
    }
}

/// For the usual event, in which no state has more than 64 hits.
pub(super) type Narrow = u64;

impl Set for Narrow {
    fn all(count: usize) -> Self {
        Self::MAX.unbounded_shr(Self::BITS - count as u32)
    }

    fn is_empty(&self) -> bool {
        *self == 0
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        bits(*self)
    }

    fn contains(&self, member: usize) -> bool {
        self >> member & 1 == 1
    }

    fn insert(&mut self, member: usize) {
        *self |= 1 << member;
    }

    fn and(&self, other: &Self) -> Self {
        self & other
    }

    fn without(&self, other: &Self) -> Self {
        self & !other
    }

    fn cost(&self) -> u64 {
        0
    }
}

/// For any event. Its size follows its members, so that a set for each value stays linear in all.
#[derive(Clone, Default)]
pub(super) struct Wide {
    /// For each run of 64 indexes that has members, its number and their bits. Ascending.
    runs: SmallVec<[(u32, Narrow); 2]>,
}

impl Wide {
    fn search(&self, run: u32) -> Result<usize, usize> {
        self.runs.binary_search_by_key(&run, |(run, _)| *run)
    }

    fn run(&self, run: u32) -> Narrow {
        self.search(run).map_or(0, |at| self.runs[at].1)
    }

    fn combined(&self, other: &Self, combine: fn(&Narrow, &Narrow) -> Narrow) -> Self {
        let runs = self
            .runs
            .iter()
            .map(|(run, members)| (*run, combine(members, &other.run(*run))));
        Self {
            runs: runs.filter(|(_, members)| *members != 0).collect(),
        }
    }
}

impl Set for Wide {
    fn all(count: usize) -> Self {
        let runs = (0..count.div_ceil(64))
            .map(|run| (run as u32, Narrow::all((count - run * 64).min(64))));
        Self {
            runs: runs.collect(),
        }
    }

    fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        self.runs
            .iter()
            .flat_map(|(run, members)| bits(*members).map(|bit| *run as usize * 64 + bit))
    }

    fn contains(&self, member: usize) -> bool {
        self.run((member / 64) as u32).contains(member % 64)
    }

    fn insert(&mut self, member: usize) {
        let run = (member / 64) as u32;
        match self.search(run) {
            Ok(at) => self.runs[at].1.insert(member % 64),
            Err(at) => self.runs.insert(at, (run, Narrow::single(member % 64))),
        }
    }

    fn and(&self, other: &Self) -> Self {
        match self.runs.len() <= other.runs.len() {
            true => self.combined(other, Narrow::and),
            false => other.combined(self, Narrow::and),
        }
    }

    fn without(&self, other: &Self) -> Self {
        self.combined(other, Narrow::without)
    }

    fn cost(&self) -> u64 {
        self.runs.len() as u64 * 16
    }
}

/// The positions of the bits that are set, ascending.
pub(super) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}
