//! Lets all who miss the same block at once share one read of it.
//!
//! Whoever is polled drives the read, so a caller that has stopped polling holds nobody up.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Reply, Result};
use ebla_store::{Access, Objects};
use futures_util::FutureExt;
use futures_util::future::Shared;
use parking_lot::Mutex;

use super::codec::BlockHandle;
use super::file::{FileName, SsTable};

/// By name, since a sound copy of a damaged file has the same id.
type Key = (FileName, u64);

#[derive(Default)]
pub(crate) struct SharedReads(Mutex<HashMap<Key, Shared<Reply<'static, Bytes>>>>);

/// Ends the sharing when the first caller is done, or gone.
struct Listing<'a>(&'a SharedReads, Key);

impl SharedReads {
    /// The block's stored bytes.
    pub(crate) async fn read(
        &self,
        objects: &Arc<dyn Objects>,
        file: &Arc<SsTable>,
        block: BlockHandle,
        access: Access,
    ) -> Result<Bytes> {
        let (key, mut listing) = ((file.file_name(), block.offset), None);
        let begin = || {
            listing = Some(Listing(self, key));
            let (objects, file) = (objects.clone(), file.clone());
            async move { objects.read_span(file.name(), block.offset..block.end(), access).await }
                .boxed()
                .shared()
        };
        let read = self.0.lock().entry(key).or_insert_with(begin).clone();
        read.await
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
