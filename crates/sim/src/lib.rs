//! Runs the real engine, tablet server, master and client in one thread, from one seed.
//!
//! Time is simulated, and the seed decides everything: the kind of deployment, which task runs
//! next, what the clients do and what goes wrong. `world` stands in for the machines, the network,
//! the store and etcd; `faults` breaks them; `workload` holds every answer to a model. When the
//! faults stop, the database must serve again, hold all that it acknowledged, and clean up.

#![warn(clippy::disallowed_methods)]

mod ending;
mod faults;
#[cfg(test)]
mod scenarios;
mod workload;
mod world;

use std::time::Duration;

use futures_util::future::join;

use crate::workload::Workload;
use crate::world::{Scheduler, World};

/// Runs the history of `seed`, and returns a hash of every step that it took.
///
/// # Panics
///
/// If a promise is broken.
pub fn run(seed: u64) -> u64 {
    let scheduler = Scheduler::new(seed);
    let world = World::new(&scheduler);
    let _teardown = world.teardown();
    scheduler.run(async {
        world.boot_all();
        let workload = Workload::begin(&world).await;
        let end = world.now() + Duration::from_secs(world.random(|it| it.u64(2..12)));
        let trouble = async {
            faults::inject(&world, end).await;
            faults::heal(&world);
        };
        join(trouble, workload.run(end)).await;
        ending::check(&world, &workload).await;
    })
}
