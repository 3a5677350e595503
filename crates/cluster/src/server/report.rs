//! What a server tells of its tablets.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ebla_store::checksum;
use ebla_tablet::TabletKey;

use super::Server;
use crate::peer::{Report, TabletReport};

/// A rate is measured over at least this long.
const INTERVAL_MIN: Duration = Duration::from_secs(1);
/// How slowly a rate follows a change, so that a burst moves no tablet.
const MEMORY_SECONDS: f64 = 8.0;

#[derive(Default)]
pub(super) struct Meters {
    reports: u64,
    tablets: BTreeMap<TabletKey, Meter>,
}

#[derive(Clone, Copy)]
struct Meter {
    requests: u64,
    read_at: Instant,
    per_second: Option<f64>,
}

impl Meter {
    fn advanced(self, requests: u64, now: Instant) -> Self {
        let interval = now - self.read_at;
        if interval < INTERVAL_MIN {
            return self;
        }
        let latest = (requests - self.requests.min(requests)) as f64 / interval.as_secs_f64();
        let kept = (-interval.as_secs_f64() / MEMORY_SECONDS).exp();
        let per_second = self.per_second.map_or(latest, |rate| rate * kept + latest * (1.0 - kept));
        Self { requests, read_at: now, per_second: Some(per_second) }
    }
}

impl Server {
    /// Every tablet, with its load, and a number that is higher than that of any earlier list.
    pub(crate) fn measure(&self) -> (u64, Vec<TabletReport>) {
        let meters = &mut *self.meters.lock();
        let (earlier, now) = (std::mem::take(&mut meters.tablets), self.engine.runtime.now());
        let mut reports = Vec::new();
        for (_, tablet) in self.tablets() {
            let (key, status) = (tablet.key(), tablet.status());
            let new = Meter { requests: status.requests, read_at: now, per_second: None };
            let meter = earlier.get(&key).map_or(new, |meter| meter.advanced(status.requests, now));
            meters.tablets.insert(key, meter);
            reports.push(TabletReport {
                key,
                range: tablet.range().clone(),
                epoch: tablet.epoch(),
                bytes: status.bytes(),
                requests_per_second: meter.per_second.map(|rate| rate.round() as u64),
            });
        }
        meters.reports += 1;
        (meters.reports, reports)
    }

    /// Leaves the tablets out if their digest is `known`.
    pub(crate) fn report(&self, known: Option<u64>, is_draining: bool) -> Report {
        let (sequence, tablets) = self.measure();
        let add = |sum, tablet: &TabletReport| {
            checksum(sum, [tablet.key.id.0, tablet.epoch.0].map(u64::to_le_bytes).as_flattened())
        };
        let digest = tablets.iter().fold(0, add);
        Report {
            sequence,
            is_draining,
            digest,
            tablets: (known != Some(digest)).then_some(tablets),
            released_files: std::mem::take(&mut *self.released_files.lock()),
        }
    }
}
