//! A bucket as bad as a real one may be.
//!
//! A request goes on when its sender dies. One that fails may have been carried out, or be carried
//! out seconds later, and one that succeeds may be carried out again. A listing is no snapshot.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebla_cluster::{Intent, Outside};
use ebla_model::{Error, ErrorKind, Reply, Result};
use ebla_runtime::Runtime;
use ebla_store::{Access, Directory, MemoryObjects, Objects, Store, Upload};
use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream};

use super::{Party, World};

/// No request is carried out later than this.
const DELAY_MAX: Duration = Duration::from_secs(4);
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Bucket {
    pub(super) world: Arc<World>,
    pub(super) party: Party,
    pub(super) objects: MemoryObjects,
}

fn at_once<T>(reply: Reply<'_, T>) -> Result<T> {
    reply.now_or_never().expect("memory answers at once")
}

impl Bucket {
    fn latency(&self) -> Duration {
        let is_slow = self.world.chance(self.world.weather.lock().bucket_delays);
        self.world.some_time(if is_slow { TIMEOUT } else { self.world.bucket_latency })
    }

    fn fails(&self) -> bool {
        self.world.chance(self.world.weather.lock().bucket_errors)
    }

    /// A request that changes nothing.
    async fn ask<T>(&self, act: impl FnOnce(&MemoryObjects) -> Result<T>) -> Result<T> {
        self.world.sleep(self.latency()).await;
        self.check_reachable(ErrorKind::Unavailable).await?;
        let outcome = act(&self.objects);
        self.world.sleep(self.latency()).await;
        if self.fails() {
            Err(Error::new(ErrorKind::Unavailable, "the bucket failed"))
        } else {
            outcome
        }
    }

    async fn check_reachable(&self, kind: ErrorKind) -> Result<()> {
        if self.world.is_cut(self.party, Party::Bucket) {
            self.world.sleep(self.world.some_time(TIMEOUT)).await;
            return Err(Error::new(kind, "the bucket is out of reach"));
        }
        Ok(())
    }

    async fn change(
        &self,
        kind: ErrorKind,
        act: impl Fn(&MemoryObjects) -> Result<()> + Clone + Send + 'static,
    ) -> Result<()> {
        self.check_reachable(kind).await?;
        if self.fails() {
            self.send(self.world.some_time(DELAY_MAX), act.clone());
        }
        let failed = || Error::new(kind, "the bucket failed");
        if self.fails() {
            return Err(failed());
        }
        let outcome = self.send(self.latency(), act).await.map_err(|_| failed())?;
        self.world.sleep(self.latency()).await;
        if self.fails() { Err(failed()) } else { outcome }
    }

    fn send(
        &self,
        delay: Duration,
        act: impl Fn(&MemoryObjects) -> Result<()> + Send + 'static,
    ) -> tokio::sync::oneshot::Receiver<Result<()>> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let (arrival, objects) = (self.world.scheduler.sleep(delay), self.objects.clone());
        self.world.outside.spawn(Box::pin(async move {
            arrival.await;
            _ = sender.send(act(&objects));
        }));
        receiver
    }

    /// The names after `last`, a few at a time.
    async fn page(&self, prefix: &str, last: String) -> Result<Option<(Vec<String>, String)>> {
        let size = self.world.random(|random| 1 << random.u32(1..10));
        let page = self.ask(|objects| {
            let contents = objects.contents();
            let names =
                contents.range(last.clone()..).map(|(name, _)| name).filter(|name| **name != last);
            let names: Vec<_> =
                names.take_while(|name| name.starts_with(prefix)).take(size).cloned().collect();
            Ok(names)
        });
        let page = page.await?;
        let next =
            page.last().filter(|_| page.len() == size).cloned().unwrap_or_else(|| END.into());
        Ok(Some((page, next)))
    }
}

/// Stands for the last name once a listing is complete.
const END: &str = "~";

impl Objects for Bucket {
    fn describe(&self) -> String {
        "the bucket".into()
    }

    fn create<'a>(&'a self, name: &'a str, body: Bytes) -> Reply<'a, ()> {
        let (name, party) = (name.to_owned(), self.party);
        let is_slow =
            self.world.weather.lock().slow_directory.is_some_and(|it| name.starts_with(it.name()));
        let stall =
            (is_slow && self.world.chance(0.15)).then(|| self.world.some_time(2 * DELAY_MAX));
        let create = self.change(ErrorKind::Unknown, move |objects| {
            let outcome = at_once(objects.create(&name, body.clone()));
            tracing::trace!("{party:?} creates {name}: {}", outcome.is_ok());
            outcome
        });
        Box::pin(async move {
            self.world.sleep(stall.unwrap_or_default()).await;
            create.await
        })
    }

    fn upload<'a>(&'a self, name: &'a str, _: usize) -> Reply<'a, Box<dyn Upload>> {
        let upload = BucketUpload { bucket: self.clone(), name: name.into(), body: Vec::new() };
        Box::pin(async { Ok(Box::new(upload) as _) })
    }

    fn read<'a>(&'a self, name: &'a str) -> Reply<'a, Option<Bytes>> {
        Box::pin(self.ask(|objects| at_once(objects.read(name))))
    }

    fn read_span<'a>(
        &'a self,
        name: &'a str,
        span: Range<u64>,
        access: Access,
    ) -> Reply<'a, Bytes> {
        Box::pin(self.ask(move |objects| at_once(objects.read_span(name, span, access))))
    }

    fn list<'a>(&'a self, prefix: &'a str) -> BoxStream<'a, Result<Vec<String>>> {
        Box::pin(stream::try_unfold(prefix.to_owned(), move |last| async move {
            if last == END { Ok(None) } else { self.page(prefix, last).await }
        }))
    }

    fn delete(&self, names: Vec<String>) -> Reply<'_, ()> {
        let party = self.party;
        Box::pin(self.change(ErrorKind::Unavailable, move |objects| {
            tracing::trace!("{party:?} deletes {names:?}");
            at_once(objects.delete(names.clone()))
        }))
    }

    fn sync(&self, _: Directory) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }
}

struct BucketUpload {
    bucket: Bucket,
    name: String,
    body: Vec<u8>,
}

impl Upload for BucketUpload {
    fn write<'a>(&'a mut self, bytes: &'a [u8]) -> Reply<'a, ()> {
        self.body.extend_from_slice(bytes);
        Box::pin(async { Ok(()) })
    }

    fn finish(self: Box<Self>) -> Reply<'static, ()> {
        let Self { bucket, name, body } = *self;
        let (body, party) = (Bytes::from(body), bucket.party);
        let store = move |objects: &MemoryObjects| {
            tracing::trace!("{party:?} uploads {name}");
            objects.contents().insert(name.clone(), body.clone());
            Ok(())
        };
        Box::pin(async move { bucket.change(ErrorKind::Unavailable, store).await })
    }
}

impl Outside for Bucket {
    fn open<'a>(
        &'a self,
        runtime: &'a Arc<dyn Runtime>,
        _: &'a str,
        _: Intent,
    ) -> Reply<'a, Arc<Store>> {
        Box::pin(async { Ok(Store::shared(runtime.clone(), Arc::new(self.clone()))) })
    }
}
