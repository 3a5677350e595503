//! The commit log, shared by every tablet of a server.
//!
//! Invariant: a record counts as durable only once it and all earlier ones are synced. Replay
//! therefore yields a prefix of the log, and that prefix holds every acknowledged write.
//!
//! Appending only queues a record. One task at a time takes all that is queued and commits it as
//! one frame, so writes that arrive during a sync share the next.

mod frame;
pub(crate) mod record;
pub(crate) mod replay;
mod segment;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, Result};
use ebla_runtime::Runtime;
use ebla_store::{Disk, Folder};
use parking_lot::Mutex;

use crate::budget::Budget;
use crate::ids::Lsn;
use segment::{FullSegment, Segments, WriteFailure};

const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Log {
    runtime: Arc<dyn Runtime>,
    folder: Folder,
    budget: Budget,
    queue: Mutex<Queue>,
    /// Locked only on threads that may block. `None` until the replay has finished.
    segments: Mutex<Option<Segments>>,
    durable: AtomicU64,
    obsolete: AtomicU64,
    overdue: AtomicU64,
}

#[derive(Default)]
struct Queue {
    last_lsn: Lsn,
    records: Vec<Bytes>,
    /// The frame that is being written, and its last record.
    frame: Arc<Vec<Bytes>>,
    writing: Lsn,
    /// Who waits for the frame being written, and who for the one after it.
    waiting_for_writing: Vec<Waker>,
    waiting_for_queued: Vec<Waker>,
    has_committer: bool,
    is_sealed: bool,
    /// Why the disk is not taking frames.
    fault: Option<Error>,
}

/// Hands the committing on to a background task if the caller's threads stop in the middle of it.
struct Relay(Option<Arc<Log>>);

impl Relay {
    async fn commit_all(mut self) {
        if let Some(log) = &self.0 {
            log.commit_all().await;
        }
        self.0 = None;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(log) = self.0.take() {
            log.runtime.clone().spawn_background(Box::pin(async move { log.commit_all().await }));
        }
    }
}

impl Log {
    /// A log that must be replayed before it is written.
    pub(crate) fn new(runtime: Arc<dyn Runtime>, folder: Folder, budget: Budget) -> Self {
        Self {
            runtime,
            folder,
            budget,
            queue: Mutex::default(),
            segments: Mutex::default(),
            durable: AtomicU64::default(),
            obsolete: AtomicU64::default(),
            overdue: AtomicU64::default(),
        }
    }

    fn mark_replayed(&self, last: Lsn) {
        self.durable.store(last.0, Ordering::Release);
        self.queue.lock().last_lsn = last;
    }

    fn resume(&self, full: VecDeque<FullSegment>, last: Lsn) {
        self.mark_replayed(last);
        let segments = Segments::new(full, last, self.runtime.random(), &self.budget);
        self.overdue.store(segments.overdue().0, Ordering::Relaxed);
        *self.segments.lock() = Some(segments);
    }

    /// Queues a record. On an error it is certain not to be logged.
    pub(crate) fn append(self: &Arc<Self>, record: Bytes) -> Result<Lsn> {
        let mut queue = self.queue.lock();
        if queue.is_sealed {
            return Err(Error::closed());
        }
        queue.fault.clone().map_or(Ok(()), Err)?;
        queue.records.push(record);
        queue.last_lsn.0 += 1;
        let (lsn, had_committer) =
            (queue.last_lsn, std::mem::replace(&mut queue.has_committer, true));
        drop(queue);
        if !had_committer {
            self.runtime.spawn(Box::pin(Relay(Some(self.clone())).commit_all()));
        }
        Ok(lsn)
    }

    /// Refuses all further records.
    pub(crate) fn seal(&self) {
        self.queue.lock().is_sealed = true;
    }

    pub(crate) fn last_lsn(&self) -> Lsn {
        self.queue.lock().last_lsn
    }

    #[inline]
    pub(crate) fn is_durable(&self, lsn: Lsn) -> bool {
        lsn.0 <= self.durable.load(Ordering::Acquire)
    }

