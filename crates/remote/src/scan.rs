//! A read over the wire. If it breaks off, it asks again for the rows after the last it passed,
//! unless it is direct.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use ebla_model::{
    Context, KeyRange, Progress, Query, ReadStats, Reply, Result, RowSet, RowSink, RowStream,
    TableName, successor,
};
use ebla_wire::data::{ChunkDecoder, read_rows};
use ebla_wire::transport::{Method, headers};
use futures_util::FutureExt;
use http::HeaderValue;

use crate::channel::{Channel, STREAM_WINDOW_BYTES};
use crate::exchange::{Incoming, Outgoing};
use crate::retry::{Backoff, before};

static EBLA_FEATURES: LazyLock<HeaderValue> = LazyLock::new(|| headers::encode_features(true));
/// Google's emulator would report every row that a filter drops, in a message of its own.
static OTHER_FEATURES: LazyLock<HeaderValue> = LazyLock::new(|| headers::encode_features(false));

pub(crate) struct Scan {
    channel: Arc<Channel>,
    context: Context,
    table: TableName,
    query: Query,
    /// Absent from a failure or a shedding until the next request.
    incoming: Option<Incoming>,
    /// What came after the last message decoded, if it had arrived by then.
    ahead: Option<Result<Option<Bytes>>>,
    decoder: ChunkDecoder,
    backoff: Backoff,
}

impl Scan {
    /// Returns once the server has accepted the read.
    pub(crate) async fn start(
        channel: &Arc<Channel>,
        context: &Context,
        table: &TableName,
        query: Query,
    ) -> Result<Box<dyn RowStream>> {
        let mut scan = Box::new(Self {
            channel: Arc::clone(channel),
            context: context.clone(),
            table: table.clone(),
            query,
            incoming: None,
            ahead: None,
            decoder: ChunkDecoder::default(),
            backoff: Backoff::unless(context.is_direct),
        });
        scan.incoming = Some(before(context.deadline, scan.request()).await?);
        Ok(scan)
    }

    async fn request(&mut self) -> Result<Incoming> {
        let is_ebla = self.channel.is_ebla();
        let remaining = self.remaining()?;
        let query = remaining.as_ref().unwrap_or(&self.query);
        let encode = |out: &mut _| read_rows::encode_request(out, &self.table, query);
        let mut outgoing = Outgoing::new(&self.context, Method::ReadRows, encode)?;
        if is_ebla && !query.rows.ranges.is_empty() {
            outgoing.features = Some(EBLA_FEATURES.clone());
        } else if query.reversed {
            outgoing.features = Some(OTHER_FEATURES.clone());
        }
        loop {
            match outgoing.send(&self.channel).await {
                Ok(incoming) => return Ok(incoming),
                Err(error) => Box::pin(self.backoff.pause(error, self.context.deadline)).await?,
            }
        }
    }

    /// What is left of the query, if the read has made progress.
    fn remaining(&self) -> Result<Option<Query>> {
        let Some(passed) = self.decoder.passed_key() else { return Ok(None) };
        let ahead = if self.query.reversed {
            KeyRange { start: Bytes::new(), end: Some(Bytes::copy_from_slice(passed)) }
        } else {
            KeyRange { start: successor(passed), end: None }
        };
        let ranges = self.query.rows.to_ranges()?.into_iter();
        let ranges = ranges.map(|range| range.intersection(&ahead)).filter(|it| !it.is_empty());
        let rows = RowSet { keys: Vec::new(), ranges: ranges.map(Into::into).collect() };
        let returned = self.decoder.stats().rows_returned;
        let limit = self.query.limit.map(|limit| limit.saturating_sub(returned));
        Ok(Some(Query { rows, limit, filter: self.query.filter.clone(), ..self.query }))
    }

    /// Decodes one message at a time, so that an error never voids rows that came before it.
    async fn advance(&mut self, sink: &mut dyn RowSink) -> Result<Progress> {
        let incoming = match &mut self.incoming {
            Some(incoming) => incoming,
            None => {
                let incoming = Box::pin(self.request()).await?;
                self.incoming.insert(incoming)
            }
        };
        let next = match self.ahead.take() {
            Some(next) => next,
            None => incoming.next().await,
        };
        match next {
            Ok(Some(message)) => {
                let passed_before = self.decoder.keys_passed();
                self.decoder.decode(&message, sink).map_err(|error| incoming.garbled(error))?;
                if self.decoder.keys_passed() > passed_before {
                    self.backoff.reset();
                }
                // A short read thus ends in one call, and a node forwards it in one piece.
                self.ahead = incoming.next().now_or_never();
                if matches!(self.ahead, Some(Ok(None))) && self.decoder.finish().is_ok() {
                    return Ok(Progress::Done);
                }
            }
            Ok(None) => {
                self.decoder.finish().map_err(|error| incoming.garbled(error))?;
                return Ok(Progress::Done);
            }
            Err(error) => {
                self.shed();
                Box::pin(self.backoff.pause(error, self.context.deadline)).await?;
            }
        }
        Ok(Progress::More)
    }
}

impl RowStream for Scan {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(before(self.context.deadline, self.advance(sink)))
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        self.decoder.skipped_key()
    }

    fn stats(&self) -> ReadStats {
        self.decoder.stats()
    }

    fn window_bytes(&self) -> usize {
        let message = self.ahead.iter().flatten().flatten().map(Bytes::len).sum::<usize>();
        self.incoming.as_ref().map_or(0, |_| STREAM_WINDOW_BYTES as usize + message)
    }

    fn shed(&mut self) {
        (self.incoming, self.ahead) = (None, None);
        self.decoder.restart();
    }
}
