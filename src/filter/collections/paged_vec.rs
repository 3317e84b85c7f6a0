//! A vector that grows without moving its items, so that no single push is slow.

use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

/// Pages of up to 64 KB, which an allocator packs without gaps.
const PAGE: usize = 1024;

pub(crate) struct PagedVec<T> {
    /// All but the last are full.
    pages: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for PagedVec<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            len: 0,
        }
    }
}

impl<T> PagedVec<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, value: T) {
        if self.len.is_multiple_of(PAGE) {
            // The first page grows gradually, because most vectors stay short.
            self.pages.push(Vec::with_capacity(self.len.min(PAGE)));
        }
        self.pages[self.len / PAGE].push(value);
        self.len += 1;
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.pages.get(index / PAGE)?.get(index % PAGE)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flatten()
    }

    #[inline]
    pub fn prefetch(&self, index: usize) {
        prefetch_index(&self.pages[index / PAGE], index % PAGE);
    }
}

impl<T> Index<usize> for PagedVec<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE][index % PAGE]
    }
}

impl<T> IndexMut<usize> for PagedVec<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages[index / PAGE][index % PAGE]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_its_order_across_pages() {
        let (mut pages, count) = (PagedVec::default(), 2 * PAGE + 1);
        (0..count).for_each(|value| pages.push(value));
        assert!(pages.iter().copied().eq(0..count));
        assert_eq!((pages[PAGE], pages.get(count)), (PAGE, None));
    }
}
