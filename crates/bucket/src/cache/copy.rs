//! Filling the cache from an upload, so that a file is not fetched by the node that wrote it.

use std::mem;
use std::sync::Arc;

use ebla_store::Access;

use super::Cache;
use super::index::PageId;

/// How much goes to the disk at once. Each write has a fixed cost, and so has each change of thread.
const BATCH_BYTES: usize = 2 << 20;

/// The cache's copy of an object that is being written. It is forgotten unless it is kept.
pub(crate) struct Copy {
    cache: Arc<Cache>,
    next: PageId,
    batch: Vec<u8>,
    batch_pages: usize,
    is_kept: bool,
}

impl Copy {
    pub(super) fn new(cache: Arc<Cache>, object: u64) -> Self {
        let batch_pages = (BATCH_BYTES / cache.file.page_bytes()).max(1);
        let next = PageId { object, number: 0 };
        Self { cache, next, batch: Vec::new(), batch_pages, is_kept: false }
    }

    pub(crate) async fn write(&mut self, mut bytes: &[u8]) {
        let batch_bytes = self.batch_pages * self.cache.file.page_bytes();
        while !bytes.is_empty() {
            let room = batch_bytes - self.batch.len();
            let (fitting, rest) = bytes.split_at(bytes.len().min(room));
            self.batch.reserve_exact(room);
            self.batch.extend_from_slice(fitting);
            bytes = rest;
            if self.batch.len() == batch_bytes {
                self.store_batch().await;
            }
        }
    }

    pub(crate) async fn keep(mut self) {
        self.store_batch().await;
        self.is_kept = true;
    }

    async fn store_batch(&mut self) {
        let room = self.cache.room.clone().acquire_many_owned(self.batch_pages as u32);
        let Ok(room) = room.await else { return };
        self.cache.store(self.next, &mem::take(&mut self.batch).into(), Access::Streaming, room);
        self.next.number += self.batch_pages as u64;
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if !self.is_kept {
            self.cache.index.lock().forget(self.next.object);
        }
    }
}
