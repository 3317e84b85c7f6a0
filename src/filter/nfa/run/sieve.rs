//! A list that takes an item on a condition, without branching on it.

pub(super) struct Sieve<T> {
    /// Only the first `len` have passed.
    items: Vec<T>,
    len: usize,
}

impl<T> Default for Sieve<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            len: 0,
        }
    }
}

impl<T> Sieve<T> {
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn push_if(&mut self, passes: bool, item: T) {
        match self.items.get_mut(self.len) {
            Some(slot) => *slot = item,
            None => self.grow(item),
        }
        self.len += usize::from(passes);
    }

    #[cold]
    fn grow(&mut self, item: T) {
        self.items.push(item);
    }

    #[inline(always)]
    pub fn passed(&self) -> &[T] {
        &self.items[..self.len]
    }
}
