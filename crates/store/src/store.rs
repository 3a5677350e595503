//! Turns [`Objects`] into decisions that stand, whoever else is using them.
//!
//! The one primitive is create-if-absent. A call that fails leaves its outcome open, so it is made
//! again with the same bytes until the store has decided; a name is never skipped or reused.
//!
//! What changes is a [`Series`] of numbered documents, of which the highest counts. Earlier numbers
//! are deleted, so a process that has slept can create one of them again. A number therefore proves
//! itself only by being the highest in a listing made *after* it was written, or read.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, Result};
use ebla_runtime::Runtime;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Directory, Folder, Objects, damaged, document};

const RETRY_PAUSE_MIN: Duration = Duration::from_millis(10);
const RETRY_PAUSE_MAX: Duration = Duration::from_millis(500);
/// How often a reader starts again because a series has moved on under it.
const READ_ATTEMPTS_MAX: usize = 8;

/// A database's objects, as one process uses them.
pub struct Store {
    runtime: Arc<dyn Runtime>,
    /// The objects themselves.
    pub objects: Arc<dyn Objects>,
    is_shared: bool,
    is_stopping: AtomicBool,
    /// Why what this process believes may be behind the store.
    doubt: OnceLock<Error>,
}

/// The numbered versions of one document.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    /// Where they are.
    pub directory: Directory,
    /// The numbers of their names that come before the version.
    pub key: &'a [u64],
}

impl Series<'_> {
    /// The name of one version.
    pub fn name(self, number: u64) -> String {
        self.directory.object(&[self.key, &[number]].concat())
    }
}

/// How a commit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Commit {
    /// The document was the newest at some moment of the call.
    Won,
    /// Another process has moved the series on, perhaps from this very document.
    Overtaken,
}

impl Store {
    /// A folder, which its lock keeps to this process.
    pub fn exclusive(runtime: Arc<dyn Runtime>, folder: Folder) -> Arc<Self> {
        Self::new(runtime, Arc::new(folder), false)
    }

    /// Objects that other processes use too.
    pub fn shared(runtime: Arc<dyn Runtime>, objects: Arc<dyn Objects>) -> Arc<Self> {
        Self::new(runtime, objects, true)
    }

    fn new(runtime: Arc<dyn Runtime>, objects: Arc<dyn Objects>, is_shared: bool) -> Arc<Self> {
        let (is_stopping, doubt) = Default::default();
        Arc::new(Self { runtime, objects, is_shared, is_stopping, doubt })
    }

    /// Whether other processes use the store.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// From now on, nothing is tried twice.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Fails if the store was stopped without learning whether a document was stored. Nothing may
    /// be committed or deleted after that.
    pub fn check_certain(&self) -> Result<()> {
        self.doubt.get().cloned().map_or(Ok(()), Err)
    }

    /// Stores `body` unless `name` is taken, and returns what else holds the name, if anything
    /// does. `on_doubt` hears of each attempt that decided nothing.
    ///
    /// On an error nothing was stored, unless it is `Unknown`: then the store has been stopped.
    pub async fn create(
        &self,
        name: &str,
        body: Bytes,
        mut on_doubt: impl FnMut(&Error),
    ) -> Result<Option<Bytes>> {
        let mut pause = Duration::ZERO;
        loop {
            let cause = match self.objects.create(name, body.clone()).await {
                Ok(()) => return Ok(None),
                Err(taken) if taken.kind() == ErrorKind::AlreadyExists => {
                    match self.objects.read(name).await {
                        Ok(Some(found)) => return Ok((found != body).then_some(found)),
                        Ok(None) => taken,
                        Err(error) => error,
                    }
                }
                // Only a folder is believed, and only about the first attempt.
                Err(error)
                    if error.kind() != ErrorKind::Unknown && pause.is_zero() && !self.is_shared =>
                {
                    return Err(error);
                }
                Err(error) => error,
            };
            let doubt = Error::new(ErrorKind::Unknown, cause.message());
            if self.is_stopping.load(Ordering::Relaxed) {
                return Err(doubt);
            }
            on_doubt(&doubt);
            pause = (2 * pause).clamp(RETRY_PAUSE_MIN, RETRY_PAUSE_MAX);
            self.runtime.sleep(pause).await;
        }
    }

