//! A bucket in memory, whose listings come in small pages.

use std::sync::Arc;

use futures_util::TryStreamExt;
use futures_util::future::{self, BoxFuture};
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::backend::{Backend, Page, Request};
use crate::bucket::Bucket;
use crate::cache::Cache;
use crate::client::Client;

#[derive(Clone, Default)]
pub(super) struct Memory(Arc<InMemory>);

impl Memory {
    pub(super) fn bucket(&self) -> Bucket {
        Bucket::new(Client::new(Box::new(self.clone())), None)
    }

    pub(super) fn cached_bucket(&self, cache_bytes: u64) -> (Bucket, Arc<Cache>) {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::open(directory.path(), Some(cache_bytes)).unwrap().unwrap();
        (Bucket::new(Client::new(Box::new(self.clone())), Some(cache.clone())), cache)
    }

    /// Removes an object behind the cache's back, so that only what is cached can still be read.
    pub(super) async fn lose(&self, name: &str) {
        self.0.delete(&name.into()).await.unwrap();
    }
}

impl Backend for Memory {
    fn describe(&self) -> &str {
        "memory"
    }

    fn store(&self) -> &dyn ObjectStore {
        &*self.0
    }

    fn root(&self) -> &str {
        ""
    }

    /// Each page looks at two keys, so some are empty.
    fn list<'a>(&'a self, prefix: &'a str, from: Option<String>) -> Request<'a, Page> {
        Box::pin(async move {
            let keys = self.0.list(None).map_ok(|object| object.location.to_string());
            let keys: Vec<String> = keys.try_collect().await?;
            let rest = keys.into_iter().filter(|key| Some(key) > from.as_ref());
            let mut names: Vec<_> = rest.take(2).collect();
            let next = names.last().cloned();
            names.retain(|name| name.starts_with(prefix));
            Ok(Page { names, next })
        })
    }

    fn means_absent<'a>(&'a self, _: &'a object_store::Error) -> BoxFuture<'a, bool> {
        Box::pin(future::ready(true))
    }
}
