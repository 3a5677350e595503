//! The stored bytes that a long scan has in hand, and those that are on their way.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::Result;
use ebla_store::Access;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::codec::BlockHandle;
use super::file::SsTable;
use crate::engine::Engine;

/// A span of the file, and its share of the memory for reading ahead.
struct Window<T> {
    span: Range<u64>,
    bytes: T,
    share: Option<OwnedSemaphorePermit>,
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
    /// Requests are any number, so theirs must fit a budget. Compactions are few.
    is_budgeted: bool,
    current: Option<Window<Bytes>>,
    next: Option<Window<Reading>>,
}

impl ReadAhead {
    pub(super) fn new(file: Arc<SsTable>, is_budgeted: bool) -> Self {
        Self { file, is_budgeted, current: None, next: None }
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
        let share = match self.is_budgeted {
            true => Some(
                engine
                    .read_ahead
                    .clone()
                    .try_acquire_many_owned((span.end - span.start) as u32)
                    .ok()?,
            ),
            false => None,
        };
        let (objects, file, wanted) = (engine.objects.clone(), self.file.clone(), span.clone());
        let mut read = maybe_done(
            async move { objects.read_span(file.name(), wanted, Access::Streaming).await }.boxed(),
        );
        // The first poll sends the read on its way.
        (&mut read).now_or_never();
        Some(Window { span, bytes: Mutex::new(read), share })
    }
}
