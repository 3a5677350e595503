//! A folder keeps what it has acknowledged, and leaves alone what is not its own.

use std::sync::Arc;

use ebla_model::{ErrorKind, Result};
use ebla_runtime::System;
use ebla_store::{Access, Directory, Disk, Folder, LocalDisk, Objects, SimulatedDisk};
use futures_util::TryStreamExt;

async fn open(disk: impl Disk + 'static) -> Result<Folder> {
    Folder::open(Arc::new(System), Arc::new(disk)).await
}

async fn upload(folder: &Folder, name: &str, body: &[u8]) -> Result<()> {
    let mut upload = folder.upload(name, 1 << 20).await?;
    for piece in body.chunks(700_001) {
        upload.write(piece).await?;
    }
    upload.finish().await
}

fn body() -> Vec<u8> {
    (0..2_500_003_u32).map(|index| (index % 251) as u8).collect()
}

#[tokio::test]
async fn any_span_of_an_upload_reads_back_either_way() {
    let root = tempfile::tempdir().unwrap();
    let folder = open(LocalDisk::new(root.path()).unwrap()).await.unwrap();
    let (name, body) = (Directory::SsTables.object(&[7]), body());
    upload(&folder, &name, &body).await.unwrap();
    let size = body.len();
    for access in [Access::Random, Access::Streaming] {
        for span in [0..1, 4095..4097, 5..size, size - 1..size] {
            let read = folder.read_span(&name, span.start as u64..span.end as u64, access).await;
            assert_eq!(read.unwrap(), body[span]);
        }
        let past_the_end = folder.read_span(&name, 0..size as u64 + 1, access).await;
        assert_eq!(past_the_end.unwrap_err().kind(), ErrorKind::DataLoss);
    }
    std::fs::write(root.path().join("sstables/.DS_Store"), "").unwrap();
    let names = folder.list("sstables/").try_concat().await.unwrap();
    assert_eq!(Directory::SsTables.parse(&names), [[7]]);
}

#[tokio::test]
async fn a_power_cut_at_any_step_keeps_what_was_acknowledged() {
    let (small, large, body) = ("manifests/small", "sstables/large", body());
    for changes in 0..30 {
        let disk = SimulatedDisk::default();
        disk.fail_after(changes);
        let (mut created, mut uploaded) = (false, false);
        if let Ok(folder) = open(disk.clone()).await {
            created = folder.create(small, "whole".into()).await.is_ok();
            uploaded = upload(&folder, large, &body).await.is_ok();
        }
        assert!(uploaded || changes < 29, "the cuts do not reach the last step");
        let folder = open(disk.cut_power(changes)).await.unwrap();
        match folder.read(small).await.unwrap() {
            Some(read) => assert_eq!(read, "whole"),
            None => assert!(!created),
        }
        assert!(!uploaded || folder.read(large).await.unwrap().unwrap() == body);
    }
}

#[tokio::test]
async fn a_busy_foreign_or_newer_folder_is_refused_untouched() {
    let root = tempfile::tempdir().unwrap();
    let refusal = async || {
        open(LocalDisk::new(root.path()).unwrap()).await.err().unwrap().message().to_owned()
    };
    std::fs::write(root.path().join("notes.txt"), "mine").unwrap();
    assert!(refusal().await.contains("not an Ebla database: it holds \"notes.txt\""));
    assert_eq!(std::fs::read_dir(root.path()).unwrap().count(), 1);

    std::fs::remove_file(root.path().join("notes.txt")).unwrap();
    let folder = open(LocalDisk::new(root.path()).unwrap()).await.unwrap();
    assert!(refusal().await.contains("in use by another Ebla"));

    folder.unlock();
    assert!(folder.create("manifests/late", "".into()).await.is_err());
    std::fs::write(root.path().join("EBLA"), "ebla 2 anything\n").unwrap();
    assert!(refusal().await.contains("uses format 2"));
}
