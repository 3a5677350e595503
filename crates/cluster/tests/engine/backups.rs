//! Backups, in the folder and outside it, and deleted tables.

use std::time::Duration;

use ebla_cluster::Options;
use ebla_model::limits::DELETED_TABLES_MAX;
use ebla_model::{
    Backup, BackupName, BackupRequest, DeletedTable, ErrorKind, GcRule, InstanceName, Query,
    Result, RowCollector, RowMutation, SchemaChange, Service, TableName, UndeleteRequest,
};
use ebla_store::Directory;

use crate::harness::{Db, SECOND, key, options, schema};

fn instance() -> InstanceName {
    InstanceName::new("p", "i").unwrap()
}

fn name(id: &str) -> BackupName {
    BackupName::new(&instance(), "c", id).unwrap()
}

fn table(id: &str) -> TableName {
    instance().table(id).unwrap()
}

fn restore(id: &str, to: &str) -> BackupRequest {
    BackupRequest::Restore { name: name(id), table: table(to) }
}

fn export(id: &str) -> BackupRequest {
    BackupRequest::Export { name: name(id), location: String::new() }
}

fn import(id: &str, to: &str) -> BackupRequest {
    BackupRequest::Import { name: name(id), table: table(to), location: String::new() }
}

fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

impl Db {
    fn on(&self, id: &str) -> Self {
        let mut db = self.clone();
        db.table = table(id);
        db
    }

    async fn ask(&self, request: BackupRequest) -> Result<Vec<Backup>> {
        self.node.backups(&self.context, request).await
    }

    async fn back_up(&self, id: &str) {
        let (name, table) = (name(id), self.table.clone());
        self.ask(BackupRequest::Create { name, table, expire_time: None }).await.unwrap();
    }

    async fn delete(&self) {
        self.node.delete_table(&self.context, &self.table).await.unwrap();
    }

    async fn of_deleted(&self, request: UndeleteRequest) -> Result<Vec<DeletedTable>> {
        self.node.deleted_tables(&self.context, request).await
    }

    async fn settled_files(&self) -> Vec<String> {
        self.wait(3).await;
        self.files(Directory::SsTables)
    }

    fn files_outside(&self) -> Vec<String> {
        let names = self.outside().contents().keys().cloned().collect::<Vec<_>>();
        names.into_iter().filter(|name| name.starts_with("sstables/")).collect()
    }

    /// Rows in several tablets that share a file, and some that are only in the log.
    async fn filled() -> Self {
        let db = Self::new(GcRule::KeepAll).await;
        db.load("f", 0..100).await;
        db.node.split(&db.context, &db.table, key(50).into()).await.unwrap();
        db.load("g", 40..60).await;
        db
    }
}

