//! `ReadRows`. A read holds one batch at a time, and fills the next only once that one is sent.
//!
//! A row that fits a message is sent whole, so it may be gathered over several fills. What a read
//! holds is counted without a gap from each fill to its send, and a long row needs a turn as well.

use std::pin::pin;
use std::time::Instant;

use bytes::Bytes;
use ebla_model::{Context, Progress, Result, RowStream};
use ebla_wire::data::ChunkEncoder;
use ebla_wire::data::read_rows::{self, Request};
use h2::Reason;

use crate::Door;
use crate::budget::{Batch, Budget};
use crate::call::Call;
use crate::closing::{SCAN_GRACE, stopping};

pub(crate) struct Scan {
    rows: Box<dyn RowStream>,
    encoder: ChunkEncoder,
    /// When the read began, if the client wants statistics.
    started: Option<Instant>,
}

impl Scan {
    /// Answers a read that one batch holds, and otherwise returns what is left to [`Self::run`].
    pub(crate) async fn start(
        door: &Door,
        context: &Context,
        call: &mut Call,
        message: Bytes,
    ) -> Result<Option<Box<Self>>> {
        let Request { table, query, wants_stats } = read_rows::decode_request(&message)?;
        let started = wants_stats.then(Instant::now);
        call.abort_reason = Reason::REFUSED_STREAM;
        let rows = call.wait(door.service.read(context, &table, query)).await??;
        let mut scan = Self { rows, encoder: ChunkEncoder::default(), started };
        match scan.fill(&door.budgets[call.lane], call, Batch::First).await? {
            Progress::More => {
                call.count_unsent(scan.encoder.memory_bytes());
                Ok(Some(Box::new(scan)))
            }
            Progress::Done => scan.finish(call).await.map(|()| None),
        }
    }

    /// Sends the batch that is filled, and all the rest.
    pub(crate) async fn run(
        mut self: Box<Self>,
        door: &Door,
        call: &mut Call,
        reports_scanned_keys: bool,
    ) -> Result<()> {
        let budget = &door.budgets[call.lane];
        let mut reported_key = Vec::new();
        let mut turn = None;
        loop {
            if reports_scanned_keys
                && self.encoder.is_empty()
                && !self.encoder.is_within_row()
                && let Some(key) = self.rows.last_skipped_key().filter(|key| *key != reported_key)
            {
                self.encoder.scanned(key);
                key.clone_into(&mut reported_key);
            }
            let batch = self.encoder.take();
            call.count_unsent(batch.capacity() + self.encoder.memory_bytes());
            if batch.is_empty() {
                // Nothing else would give way to other tasks, or notice that the client has left.
                call.wait(pin!(tokio::task::yield_now())).await?;
            }
            let sent = call.send(batch, false).await?;
            call.count_unsent(self.encoder.memory_bytes());
            if budget.has_room_for(Batch::Later) {
                self.encoder.recycle(sent);
            } else {
                // The scan is about to pause, and must not sit on a buffer.
                drop(sent);
            }
            if !self.encoder.is_within_row() {
                if door.closing.has_lasted(SCAN_GRACE) {
                    return Err(stopping());
                }
                turn = None;
            } else if turn.is_none() && self.encoder.holds_long_row() {
                turn = Some(call.wait(Box::pin(budget.long_row_turn())).await?);
            }
            if self.fill(budget, call, Batch::Later).await? == Progress::Done {
                return self.finish(call).await;
            }
        }
    }

    async fn fill(&mut self, budget: &Budget, call: &mut Call, batch: Batch) -> Result<Progress> {
        // Within a row, a read holds memory that only going on can free.
        if !budget.has_room_for(batch) && !self.encoder.is_within_row() {
            call.count_unsent(0);
            call.wait(Box::pin(budget.room_for(batch))).await?;
        }
        // Counted ahead, or any number of reads could wait for the disk and then fill at once.
        call.count_unsent(self.encoder.memory_bytes().max(ChunkEncoder::FULL_BYTES));
        call.wait(self.rows.fill(&mut self.encoder)).await?
    }

    async fn finish(&mut self, call: &mut Call) -> Result<()> {
        if let Some(started) = self.started {
            self.encoder.stats(self.rows.stats(), started.elapsed());
        }
        call.reply_with(self.encoder.take()).await
    }
}
