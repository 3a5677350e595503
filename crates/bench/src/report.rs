//! What a run measured.

use std::time::Duration;

/// The outcome of a [`Plan`](crate::Plan) whose every answer was right.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// The work done: rows for a load or a scan, and steps for the rest.
    pub operations: u64,
    /// From the first request to the last answer.
    pub elapsed: Duration,
    /// The median time of a step.
    pub p50: Duration,
    /// The time within which 99% of steps ended.
    pub p99: Duration,
    /// The time within which 99.9% of steps ended.
    pub p999: Duration,
}

impl Report {
    /// Operations a second.
    pub fn throughput(&self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }
}
