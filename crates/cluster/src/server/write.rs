//! Writes: find the tablet, check the request against its schema, apply it, wait for the log.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{
    ConditionalMutation, Context, Error, ErrorKind, ModifyRule, Result, Row, RowMutation, TableName,
};
use ebla_tablet::{Layout, Lsn, ScanPosition, Tablet, Writer};

use super::Server;
use super::table::Table;

/// The log failed after a write had been queued, and may yet commit it.
pub(super) fn outcome_unknown(fault: Error) -> Error {
    Error::new(ErrorKind::Unknown, format!("the write may or may not take effect: {fault}"))
}

/// Whether the fault is the server's rather than one entry's.
fn stops_all_writes(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Unavailable | ErrorKind::ResourceExhausted | ErrorKind::DeadlineExceeded
    )
}

type Share = (Option<Arc<Tablet>>, Vec<usize>);

/// One request's writes to one table.
pub(crate) struct Write<'a> {
    table: Arc<Table>,
    context: &'a Context,
}

impl<'a> Write<'a> {
    #[inline]
    pub(crate) fn new(server: &Server, table: &TableName, context: &'a Context) -> Result<Self> {
        Ok(Self { table: server.table(table)?, context })
    }

    /// Runs `act` on the tablet that holds `key`, and reveals its outcome once all that it saw and
    /// wrote is durable.
    #[inline]
    async fn on_row<T>(
        &self,
        key: &[u8],
        act: impl AsyncFnOnce(&mut Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let (outcome, reached) = loop {
            let tablet = self.table.locate(ScanPosition::From(key))?;
            if let Some(mut writer) = tablet.writer(self.context).await? {
                self.table.enabled(writer.layout())?;
                let outcome = act(&mut writer).await;
                break (outcome, writer.finish()?);
            }
        };
        self.table.engine.confirm(reached).await.map_err(outcome_unknown)?;
        outcome
    }

    pub(crate) async fn mutate_row(&self, request: &RowMutation) -> Result<()> {
        let mutate = async |writer: &mut Writer<'_>| {
            request.check(writer.layout().schema(), &self.context.writable)?;
            writer.mutate(&[request]).await.map(drop)
        };
        self.on_row(&request.key, mutate).await
    }

    pub(crate) async fn check_and_mutate(&self, request: &ConditionalMutation) -> Result<bool> {
        let check_and_mutate = async |writer: &mut Writer<'_>| {
            request.check(writer.layout().schema(), &self.context.writable)?;
            writer.check_and_mutate(request).await
        };
        self.on_row(&request.key, check_and_mutate).await
    }

    pub(crate) async fn read_modify_write(&self, key: &Bytes, rules: &[ModifyRule]) -> Result<Row> {
        let modify = async |writer: &mut Writer<'_>| {
            ModifyRule::check_all(key, rules, writer.layout().schema(), &self.context.writable)?;
            writer.read_modify_write(key, rules).await
        };
        loop {
            if let Some(row) = self.on_row(key, modify).await? {
                return Ok(row);
            }
        }
    }

    /// Queues every tablet's share before it waits for any, so that one sync can serve them all.
    pub(crate) async fn mutate_rows(&self, batch: Vec<RowMutation>) -> Result<Vec<Result<()>>> {
        let layout = self.table.layout()?;
        let mut outcomes =
            RowMutation::check_batch(&batch, self.table.enabled(&layout)?, &self.context.writable)?;
        let mut pending: Vec<_> =
            (0..batch.len()).filter(|&index| outcomes[index].is_ok()).collect();
        let mut reached = Lsn::default();
        while !pending.is_empty() {
            let shares = self.share_out(&batch, &pending);
            pending.clear();
            for (tablet, indexes) in shares {
                let Some(tablet) = tablet else {
                    let not_here = Err(self.table.not_here());
                    indexes.iter().for_each(|&index| outcomes[index].clone_from(&not_here));
                    continue;
                };
                let entries: Vec<_> = indexes.iter().map(|&index| &batch[index]).collect();
                let mut done = 0;
                while done < entries.len() {
                    match self.apply_some(&tablet, &layout, &entries[done..], &mut reached).await {
                        Ok(None) => break,
                        Ok(Some(count)) => done += count,
                        Err(error) => {
                            let count =
                                if stops_all_writes(&error) { entries.len() - done } else { 1 };
                            indexes[done..][..count]
                                .iter()
                                .for_each(|&index| outcomes[index] = Err(error.clone()));
                            done += count;
                        }
                    }
                }
                pending.extend(&indexes[done..]);
            }
        }
        // Freed while it is still in the processor's cache, for the next request to use.
        drop(batch);
        if let Err(fault) = self.table.engine.confirm(reached).await {
            let unknown = Err(outcome_unknown(fault));
            outcomes
                .iter_mut()
                .filter(|outcome| outcome.is_ok())
                .for_each(|outcome| outcome.clone_from(&unknown));
        }
        Ok(outcomes)
    }

    /// The entries at `indexes`, by tablet, if that is here. Those of one row keep their order.
    fn share_out(&self, batch: &[RowMutation], indexes: &[usize]) -> Vec<Share> {
        let Ok(routes) = self.table.routes() else { return vec![(None, indexes.to_vec())] };
        let mut routed: Vec<_> =
            indexes.iter().map(|&index| (routes.index_of(&batch[index].key), index)).collect();
        routed.sort_unstable();
        let share = |routed: &[(Option<usize>, usize)]| {
            let tablet = routed[0].0.map(|tablet| routes.tablets[tablet].clone());
            (tablet, routed.iter().map(|&(_, index)| index).collect())
        };
        routed.chunk_by(|a, b| a.0 == b.0).map(share).collect()
    }

    /// Applies some of `entries`, which have passed the checks of `checked`, and returns how many.
    /// `None` if the tablet has gone. An error is the first entry's.
    async fn apply_some(
        &self,
        tablet: &Tablet,
        checked: &Layout,
        mut entries: &[&RowMutation],
        reached: &mut Lsn,
    ) -> Result<Option<usize>> {
        let Some(mut writer) = tablet.writer(self.context).await? else { return Ok(None) };
        if writer.layout().version() != checked.version() {
            entries = &entries[..1];
            entries[0].check(self.table.enabled(writer.layout())?, &self.context.writable)?;
        }
        let outcome = writer.mutate(entries).await;
        *reached = writer.finish()?.max(*reached);
        outcome.map(Some)
    }
}