    /// Waits until the record `lsn` is durable. After an error it may still become so.
    #[inline]
    pub(crate) fn durable(&self, lsn: Lsn) -> impl Future<Output = Result<()>> {
        poll_fn(move |context| {
            if self.is_durable(lsn) {
                return Poll::Ready(Ok(()));
            }
            let mut queue = self.queue.lock();
            match &queue.fault {
                _ if self.is_durable(lsn) => return Poll::Ready(Ok(())),
                Some(fault) => return Poll::Ready(Err(fault.clone())),
                None if lsn <= queue.writing => &mut queue.waiting_for_writing,
                None => &mut queue.waiting_for_queued,
            }
            .push(context.waker().clone());
            Poll::Pending
        })
    }

    /// Lets the log reuse the space of the records up to `lsn`.
    pub(crate) fn release_through(&self, lsn: Lsn) {
        self.obsolete.fetch_max(lsn.0, Ordering::Relaxed);
    }

    /// The records up to this one make the log too long, and should be flushed.
    pub(crate) fn overdue(&self) -> Lsn {
        Lsn(self.overdue.load(Ordering::Relaxed))
    }

    /// Gives the space of released records back to the disk.
    pub(crate) async fn shrink(self: &Arc<Self>) -> Result<()> {
        let log = self.clone();
        let shrink = move |disk: &dyn Disk| {
            let obsolete = Lsn(log.obsolete.load(Ordering::Relaxed));
            log.segments.lock().as_mut().map_or(Ok(()), |segments| segments.shrink(disk, obsolete))
        };
        self.folder.with_disk(shrink).await
    }

    /// Keeps all its state in the queue, so another task can take over at any of its waits.
    async fn commit_all(self: &Arc<Self>) {
        loop {
            self.wake_committed();
            // Requests that are ready to run join the next frame, and share its sync.
            self.runtime.yield_now().await;
            let Some((frame, last)) = self.next_frame() else { return };
            if let Err(failure) = self.write(frame, last).await {
                if !self.report(failure) {
                    return;
                }
                self.runtime.sleep(RETRY_PAUSE).await;
            }
        }
    }

    fn wake_committed(&self) {
        let mut queue = self.queue.lock();
        if self.is_durable(queue.writing) && !queue.frame.is_empty() {
            queue.fault = None;
            let done =
                (std::mem::take(&mut queue.frame), std::mem::take(&mut queue.waiting_for_writing));
            drop(queue);
            done.1.into_iter().for_each(Waker::wake);
        }
    }

    /// The frame that is not finished yet, or else all that is queued. `None` ends the committer.
    fn next_frame(&self) -> Option<(Arc<Vec<Bytes>>, Lsn)> {
        let queue = &mut *self.queue.lock();
        if queue.frame.is_empty() {
            queue.has_committer = !queue.records.is_empty();
            let next = Vec::with_capacity(queue.records.len());
            queue.frame = Arc::new(std::mem::replace(&mut queue.records, next));
            queue.writing = queue.last_lsn;
            queue.waiting_for_writing.append(&mut queue.waiting_for_queued);
        }
        queue.has_committer.then(|| (queue.frame.clone(), queue.writing))
    }

    async fn write(
        self: &Arc<Self>,
        frame: Arc<Vec<Bytes>>,
        last: Lsn,
    ) -> Result<(), WriteFailure> {
        let log = self.clone();
        let write = move |disk: &dyn Disk| {
            let mut segments = log.segments.lock();
            let segments = segments.as_mut().expect("the log is replayed before it is written");
            if !log.is_durable(last) {
                segments.append(disk, &frame, Lsn(log.obsolete.load(Ordering::Relaxed)))?;
                log.durable.store(last.0, Ordering::Release);
                log.overdue.store(segments.overdue().0, Ordering::Relaxed);
            }
            Ok(())
        };
        self.folder.with_disk(move |disk| Ok(write(disk))).await.map_err(WriteFailure::Lasting)?
    }

    /// Fails all who wait, refuses new records, and says whether to try the frame again.
    fn report(&self, failure: WriteFailure) -> bool {
        let queue = &mut *self.queue.lock();
        let (fault, may_pass) = match failure {
            WriteFailure::Passing(error) => (error, true),
            WriteFailure::Lasting(error) => {
                let message = format!("{error}; no write is taken until Ebla is restarted");
                (Error::new(ErrorKind::Unavailable, message), false)
            }
        };
        if queue.fault.as_ref() != Some(&fault) {
            tracing::error!("{fault}");
        }
        queue.fault = Some(fault);
        let waiting = queue.waiting_for_writing.drain(..).chain(queue.waiting_for_queued.drain(..));
        waiting.for_each(Waker::wake);
        may_pass && !queue.is_sealed
    }
}
