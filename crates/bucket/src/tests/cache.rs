//! The disk cache.

use std::os::unix::fs::PermissionsExt;

use ebla_store::Access::{Random, Streaming};
use ebla_store::Objects;

use super::{FILE, Memory, noise, upload};
use crate::cache::Cache;

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn what_was_uploaded_or_read_is_served_without_the_store() {
    let (store, body) = (Memory::default(), noise(1, 1_000_000));
    let (bucket, cache) = store.cached_bucket(8 * MIB);
    upload(&bucket, FILE, &body).await;
    upload(&store.bucket(), "sstables/b.sst", &body).await;
    bucket.read_span("sstables/b.sst", 10..999_000, Streaming).await.unwrap();
    cache.settled().await;
    for name in [FILE, "sstables/b.sst"] {
        store.lose(name).await;
        for access in [Random, Streaming, Random] {
            assert!(bucket.read_span(name, 0..1_000_000, access).await.unwrap() == body);
        }
    }
}

#[tokio::test]
async fn an_abandoned_upload_leaves_nothing_to_read() {
    let (bucket, cache) = Memory::default().cached_bucket(8 * MIB);
    let mut abandoned = bucket.upload(FILE, 1 << 20).await.unwrap();
    abandoned.write(&noise(1, 3 << 20)).await.unwrap();
    drop(abandoned);
    cache.settled().await;
    assert!(bucket.read_span(FILE, 0..100, Random).await.is_err());
}

#[tokio::test]
async fn scans_and_uploads_do_not_evict_what_point_reads_use() {
    let (store, hot, cold) = (Memory::default(), noise(1, 2 << 20), noise(2, 12 << 20));
    let (bucket, cache) = store.cached_bucket(4 * MIB);
    upload(&store.bucket(), FILE, &hot).await;
    for start in (0..2 * MIB).step_by(100_000) {
        bucket.read_span(FILE, start..start + 100, Random).await.unwrap();
        cache.settled().await;
    }
    store.lose(FILE).await;
    upload(&bucket, "sstables/cold.sst", &cold).await;
    for start in (0..12).map(|window| window * MIB) {
        bucket.read_span("sstables/cold.sst", start..start + MIB, Streaming).await.unwrap();
    }
    assert!(cache.settled().await.size().unwrap() <= 4 * MIB);
    assert!(bucket.read_span(FILE, 0..2_000_000, Random).await.unwrap() == hot[..2_000_000]);
}

#[tokio::test]
async fn a_full_cache_takes_a_page_only_at_its_second_miss() {
    for misses in [1, 2] {
        let store = Memory::default();
        let (bucket, cache) = store.cached_bucket(MIB);
        upload(&bucket, "sstables/filler.sst", &noise(1, 2 << 20)).await;
        upload(&store.bucket(), FILE, &noise(2, 1000)).await;
        cache.settled().await;
        for _ in 0..misses {
            bucket.read_span(FILE, 0..100, Random).await.unwrap();
        }
        cache.settled().await;
        store.lose(FILE).await;
        assert_eq!(bucket.read_span(FILE, 0..100, Random).await.is_ok(), misses == 2);
    }
}

#[tokio::test]
async fn reads_are_right_through_eviction_damage_and_loss() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let cache_bytes = (1 + 2 * seed) * MIB / 4;
        let (bucket, cache) = Memory::default().cached_bucket(cache_bytes);
        let mut files = Vec::new();
        for number in 0..4 {
            let name = format!("sstables/{number}.sst");
            let body = noise(number, random.usize(1..900_000));
            upload(&bucket, &name, &body).await;
            files.push((name, body));
        }
        for step in 0..400 {
            let (name, body) = &files[random.usize(..files.len())];
            let start = random.usize(..body.len());
            let end = body.len().min(start + (1 << random.usize(..20)));
            let access = if random.bool() { Random } else { Streaming };
            let read = bucket.read_span(name, start as u64..end as u64, access).await.unwrap();
            assert!(read == body[start..end], "seed {seed}, step {step}");
            match random.u8(..40) {
                0 => cache.settled().await.truncate(random.u64(..cache_bytes)).unwrap(),
                1..10 => {
                    let place = random.u64(..cache_bytes - 5000);
                    cache.settled().await.write_at(&noise(step, 5000), place).unwrap();
                }
                _ => {}
            }
        }
        assert!(cache.settled().await.size().unwrap() <= cache_bytes);
    }
}

#[test]
fn a_directory_is_private_and_holds_nothing_that_two_nodes_could_share() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("cache");
    let caches = [(); 2].map(|()| Cache::open(&directory, None).unwrap());
    assert!(caches.iter().all(Option::is_some));
    assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(directory.read_dir().unwrap().count(), 0);

    let error = Cache::open("/dev/null/cache".as_ref(), None).err().unwrap();
    assert!(error.message().contains("choose another --cache-dir"), "{error}");
}
