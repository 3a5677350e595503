//! Keeps a paused scan's reader for a moment, in case the scan goes on at once.
//!
//! A reader pins memtables, files and read-ahead. The scan itself holds only a ticket, so a client
//! that stalls pins nothing; it merely has to seek again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::scan::Leg;

/// About what a parked reader holds beyond its read-ahead: a block of each layer.
const READER_BYTES: u64 = 128 << 10;
const STAY_MAX: Duration = Duration::from_secs(1);

pub(crate) struct Parking {
    spaces: Mutex<Spaces>,
    capacity: usize,
}

#[derive(Default)]
struct Spaces {
    last_number: u64,
    /// Oldest first.
    legs: BTreeMap<u64, (Instant, Box<Leg>)>,
}

/// Frees its space when dropped.
pub(crate) struct Ticket {
    parking: Arc<Parking>,
    number: u64,
}

impl Parking {
    pub(crate) fn new(memory_bytes: u64) -> Self {
        Self { spaces: Mutex::default(), capacity: (memory_bytes / READER_BYTES) as usize }
    }

    pub(crate) fn park(self: &Arc<Self>, leg: Box<Leg>, now: Instant) -> Ticket {
        let mut spaces = self.spaces.lock();
        spaces.last_number += 1;
        let number = spaces.last_number;
        spaces.legs.insert(number, (now, leg));
        if spaces.legs.len() > self.capacity {
            spaces.legs.pop_first();
        }
        Ticket { parking: self.clone(), number }
    }

    /// Drops the readers that have waited too long, or that read a view that has been replaced.
    pub(crate) fn evict_stale(&self, now: Instant) {
        let stale: Vec<_> = {
            let is_stale = |_: &u64, (since, leg): &mut (Instant, Box<Leg>)| {
                now.duration_since(*since) > STAY_MAX || leg.is_outdated()
            };
            self.spaces.lock().legs.extract_if(.., is_stale).collect()
        };
        // Freeing a memtable takes a while, so it happens outside the lock.
        drop(stale);
    }
}

impl Ticket {
    pub(crate) fn redeem(&self) -> Option<Box<Leg>> {
        self.parking.spaces.lock().legs.remove(&self.number).map(|(_, leg)| leg)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.redeem();
    }
}
