//! A read in progress, as a stream of owned rows.
//!
//! Rows are fetched a batch at a time, and handing one out allocates nothing. The fetch in flight
//! belongs to the scan and not to whoever polls it, so a caller who stops waiting loses no row.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{self, Poll, ready};
use std::{fmt, mem};

use ebla_model::{Context, Progress, Reply, Result, Row, RowCollector, RowStream};
use futures_util::Stream;

use crate::deadline::within;

/// The rows of a [`Table::scan`](crate::Table::scan), in order. Each row comes whole from one
/// moment. The scan ends after its first error, or when it is dropped.
///
/// Call [`Scan::next`], or use it as a [`Stream`]:
///
/// ```
/// # use ebla::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let client = Client::open(&folder).await?;
/// # let schema = Schema::default().with_family("f", Family::default());
/// # let table = client.create_table("t", schema).await?;
/// use futures_util::TryStreamExt;
///
/// for key in ["a", "b", "c", "d"] {
///     table.apply(RowMutation::new(key).set("f", "q", "v")).await?;
/// }
/// let query = Query::range("a".."d").filter(Filter::family("f")).reversed().limit(2);
/// let rows: Vec<Row> = table.scan(query).await?.try_collect().await?;
/// assert_eq!(rows.iter().map(Row::key).collect::<Vec<_>>(), [b"c", b"b"]);
/// # Ok(client.close().await?) }
/// ```
#[must_use = "a scan reads nothing until it is asked for a row"]
pub struct Scan(State);

enum State {
    Draining(Reader),
    Fetching(Reply<'static, Reader>),
    Ended,
}

struct Reader {
    stream: Box<dyn RowStream>,
    context: Box<Context>,
    rows: RowCollector,
    progress: Progress,
}

impl Reader {
    /// A failure drops the reader, and with it the rows that the failed call left unconfirmed.
    async fn fetch(mut self) -> Result<Self> {
        self.progress = within(&self.context, self.stream.fill(&mut self.rows)).await?;
        Ok(self)
    }
}

impl Scan {
    pub(crate) fn new(stream: Box<dyn RowStream>, context: Context) -> Self {
        let rows = RowCollector::default();
        Self(State::Draining(Reader {
            stream,
            context: context.into(),
            rows,
            progress: Progress::More,
        }))
    }

    /// The next row, or `None` after the last.
    ///
    /// It is cancel-safe: if it loses a `select!` or times out, the next call goes on from there.
    #[inline]
    pub async fn next(&mut self) -> Result<Option<Row>> {
        poll_fn(|task| self.poll_row(task)).await
    }

    #[inline]
    fn poll_row(&mut self, task: &mut task::Context<'_>) -> Poll<Result<Option<Row>>> {
        loop {
            if let State::Draining(reader) = &mut self.0
                && let Some(row) = reader.rows.pop()
            {
                return Poll::Ready(Ok(Some(row)));
            }
            if let State::Fetching(fetch) = &mut self.0 {
                let fetched = ready!(fetch.as_mut().poll(task));
                self.0 = State::Ended;
                self.0 = State::Draining(fetched?);
                continue;
            }
            match mem::replace(&mut self.0, State::Ended) {
                State::Draining(reader) if reader.progress == Progress::More => {
                    self.0 = State::Fetching(Box::pin(reader.fetch()));
                }
                _ => return Poll::Ready(Ok(None)),
            }
        }
    }
}

impl Stream for Scan {
    type Item = Result<Row>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_row(task).map(Result::transpose)
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scan").finish_non_exhaustive()
    }
}
