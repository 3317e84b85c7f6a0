//! Bit sets of one state's hits, by their index in its list. A condition is tested on all members
//! at once.

pub(crate) trait HitSet: Clone + Default {
    /// Every index below `count`.
    fn all(count: usize) -> Self;
    fn is_empty(&self) -> bool;
    fn members(&self) -> impl Iterator<Item = usize>;
    fn only_member(&self) -> Option<usize>;
    fn contains(&self, member: usize) -> bool;
    fn insert(&mut self, member: usize);
    fn and(&self, other: &Self) -> Self;
    fn without(&self, other: &Self) -> Self;
    /// The cost of iterating over the set, in steps of the budget.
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
pub(crate) type SmallSet = u64;

impl HitSet for SmallSet {
    fn all(count: usize) -> Self {
        Self::MAX.unbounded_shr(Self::BITS - count as u32)
    }

    fn is_empty(&self) -> bool {
        *self == 0
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        bits(*self)
    }

    fn only_member(&self) -> Option<usize> {
        (*self != 0 && self & (self - 1) == 0).then(|| self.trailing_zeros() as usize)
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

/// A block of 64 indexes: its number, and the bits of its members.
type Block = (u32, SmallSet);

/// For any event. It is sparse, so that one set for each value takes linear memory in total.
#[derive(Clone)]
pub(crate) enum LargeSet {
    /// One block, as most sets are after a test. Only this variant may be empty.
    Short(Block),
    /// Non-empty blocks, ascending.
    Long(Vec<Block>),
}

impl Default for LargeSet {
    fn default() -> Self {
        Self::Short((0, 0))
    }
}

impl LargeSet {
    #[inline]
    fn blocks(&self) -> &[Block] {
        match self {
            Self::Short(block) => std::slice::from_ref(block),
            Self::Long(blocks) => blocks,
        }
    }

    #[inline]
    fn block(&self, number: u32) -> SmallSet {
        let blocks = self.blocks();
        blocks
            .binary_search_by_key(&number, |(number, _)| *number)
            .map_or(0, |at| blocks[at].1)
    }

    #[inline]
    fn add(&mut self, (number, members): Block) {
        match self {
            _ if members == 0 => {}
            Self::Short(block) if block.1 == 0 || block.0 == number => {
                *block = (number, block.1 | members)
            }
            _ => self.add_to_long((number, members)),
        }
    }

    fn add_to_long(&mut self, new: Block) {
        match self {
            Self::Short(old) => *self = Self::Long(vec![new.min(*old), new.max(*old)]),
            Self::Long(blocks) => {
                match blocks.binary_search_by_key(&new.0, |(number, _)| *number) {
                    Ok(at) => blocks[at].1 |= new.1,
                    Err(at) => blocks.insert(at, new),
                }
            }
        }
    }

    #[inline]
    fn combined(&self, other: &Self, combine: impl Fn(&SmallSet, &SmallSet) -> SmallSet) -> Self {
        let mut result = Self::default();
        for (number, members) in self.blocks() {
            result.add((*number, combine(members, &other.block(*number))));
        }
        result
    }
}

impl HitSet for LargeSet {
    #[inline]
    fn all(count: usize) -> Self {
        if count <= 64 {
            return Self::Short((0, SmallSet::all(count)));
        }
        let block = |number: usize| (number as u32, SmallSet::all((count - number * 64).min(64)));
        Self::Long((0..count.div_ceil(64)).map(block).collect())
    }

    #[inline]
    fn is_empty(&self) -> bool {
        matches!(self, Self::Short((_, 0)))
    }

    #[inline]
    fn members(&self) -> impl Iterator<Item = usize> {
        self.blocks()
            .iter()
            .flat_map(|(number, members)| bits(*members).map(|bit| *number as usize * 64 + bit))
    }

    #[inline]
    fn only_member(&self) -> Option<usize> {
        match self {
            Self::Short((number, members)) => Some(*number as usize * 64 + members.only_member()?),
            Self::Long(_) => None,
        }
    }

    #[inline]
    fn contains(&self, member: usize) -> bool {
        self.block((member / 64) as u32).contains(member % 64)
    }

    #[inline]
    fn insert(&mut self, member: usize) {
        self.add(((member / 64) as u32, SmallSet::single(member % 64)));
    }

    #[inline]
    fn and(&self, other: &Self) -> Self {
        match self.blocks().len() <= other.blocks().len() {
            true => self.combined(other, SmallSet::and),
            false => other.combined(self, SmallSet::and),
        }
    }

    fn without(&self, other: &Self) -> Self {
        self.combined(other, SmallSet::without)
    }

    fn cost(&self) -> u64 {
        self.blocks().len() as u64 * 16
    }
}

/// The positions of the bits that are set, ascending.
pub(crate) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}
