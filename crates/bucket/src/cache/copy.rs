//! Filling the cache from an upload, so that a file is not fetched by the node that wrote it.

use std::mem;
use std::sync::Arc;

use ebla_store::Access;

use super::Cache;
use super::index::PageId;

/// The cache's copy of an object that is being written. It is forgotten unless it is kept.
pub(crate) struct Copy {
    cache: Arc<Cache>,
    next: PageId,
    page: Vec<u8>,
    is_kept: bool,
}

impl Copy {
    pub(super) fn new(cache: Arc<Cache>, object: u64) -> Self {
        Self { cache, next: PageId { object, number: 0 }, page: Vec::new(), is_kept: false }
    }

    pub(crate) async fn write(&mut self, mut bytes: &[u8]) {
        let page_bytes = self.cache.file.page_bytes();
        while !bytes.is_empty() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(page_bytes - self.page.len()));
            self.page.reserve_exact(page_bytes - self.page.len());
            self.page.extend_from_slice(fitting);
            bytes = rest;
            if self.page.len() == page_bytes {
                self.store_page().await;
            }
        }
    }

    pub(crate) async fn keep(mut self) {
        self.store_page().await;
        self.is_kept = true;
    }

    async fn store_page(&mut self) {
        let Ok(room) = self.cache.room.clone().acquire_owned().await else { return };
        self.cache.store(self.next, mem::take(&mut self.page).into(), Access::Streaming, room);
        self.next.number += 1;
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if !self.is_kept {
            self.cache.index.lock().forget(self.next.object);
        }
    }
}