    /// Stores a document unless `name` is taken, and says whether this one now holds the name.
    pub async fn put(&self, name: &str, value: &(impl Serialize + Sync)) -> Result<bool> {
        self.check_certain()?;
        let mut has_warned = false;
        let warn = |doubt: &Error| {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("{doubt}; trying again");
            }
        };
        let rival = self.create(name, document::encode(name, value), warn).await;
        Ok(rival.inspect_err(|error| self.note_doubt(error))?.is_none())
    }

    fn note_doubt(&self, error: &Error) {
        if error.kind() == ErrorKind::Unknown {
            self.doubt.get_or_init(|| error.clone());
        }
    }

    /// Stores version `number` of a series, and removes the one before. On an error that one still
    /// stands, unless the store has been stopped.
    pub async fn commit(
        &self,
        series: Series<'_>,
        number: u64,
        value: &(impl Serialize + Sync),
    ) -> Result<Commit> {
        if !self.put(&series.name(number), value).await? {
            return Ok(Commit::Overtaken);
        }
        if self.is_shared && !self.is_newest(series, number).await? {
            return Ok(Commit::Overtaken);
        }
        if number > 1 {
            // One that stays behind is outnumbered, and a sweep removes it.
            let (objects, before) = (self.objects.clone(), series.name(number - 1));
            let delete = async move { _ = objects.delete(vec![before]).await };
            if self.is_shared && !self.is_stopping.load(Ordering::Relaxed) {
                self.runtime.spawn(Box::pin(delete));
            } else {
                delete.await;
            }
        }
        Ok(Commit::Won)
    }

    /// A listing can miss a series that moves on while it runs. Had this number been used already,
    /// the one before would be gone; so if it is, a second listing must agree.
    async fn is_newest(&self, series: Series<'_>, number: u64) -> Result<bool> {
        let mut is_second = number == 1;
        loop {
            match self.versions(series).await {
                Ok(found) if found.last() != Some(&number) => return Ok(false),
                Ok(found) if is_second || found.ends_with(&[number - 1, number]) => {
                    return Ok(true);
                }
                Ok(_) => is_second = true,
                Err(cause) if self.is_stopping.load(Ordering::Relaxed) => {
                    let doubt = Error::new(ErrorKind::Unknown, cause.message());
                    self.note_doubt(&doubt);
                    return Err(doubt);
                }
                Err(_) => self.runtime.sleep(RETRY_PAUSE_MAX).await,
            }
        }
    }

    /// The numbers of a series that are stored, in order.
    pub async fn versions(&self, series: Series<'_>) -> Result<Vec<u64>> {
        let names = self.objects.names(series.directory, series.key).await?;
        let numbers = names.iter().filter_map(|name| series.directory.numbers(name));
        let own = numbers.filter(|numbers| numbers.len() == series.key.len() + 1);
        let mut versions: Vec<_> = own.map(|numbers| numbers[series.key.len()]).collect();
        versions.sort_unstable();
        Ok(versions)
    }

    /// The newest version of a series and its number, if that is past `known`.
    pub async fn newest<T: DeserializeOwned>(
        &self,
        series: Series<'_>,
        known: u64,
    ) -> Result<Option<(u64, T)>> {
        let (mut read, mut is_gone) = (None, true);
        for _ in 0..READ_ATTEMPTS_MAX {
            let highest = self.versions(series).await?.pop().unwrap_or(0);
            match read.take() {
                Some((number, value)) if number == highest => return Ok(Some((number, value))),
                None if highest == known => return Ok(None),
                _ if highest <= known => continue,
                _ => is_gone = false,
            }
            let value = document::load(&*self.objects, &series.name(highest)).await?;
            read = value.map(|value| (highest, value));
            if read.is_some() && !self.is_shared {
                return Ok(read);
            }
        }
        let prefix = series.directory.prefix(series.key);
        if is_gone {
            return Err(damaged(&format!("{prefix}*"), "its newest version is missing"));
        }
        Err(Error::new(ErrorKind::Unavailable, format!("{prefix}* keeps changing")))
    }
}
