//! Which page lies in which slot of the cache's file, and which goes next.
//!
//! Invariant: only cold pages are evicted. A random read makes a page hot, and nothing but another
//! page's turning hot cools it, so no scan, compaction or upload displaces what point reads use.

use std::collections::{BTreeMap, BTreeSet};

use ebla_store::{Access, checksum};

/// A piece of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PageId {
    /// A hash of the object's name.
    pub(super) object: u64,
    pub(super) number: u64,
}

/// Where a page's bytes are, until its slot is given to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) slot: u32,
    /// Less than a whole page only at an object's end.
    pub(super) bytes: u32,
    /// Differs for each use of a slot.
    pub(super) stamp: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Heat {
    Cold,
    /// Hot, but not read since the cooling hand last passed.
    Cooling,
    Hot,
}

struct Slot {
    page: PageId,
    place: Place,
    heat: Heat,
    is_written: bool,
}

#[derive(Default)]
pub(super) struct Index {
    slots_max: usize,
    slots: Vec<Slot>,
    pages: BTreeMap<PageId, u32>,
    /// Taken lowest first, so that pages which are written together lie together.
    free: BTreeSet<u32>,
    /// The slots that are not cold: at most three quarters.
    hot: usize,
    evicting_hand: usize,
    cooling_hand: usize,
    last_stamp: u64,
    /// Hashes of pages that were missed lately, each at a place that it decides.
    missed: Vec<u32>,
}

impl Index {
    pub(super) fn new(slots_max: usize) -> Self {
        Self { slots_max, missed: vec![0; slots_max / 4 + 1], ..Self::default() }
    }

    pub(super) fn find(&mut self, page: PageId, access: Access) -> Option<Place> {
        let slot = *self.pages.get(&page)? as usize;
        self.touch(slot, access);
        let slot = &self.slots[slot];
        slot.is_written.then_some(slot.place)
    }

    /// Whether a page that was missed is worth fetching whole. Once that takes an eviction, only a
    /// second miss says so. Else reads all over a large table would each move a page for nothing.
    pub(super) fn admits(&mut self, page: PageId) -> bool {
        let hash = checksum(page.object, &page.number.to_le_bytes());
        let (place, mark) = (hash as usize % self.missed.len(), (hash >> 32) as u32);
        !self.is_full() || std::mem::replace(&mut self.missed[place], mark) == mark
    }

    /// Gives a page a place, unless it has one. It is found only after [`Self::mark_written`].
    pub(super) fn claim(&mut self, page: PageId, bytes: u32, access: Access) -> Option<Place> {
        if self.pages.contains_key(&page) {
            return None;
        }
        if self.is_full() {
            self.evict();
        }
        self.last_stamp += 1;
        let slot = self.free.pop_first().unwrap_or(self.slots.len() as u32);
        let place = Place { slot, bytes, stamp: self.last_stamp };
        let claimed = Slot { page, place, heat: Heat::Cold, is_written: false };
        match self.slots.get_mut(slot as usize) {
            Some(used) => *used = claimed,
            None => self.slots.push(claimed),
        }
        self.pages.insert(page, slot);
        self.touch(slot as usize, access);
        Some(place)
    }

    pub(super) fn mark_written(&mut self, place: Place) {
        let slot = &mut self.slots[place.slot as usize];
        slot.is_written |= slot.place == place;
    }

    /// Drops a page that could not be written or read back, unless it has gone already.
    pub(super) fn discard(&mut self, place: Place) {
        let slot = &self.slots[place.slot as usize];
        if slot.place == place && self.pages.get(&slot.page) == Some(&place.slot) {
            self.release(place.slot as usize);
        }
    }

    pub(super) fn forget(&mut self, object: u64) {
        let pages = PageId { object, number: 0 }..=PageId { object, number: u64::MAX };
        while let Some((_, &slot)) = self.pages.range(pages.clone()).next() {
            self.release(slot as usize);
        }
    }

    fn is_full(&self) -> bool {
        self.free.is_empty() && self.slots.len() == self.slots_max
    }

    fn release(&mut self, slot: usize) {
        self.set_heat(slot, Heat::Cold);
        self.pages.remove(&self.slots[slot].page);
        self.free.insert(slot as u32);
    }

    fn evict(&mut self) {
        loop {
            let slot = advance(&mut self.evicting_hand, self.slots.len());
            if self.slots[slot].heat == Heat::Cold {
                return self.release(slot);
            }
        }
    }

    fn touch(&mut self, slot: usize, access: Access) {
        if access == Access::Random {
            self.set_heat(slot, Heat::Hot);
        }
        while self.hot > self.slots_max * 3 / 4 {
            let slot = advance(&mut self.cooling_hand, self.slots.len());
            let is_hot = self.slots[slot].heat == Heat::Hot;
            self.set_heat(slot, if is_hot { Heat::Cooling } else { Heat::Cold });
        }
    }

    fn set_heat(&mut self, slot: usize, heat: Heat) {
        let before = std::mem::replace(&mut self.slots[slot].heat, heat);
        self.hot = self.hot + usize::from(heat != Heat::Cold) - usize::from(before != Heat::Cold);
    }
}

/// Returns the slot that a hand points at, and moves it on.
fn advance(hand: &mut usize, slots: usize) -> usize {
    std::mem::replace(hand, (*hand + 1) % slots)
}
