//! Undoing mistakes: backups, in the database and outside it, and deleted tables.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ebla_model::{
    Backup, BackupName, BackupRequest, DeletedTable, Result, Timestamp, UndeleteRequest,
};

use crate::deadline::within;
use crate::{Client, Table};

/// The backups of one instance, from [`Client::backups`].
///
/// A backup is named by its id, or by its full name if that has another cluster or instance. A
/// `location` is an absolute path on the server's file system, or a bucket's URL, which the server
/// reaches with its own credentials.
///
/// ```
/// # use ebla::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let client = Client::open(&folder).await?;
/// # let schema = Schema::default().with_family("f", Family::default());
/// let table = client.create_table("orders", schema).await?;
/// table.apply(RowMutation::new("1").set("f", "state", "paid")).await?;
/// client.backups().create("monday", "orders", None).await?;
///
/// table.drop_all_rows().await?;
/// let restored = client.backups().restore("monday", "orders-monday").await?;
/// assert!(restored.get("1").await?.is_some());
/// # Ok(client.close().await?) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Backups<'a>(&'a Client);

fn from_now(lifetime: Option<Duration>) -> Option<Timestamp> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    lifetime.map(|it| now.saturating_add(it).as_micros().try_into().unwrap_or(Timestamp::MAX))
}

impl Backups<'_> {
    /// Backs `table` up as `id`, which is deleted after `lifetime`. It shares the table's files.
    pub async fn create(self, id: &str, table: &str, lifetime: Option<Duration>) -> Result<Backup> {
        let (name, table) = (self.name(id)?, self.0.instance.table(table)?);
        self.one(BackupRequest::Create { name, table, expire_time: from_now(lifetime) }).await
    }

    /// Makes the backup `id` with all that `source` holds.
    pub async fn copy(self, source: &str, id: &str, lifetime: Option<Duration>) -> Result<Backup> {
        let (name, source) = (self.name(id)?, self.name(source)?);
        self.one(BackupRequest::Copy { name, source, expire_time: from_now(lifetime) }).await
    }

    /// Describes a backup.
    pub async fn get(self, id: &str) -> Result<Backup> {
        self.one(BackupRequest::Get(self.name(id)?)).await
    }

    /// All of them, in order of name.
    pub async fn list(self) -> Result<Vec<Backup>> {
        self.ask(BackupRequest::List(self.0.instance.clone())).await
    }

    /// Has a backup deleted `lifetime` from now, or never.
    pub async fn expire(self, id: &str, lifetime: Option<Duration>) -> Result<Backup> {
        self.one(BackupRequest::SetExpiry(self.name(id)?, from_now(lifetime))).await
    }

    /// Deletes a backup. Tables that were restored from it lose nothing.
    pub async fn delete(self, id: &str) -> Result<()> {
        self.one(BackupRequest::Delete(self.name(id)?)).await.map(drop)
    }

    /// Creates `table` from a backup. It has no GC rules and no deletion protection.
    pub async fn restore(self, id: &str, table: &str) -> Result<Table> {
        let (name, table) = (self.name(id)?, self.0.table(table)?);
        self.one(BackupRequest::Restore { name, table: table.name().clone() }).await.map(|_| table)
    }

    /// Copies a backup to `location`, but for the files that are there already, and checks it there.
    pub async fn export(self, id: &str, location: &str) -> Result<Backup> {
        self.one(BackupRequest::Export { name: self.name(id)?, location: location.into() }).await
    }

    /// Like [`Self::restore`], from a backup at `location`.
    pub async fn restore_from(self, location: &str, id: &str, table: &str) -> Result<Table> {
        let (name, new, location) = (self.name(id)?, self.0.table(table)?, location.into());
        let import = BackupRequest::Import { name, table: new.name().clone(), location };
        self.one(import).await.map(|_| new)
    }

    /// The backups at `location`, of any instance, in order of name.
    pub async fn list_at(self, location: &str) -> Result<Vec<Backup>> {
        self.ask(BackupRequest::ListOutside { location: location.into() }).await
    }

    /// Deletes a backup at `location`, and the files there that no other uses.
    pub async fn delete_at(self, location: &str, id: &str) -> Result<()> {
        let (name, location) = (self.name(id)?, location.into());
        self.one(BackupRequest::DeleteOutside { name, location }).await.map(drop)
    }

    /// The full name that `id` stands for.
    pub fn name(self, id: &str) -> Result<BackupName> {
        if id.starts_with("projects/") {
            return id.parse();
        }
        BackupName::new(&self.0.instance, BackupName::DEFAULT_CLUSTER, id)
    }

    async fn ask(self, request: BackupRequest) -> Result<Vec<Backup>> {
        let context = &self.0.context();
        within(context, self.0.service.backups(context, request)).await
    }

    async fn one(self, request: BackupRequest) -> Result<Backup> {
        Backup::only(self.ask(request).await?)
    }
}

impl Client {
    /// The instance's backups.
    pub fn backups(&self) -> Backups<'_> {
        Backups(self)
    }

    /// The instance's deleted tables that can still be brought back, oldest first.
    pub async fn deleted_tables(&self) -> Result<Vec<DeletedTable>> {
        self.ask_of_deleted(UndeleteRequest::List(self.instance.clone())).await
    }

    /// Brings back the table that was last deleted as `id`, just as it was.
    pub async fn undelete(&self, id: &str) -> Result<Table> {
        let table = self.table(id)?;
        self.ask_of_deleted(UndeleteRequest::Undelete(table.name().clone())).await.map(|_| table)
    }

    /// Removes for good all deleted tables that were called `id`, and so frees their space.
    pub async fn purge(&self, id: &str) -> Result<()> {
        self.ask_of_deleted(UndeleteRequest::Purge(self.instance.table(id)?)).await.map(drop)
    }

    async fn ask_of_deleted(&self, request: UndeleteRequest) -> Result<Vec<DeletedTable>> {
        let context = &self.context();
        within(context, self.service.deleted_tables(context, request)).await
    }
}
