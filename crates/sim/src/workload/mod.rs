//! The clients. Several race on the rows of one table, one changes schemas, one reshapes tablets,
//! and one makes and restores backups.

mod backups;
mod client;
mod ledger;
mod rows;
mod schemas;

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{ErrorKind, TableName};
use futures_util::future::{join_all, join4};
use parking_lot::Mutex;

use crate::world::World;
pub(crate) use client::{Client, read};
use ledger::{Ledger, Progress, ROWS, WRITERS};

pub(crate) struct Workload {
    world: Arc<World>,
    table: TableName,
    ledger: Mutex<Ledger>,
    backups: Mutex<Vec<backups::Kept>>,
    /// Tables that have been restored, with how far their rows must have come.
    restored: Mutex<Vec<(TableName, [Progress; ROWS])>>,
}

pub(crate) fn table_name(id: &str) -> TableName {
    format!("projects/p/instances/i/tables/{id}").parse().expect("a valid name")
}

impl Workload {
    /// Creates the table.
    pub(crate) async fn begin(world: &Arc<World>) -> Self {
        let (table, mut client) = (table_name("rows"), Client::patient(world));
        let splits: Vec<_> = (0..ROWS).filter(|_| world.chance(0.25)).map(ledger::key).collect();
        loop {
            let (service, context) = client.next_call().await;
            match service.create_table(&context, &table, ledger::schema(), splits.clone()).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                outcome => break drop(outcome.expect("nothing has gone wrong yet")),
            }
        }
        let (ledger, backups, restored) = Default::default();
        Self { world: world.clone(), table, ledger, backups, restored }
    }

    pub(crate) async fn run(&self, end: Duration) {
        let writers = (0..WRITERS).map(|writer| self.use_rows(writer, end));
        let schemas = schemas::change_schemas(&self.world, end);
        join4(join_all(writers), schemas, self.reshape(end), self.use_backups(end)).await;
    }

    /// Does what must change no answer.
    async fn reshape(&self, end: Duration) {
        let (world, mut client) = (&self.world, Client::new(&self.world, Duration::from_secs(3)));
        let metadata: TableName =
            "projects/ebla/instances/system/tables/metadata".parse().expect("a valid name");
        while world.now() < end {
            let (service, context) = client.next_call().await;
            let outcome = match world.random(|random| random.u8(..8)) {
                0..3 => {
                    let key = ledger::key(world.random(|random| random.usize(..ROWS)));
                    service.split(&context, &self.table, key).await
                }
                3..6 => service.compact(&context, &self.table).await,
                6 => service.sample_keys(&context, &self.table).await.map(|samples| {
                    let (last, others) = samples.split_last().expect("a table has an end");
                    assert!(
                        last.key.is_empty() && others.is_sorted_by(|a, b| a.key < b.key),
                        "{samples:?}"
                    );
                }),
                _ => {
                    // The ids of the first tables begin with the versions of the catalog.
                    let key = world
                        .random(|random| format!("{:08x}{:x}", random.u8(2..7), random.u8(..16)));
                    // A folder has no such table.
                    let split = service.split(&context, &metadata, key.into()).await;
                    split.or_else(|error| {
                        if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
                    })
                }
            };
            client.fate(&outcome);
        }
    }
}