#[tokio::test(start_paused = true)]
async fn files_stay_for_as_long_as_anything_borrows_them_and_no_longer() {
    let mut db = Db::filled().await;
    let expected = db.cells().await;
    db.back_up("first").await;
    let shared = db.settled_files().await;
    db.node.drop_rows(&db.context, &db.table, "".into()).await.unwrap();
    db.compact().await;
    db.delete().await;
    db.crash_and_check().await;

    let copy = BackupRequest::Copy { name: name("copy"), source: name("first"), expire_time: None };
    for request in [copy, BackupRequest::Delete(name("first")), restore("copy", "t")] {
        db.ask(request).await.unwrap();
    }
    db.ask(BackupRequest::Delete(name("copy"))).await.unwrap();
    db.back_up("second").await;
    assert_eq!(db.settled_files().await, shared, "something was copied, or deleted");
    db.crash_and_check().await;
    assert_eq!(db.cells().await, expected);

    db.compact().await;
    db.ask(restore("second", "u")).await.unwrap();
    db.ask(BackupRequest::Delete(name("second"))).await.unwrap();
    db.wait(3).await;
    assert_eq!(db.on("u").cells().await, expected);
    db.on("u").delete().await;
    assert!(db.settled_files().await.iter().all(|file| !shared.contains(file)));
    assert_eq!(db.cells().await, expected);
    db.delete().await;
    assert_eq!(db.settled_files().await, [""; 0]);
    assert_eq!(db.files(Directory::Manifests), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_table_has_no_rules_but_what_they_had_collected_stays_so() {
    let young = GcRule::MaxAge(Duration::from_secs(50));
    let mut db = Db::new(GcRule::Union(vec![GcRule::MaxVersions(2), young])).await;
    let write = |column, seconds| RowMutation::new("r").set_at("f", column, seconds * SECOND, "");
    for (column, seconds) in [("aged", 60), ("many", 97), ("many", 98), ("many", 99)] {
        db.apply(write(column, seconds)).await;
        db.flush().await;
    }
    db.alter([SchemaChange::SetDeletionProtection(true)]).await;
    db.wait(20).await;
    let expected = db.cells().await;
    assert_eq!(expected.len(), 2);
    db.back_up("b").await;
    db.wait(1000).await;

    db.ask(restore("b", "u")).await.unwrap();
    assert_eq!(db.on("u").cells().await, expected);
    let restored = db.node.schema(&db.context, &table("u")).await.unwrap();
    assert_eq!(restored.families, schema(GcRule::KeepAll).families);
    assert_eq!(restored.restored_from.as_ref().unwrap().name, name("b"));
    for seconds in 1..=3 {
        db.on("u").apply(write("many", seconds)).await;
    }
    let expected = db.on("u").cells().await;
    assert_eq!(expected.len(), 5);
    db.crash().await;
    db.on("u").compact().await;
    assert_eq!(db.on("u").cells().await, expected);
    db.on("u").delete().await;
}

#[tokio::test(start_paused = true)]
async fn a_backup_expires_when_it_is_told_to() {
    let db = Db::filled().await;
    db.back_up("b").await;
    db.delete().await;
    let expire = |seconds| BackupRequest::SetExpiry(name("b"), Some(db.time() + seconds * SECOND));
    assert_eq!(kind(db.ask(expire(0)).await), Some(ErrorKind::InvalidArgument));
    db.ask(expire(5)).await.unwrap();
    db.ask(expire(20)).await.unwrap();
    db.wait(10).await;
    assert_eq!(db.ask(BackupRequest::List(instance())).await.unwrap().len(), 1);
    db.wait(10).await;
    assert_eq!(kind(db.ask(restore("b", "t")).await), Some(ErrorKind::NotFound));
    assert_eq!(db.settled_files().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_at_any_point_leaves_all_or_nothing() {
    let db = Db::filled().await;
    let expected = db.cells().await;
    db.back_up("b").await;
    db.ask(export("b")).await.unwrap();
    let directories = [Directory::SsTables, Directory::Manifests, Directory::Schemas];
    db.wait(3).await;
    let before = directories.map(|directory| db.files(directory));
    for request in [restore("b", "u"), import("b", "u")] {
        for turns in (0..).step_by(3) {
            let is_done = tokio::select! {
                biased;
                outcome = db.ask(request.clone()) => outcome.map(|_| true).unwrap(),
                () = async { for _ in 0..turns { tokio::task::yield_now().await } } => false,
            };
            db.wait(3).await;
            if is_done || db.node.schema(&db.context, &table("u")).await.is_ok() {
                assert_eq!(db.on("u").cells().await, expected);
                db.on("u").delete().await;
                db.wait(3).await;
            }
            assert_eq!(directories.map(|directory| db.files(directory)), before, "{turns}");
            if is_done {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn copies_outside_share_files_and_restore_into_an_empty_database() {
    let db = Db::filled().await;
    db.back_up("old").await;
    db.ask(export("old")).await.unwrap();
    assert_eq!(kind(db.ask(export("old")).await), Some(ErrorKind::AlreadyExists));
    let old_files = db.files_outside();
    db.load("f", 0..5).await;
    db.back_up("new").await;
    db.ask(export("new")).await.unwrap();
    assert_eq!(db.files_outside().len(), old_files.len() + 1);
    let delete = |id| BackupRequest::DeleteOutside { name: name(id), location: String::new() };
    db.ask(delete("old")).await.unwrap();
    let report = db.check_outside().await;
    assert!(report.damage.is_empty() && report.litter.is_empty(), "{report:?}");
    assert_eq!((report.tables, report.backups), (0, 1));

    let mut empty = Db::with(1, options(1 << 30), schema(GcRule::KeepAll)).await;
    empty.delete().await;
    empty.outside().contents().clone_from(&db.outside().contents());
    empty.ask(import("new", "t")).await.unwrap();
    empty.ask(delete("new")).await.unwrap();
    assert_eq!(empty.files_outside(), [""; 0]);
    empty.crash_and_check().await;
    assert_eq!(empty.cells().await, db.cells().await);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_or_half_copied_backup_is_refused_and_leaves_nothing() {
    let db = Db::filled().await;
    db.back_up("b").await;
    db.ask(export("b")).await.unwrap();
    db.delete().await;
    db.ask(BackupRequest::Delete(name("b"))).await.unwrap();
    let whole = db.outside().contents().clone();
    for (file, bytes) in &whole {
        let mut flipped = bytes.to_vec();
        flipped[bytes.len() / 2] ^= 1;
        for harmed in [Some(flipped.into()), Some(bytes.slice(..bytes.len() - 1)), None] {
            db.outside().contents().clone_from(&whole);
            match harmed {
                Some(bytes) => db.outside().contents().insert(file.clone(), bytes),
                None => db.outside().contents().remove(file),
            };
            assert!(db.ask(import("b", "t")).await.is_err(), "{file}");
            assert_eq!(db.node.list_tables(&db.context, &instance()).await.unwrap(), []);
            assert_eq!(db.settled_files().await, [""; 0], "{file}");
            assert_eq!(db.files(Directory::Manifests), [""; 0], "{file}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn damage_is_neither_copied_out_nor_built_upon() {
    let db = Db::filled().await;
    let expected = db.cells().await;
    for id in ["first", "second"] {
        db.back_up(id).await;
    }
    db.ask(export("first")).await.unwrap();
    let rotten = db.files_outside().remove(0);
    db.outside().contents().get_mut(&rotten).unwrap().truncate(100);
    db.ask(export("second")).await.unwrap();
    db.ask(import("second", "u")).await.unwrap();
    assert_eq!(db.on("u").cells().await, expected);

    db.outside().contents().clear();
    db.files(Directory::SsTables).iter().for_each(|file| db.damage(file, 100));
    assert_eq!(kind(db.ask(export("first")).await), Some(ErrorKind::DataLoss));
    assert_eq!(db.ask(BackupRequest::ListOutside { location: String::new() }).await.unwrap(), []);
    assert_eq!(db.files_outside(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_backup_stops_no_start_and_keeps_its_files_until_it_is_deleted() {
    let mut db = Db::filled().await;
    db.back_up("b").await;
    db.delete().await;
    let files = db.settled_files().await;
    db.damage(&db.files(Directory::Manifests)[0], 100);
    db.restart().await;
    assert_eq!(kind(db.ask(restore("b", "t")).await), Some(ErrorKind::DataLoss));
    assert_eq!(db.settled_files().await, files);
    db.ask(BackupRequest::Delete(name("b"))).await.unwrap();
    db.restart().await;
    assert_eq!(db.files(Directory::SsTables), [""; 0]);
}

async fn with_window() -> Db {
    let options = Options { undelete_window: Duration::from_secs(60), ..options(1 << 30) };
    Db::with(0, options, schema(GcRule::KeepAll)).await
}

#[tokio::test(start_paused = true)]
async fn a_deleted_table_is_out_of_reach_until_it_is_brought_back() {
    let mut db = with_window().await;
    let undelete = UndeleteRequest::Undelete(db.table.clone());
    db.load("f", 0..10).await;
    let expected = db.cells().await;
    let mut scan = db.node.read(&db.context, &db.table, Query::all()).await.unwrap();
    db.delete().await;
    assert_eq!(kind(scan.fill(&mut RowCollector::default()).await), Some(ErrorKind::NotFound));
    db.crash_and_check().await;
    assert_eq!(kind(db.try_read(Query::all()).await), Some(ErrorKind::NotFound));
    assert_eq!(db.node.status(&db.context).await.unwrap().nodes[0].tablets, 0);

    db.node.create_table(&db.context, &db.table, schema(GcRule::KeepAll), vec![]).await.unwrap();
    assert_eq!(kind(db.of_deleted(undelete.clone()).await), Some(ErrorKind::AlreadyExists));
    db.wait(30).await;
    db.delete().await;
    db.of_deleted(undelete.clone()).await.unwrap();
    assert_eq!(db.cells().await, [""; 0], "the latest comes back first");
    db.delete().await;
    db.of_deleted(UndeleteRequest::Purge(db.table.clone())).await.unwrap();
    assert_eq!(kind(db.of_deleted(undelete.clone()).await), Some(ErrorKind::NotFound));

    db.node.create_table(&db.context, &db.table, schema(GcRule::KeepAll), vec![]).await.unwrap();
    db.load("f", 0..10).await;
    let again = db.cells().await;
    assert_ne!(again, expected);
    db.delete().await;
    db.crash().await;
    db.of_deleted(undelete.clone()).await.unwrap();
    assert_eq!(db.cells().await, again);
    db.flush().await;
    db.delete().await;
    db.wait(61).await;
    assert_eq!(kind(db.of_deleted(undelete).await), Some(ErrorKind::NotFound));
    assert_eq!(db.settled_files().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_deleted_tables_are_kept() {
    let db = with_window().await;
    for number in 0..=DELETED_TABLES_MAX {
        let db = db.on(&number.to_string());
        db.node.create_table(&db.context, &db.table, Default::default(), vec![]).await.unwrap();
        db.delete().await;
    }
    let kept = db.of_deleted(UndeleteRequest::List(instance())).await.unwrap();
    assert_eq!((kept.len(), kept[0].name.id()), (DELETED_TABLES_MAX, "1"));
    assert_eq!(db.files(Directory::Schemas).len(), DELETED_TABLES_MAX + 1);
}
