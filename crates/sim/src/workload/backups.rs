//! One client that backs up the table that the others race on, and restores it.
//!
//! A restored row must be whole, on its row's one history, and no older than what was known when
//! the backup was asked for. A change of unknown fate may take effect at any later time, so no name
//! is used twice.

use std::time::Duration;

use ebla_model::{
    BackupName, BackupRequest, ErrorKind, Query, Result, Row, TableName, UndeleteRequest,
};

use super::client::{Client, Fate};
use super::ledger::{Progress, ROWS, key};
use super::{Workload, table_name};

const LOCATION: &str = "archive";

/// A backup that is known to exist.
#[derive(Clone)]
pub(super) struct Kept {
    name: BackupName,
    is_outside: bool,
    /// How far the rows had come before it.
    before: [Progress; ROWS],
}

impl Workload {
    fn new_id(&self) -> String {
        format!("b{}", self.ledger.lock().new_number())
    }

    fn new_backup(&self) -> BackupName {
        let name = format!("projects/p/instances/i/clusters/c/backups/{}", self.new_id());
        name.parse().expect("a valid name")
    }

    pub(super) async fn use_backups(&self, end: Duration) {
        let world = &self.world;
        // Restored tables double the cost of a run.
        if world.chance(0.5) {
            return;
        }
        // One whose calls have no deadline gets further, but may wait until the faults end.
        let mut client = match world.chance(0.5) {
            true => Client::new(world, Duration::from_secs(2)),
            false => Client::patient(world),
        };
        while world.now() < end {
            world.sleep(world.some_time(Duration::from_secs(6))).await;
            let count = self.backups.lock().len();
            let index = world.random(|random| random.usize(..count.max(1)));
            let chosen = self.backups.lock().get(index).cloned();
            match (world.random(|random| random.u8(..8)), chosen) {
                (0 | 1, _) | (_, None) => {
                    let before = self.ledger.lock().known;
                    self.back_up(&mut client, &self.table, before).await;
                }
                (2 | 3, Some(kept)) if !kept.is_outside => self.copy(&mut client, kept).await,
                (4, Some(Kept { name, is_outside, .. })) => {
                    self.backups.lock().remove(index);
                    let delete = match is_outside {
                        true => BackupRequest::DeleteOutside { name, location: LOCATION.into() },
                        false => BackupRequest::Delete(name),
                    };
                    ask(&mut client, delete).await;
                }
                (_, Some(kept)) => {
                    if let Some(table) = self.restore(&mut client, &kept).await {
                        self.use_restored(&mut client, table, kept.before).await;
                    }
                }
            }
        }
    }

    async fn back_up(&self, client: &mut Client, table: &TableName, before: [Progress; ROWS]) {
        let name = self.new_backup();
        let create =
            BackupRequest::Create { name: name.clone(), table: table.clone(), expire_time: None };
        if ask(client, create).await {
            self.backups.lock().push(Kept { name, is_outside: false, before });
        }
    }

    async fn copy(&self, client: &mut Client, kept: Kept) {
        let (name, source) = (self.new_backup(), kept.name.clone());
        let copy = BackupRequest::Copy { name: name.clone(), source, expire_time: None };
        if !ask(client, copy).await {
            return;
        }
        let copy = Kept { name: name.clone(), ..kept };
        self.backups.lock().push(copy.clone());
        if ask(client, BackupRequest::Export { name, location: LOCATION.into() }).await {
            self.backups.lock().push(Kept { is_outside: true, ..copy });
        }
    }

    /// Returns the new table, if it has been made and all of it has been read.
    async fn restore(&self, client: &mut Client, kept: &Kept) -> Option<TableName> {
        let (name, new) = (kept.name.clone(), table_name(&self.new_id()));
        let restore = match (kept.is_outside, new.clone()) {
            (true, table) => BackupRequest::Import { name, table, location: LOCATION.into() },
            (false, table) => BackupRequest::Restore { name, table },
        };
        (ask(client, restore).await && self.holds(client, &new, &kept.before).await).then_some(new)
    }

    /// Panics at a wrong row, and says whether all were read.
    async fn holds(&self, client: &mut Client, table: &TableName, before: &[Progress]) -> bool {
        let (service, context) = client.next_call().await;
        let (found, outcome) = super::read(&*service, &context, table, Query::all()).await;
        if client.fate(&outcome) != Fate::Applied {
            return false;
        }
        let mut found = found.into_iter().peekable();
        for (row, &before) in before.iter().enumerate() {
            let cells = found.next_if(|found| found.key() == key(row));
            self.ledger.lock().see_row(row, &cells.unwrap_or_else(|| Row::new(&key(row))), before);
        }
        assert!(found.next().is_none(), "a restored table has rows out of order, or unwritten");
        true
    }

    /// Has a restored table let go of what it has borrowed, in one way or another.
    async fn use_restored(&self, client: &mut Client, table: TableName, before: [Progress; ROWS]) {
        if self.world.chance(0.3) {
            self.back_up(client, &table, before).await;
        }
        let (service, context) = client.next_call().await;
        match self.world.random(|random| random.u8(..3)) {
            0 => {
                client.fate(&service.compact(&context, &table).await);
                self.holds(client, &table, &before).await;
            }
            1 => _ = client.fate(&service.delete_table(&context, &table).await),
            _ => self.restored.lock().push((table, before)),
        }
    }

    /// May empty, compact and delete the table, so that only backups need its files. Says whether.
    pub(crate) async fn maybe_destroy(&self) -> bool {
        if self.backups.lock().is_empty() || self.world.chance(0.25) {
            return false;
        }
        let (mut client, table) = (Client::patient(&self.world), &self.table);
        for step in 0..4 {
            loop {
                self.world.boot_if_all_have_stopped();
                let (service, context) = client.next_call().await;
                let purge = UndeleteRequest::Purge(table.clone());
                let outcome = match step {
                    0 => service.drop_rows(&context, table, "".into()).await,
                    1 => service.compact(&context, table).await,
                    2 => service.delete_table(&context, table).await,
                    _ => service.deleted_tables(&context, purge).await.map(drop),
                };
                if is_absent(&outcome) || client.fate(&outcome) == Fate::Applied {
                    break;
                }
            }
        }
        self.world.sleep(self.world.some_time(Duration::from_secs(8))).await;
        true
    }

    /// Reads one of the backups and each table that was restored, trying again until `end`.
    pub(crate) async fn verify_backups(&self, end: Duration) {
        let (world, mut client) = (&self.world, Client::patient(&self.world));
        let check_time = || {
            assert!(world.now() < end, "a backup does not come back");
            world.boot_if_all_have_stopped();
        };
        // The files of the others are looked for in the store, which costs far less.
        let backups = self.backups.lock().clone();
        if let Some(kept) = world.random(|random| random.choice(&backups)) {
            while self.restore(&mut client, kept).await.is_none() {
                check_time();
            }
        }
        let restored = self.restored.lock().clone();
        for (table, before) in restored {
            while !self.holds(&mut client, &table, &before).await {
                check_time();
            }
        }
    }
}

fn is_absent(outcome: &Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Says whether it is known to have been done.
async fn ask(client: &mut Client, request: BackupRequest) -> bool {
    let (service, context) = client.next_call().await;
    tracing::debug!("{request:?}");
    client.fate(&service.backups(&context, request).await) == Fate::Applied
}
