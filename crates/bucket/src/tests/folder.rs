//! A shared folder.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use ebla_model::{ErrorKind, Result};
use ebla_store::{Access, Disk, LocalDisk, Objects};
use futures_util::future::join_all;

use super::{FILE, check_promises, names};
use crate::Config;

async fn open(path: &Path) -> Result<Arc<dyn Objects>> {
    crate::open(Config { location: path.display().to_string(), ..Config::default() }).await
}

#[tokio::test]
async fn a_new_folder_is_private_and_keeps_the_promises() {
    let parent = tempfile::tempdir().unwrap();
    let path = parent.path().join("new/data");
    check_promises(&*open(&path).await.unwrap()).await;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn of_many_who_create_one_name_exactly_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let nodes = [open(folder.path()).await.unwrap(), open(folder.path()).await.unwrap()];
    let attempts = (0..16).map(|racer| nodes[racer % 2].create("log/1", vec![racer as u8].into()));
    let outcomes = join_all(attempts).await;
    let winner = nodes[0].read("log/1").await.unwrap().unwrap()[0];
    for (racer, outcome) in outcomes.into_iter().enumerate() {
        let expected = if racer as u8 == winner { Ok(()) } else { Err(ErrorKind::AlreadyExists) };
        assert_eq!(outcome.map_err(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn a_cluster_and_one_machine_refuse_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let machine = LocalDisk::new(folder.path()).unwrap();
    let lock = machine.lock().unwrap().unwrap();
    let error = open(folder.path()).await.err().unwrap();
    assert!(error.message().contains("in use by an Ebla that is no cluster"), "{error}");
    drop(lock);
    let _node = open(folder.path()).await.unwrap();
    assert!(machine.lock().unwrap().is_none());
}

#[tokio::test]
async fn a_folder_that_has_gone_is_not_an_empty_one() {
    let parent = tempfile::tempdir().unwrap();
    let path = parent.path().join("data");
    let objects = open(&path).await.unwrap();
    fs::rename(&path, parent.path().join("moved")).unwrap();
    fs::create_dir(&path).unwrap();
    assert_eq!(objects.read("log/1").await.unwrap_err().kind(), ErrorKind::Unavailable);
    let span = objects.read_span(FILE, 0..1, Access::Random).await;
    assert_eq!(span.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(objects.create("log/1", "x".into()).await.unwrap_err().kind(), ErrorKind::Unknown);
}

#[tokio::test]
async fn unfinished_files_are_not_listed_and_old_ones_are_removed() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("log")).unwrap();
    fs::create_dir(path("lost+found")).unwrap();
    for name in ["EBLA", "log/new#1", "lost+found/file"] {
        File::create(path(name)).unwrap();
    }
    File::create(path("log/old#1")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(names(&*open(folder.path()).await.unwrap(), "").await, ["EBLA"]);
    assert!(path("log/new#1").exists() && !path("log/old#1").exists());
}
