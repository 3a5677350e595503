//! The stored bytes that a long scan has in hand, and those that are on their way.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use ebla_model::Result;
use ebla_store::{Access, STREAMING_BYTES};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use parking_lot::Mutex;

use super::codec::BlockHandle;
use super::file::SsTable;
use crate::engine::Engine;

/// What the windows of one reader come to, however many sections it reads.
const READER_BYTES_MAX: u64 = 8 << 20;

/// A server's read-ahead: how many cursors of requests use it, and how many bytes they hold.
/// Compactions are few, and have working memory of their own.
#[derive(Default)]
pub(crate) struct ReadAheadUse {
    cursors: Arc<AtomicU64>,
    bytes: Arc<AtomicU64>,
}

/// Counts toward a total for as long as it lives.
struct Share(Arc<AtomicU64>, u64);

impl Share {
    fn take(total: &Arc<AtomicU64>, amount: u64) -> Self {
        total.fetch_add(amount, Ordering::Relaxed);
        Self(total.clone(), amount)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

fn budget_bytes(engine: &Engine) -> u64 {
    engine.config.budget.for_read_ahead(engine.memtable_bytes())
}

/// A span of the file, and its share of the memory for reading ahead.
struct Window<T> {
    span: Range<u64>,
    bytes: T,
    share: Option<Share>,
}

impl<T> Window<T> {
    fn holds(&self, block: BlockHandle) -> bool {
        self.span.start <= block.offset && block.end() <= self.span.end
    }
}

/// A read that has begun. The mutex is never locked; it only lets its owner be shared.
type Reading = Mutex<MaybeDone<BoxFuture<'static, Result<Bytes>>>>;

pub(super) struct ReadAhead {
    file: Arc<SsTable>,
    /// `None` for a compaction.
    place: Option<Share>,
    current: Option<Window<Bytes>>,
    next: Option<Window<Reading>>,
}

impl ReadAhead {
    pub(super) fn new(engine: &Engine, file: Arc<SsTable>, is_request: bool) -> Self {
        let place = is_request.then(|| Share::take(&engine.read_ahead.cursors, 1));
        Self { file, place, current: None, next: None }
    }

    /// The size of a window for one of a reader's `breadth` cursors, and whether it may have two.
    /// Cursors share the budget equally, and one large window is worth more than two small ones.
    pub(super) fn allowance(&self, engine: &Engine, breadth: usize) -> (u64, bool) {
        let mut bytes = READER_BYTES_MAX / breadth.max(1) as u64;
        if self.place.is_some() {
            bytes =
                bytes.min(budget_bytes(engine) / engine.read_ahead.cursors.load(Ordering::Relaxed));
        }
        let has_two = bytes >= STREAMING_BYTES as u64;
        (if has_two { (bytes / 2).min(STREAMING_BYTES as u64) } else { bytes }, has_two)
    }

    pub(super) fn get(&self, block: BlockHandle) -> Option<Bytes> {
        let window = self.current.as_ref().filter(|window| window.holds(block))?;
        let start = (block.offset - window.span.start) as usize;
        Some(window.bytes.slice(start..start + block.bytes as usize))
    }

    /// Gets a window that holds `block`: the one on its way if that does, or else `span`. Returns
    /// what it covers, or `None` if there is no memory for it.
    pub(super) async fn load(
        &mut self,
        engine: &Engine,
        span: Range<u64>,
        block: BlockHandle,
    ) -> Result<Option<Range<u64>>> {
        self.current = None;
        let next = self.next.take().filter(|next| next.holds(block));
        let Some(Window { span, bytes, share }) = next.or_else(|| self.begin(engine, span)) else {
            return Ok(None);
        };
        let bytes = match bytes.into_inner() {
            MaybeDone::Future(read) => read.await?,
            MaybeDone::Done(bytes) => bytes?,
            MaybeDone::Gone => unreachable!("a read's result is taken only here"),
        };
        self.current = Some(Window { span: span.clone(), bytes, share });
        Ok(Some(span))
    }

    /// Starts reading `span`, if there is memory for it.
    pub(super) fn prefetch(&mut self, engine: &Engine, span: Range<u64>) {
        self.next = self.begin(engine, span);
    }

    fn begin(&self, engine: &Engine, span: Range<u64>) -> Option<Window<Reading>> {
        let share = self
            .place
            .as_ref()
            .map(|_| Share::take(&engine.read_ahead.bytes, span.end - span.start));
        if share.is_some() && engine.read_ahead.bytes.load(Ordering::Relaxed) > budget_bytes(engine)
        {
            return None;
        }
        let (objects, file, wanted) =
            (engine.store.objects.clone(), self.file.clone(), span.clone());
        let mut read = maybe_done(
            async move { objects.read_span(file.name(), wanted, Access::Streaming).await }.boxed(),
        );
        // The first poll sends the read on its way.
        (&mut read).now_or_never();
        Some(Window { span, bytes: Mutex::new(read), share })
    }
}
