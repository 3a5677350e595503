//! Reads that cross a server's tablets.

use std::sync::Arc;
use std::time::Instant;

use ebla_model::{
    Context, Error, ErrorKind, KeyRange, Progress, Query, ReadStats, Reply, Result, RowSink,
    RowStream, TableName, Timestamp,
};
use ebla_tablet::{Lsn, Outcome, Scan, Tablet};

use super::Server;
use super::table::Table;

pub(crate) struct TableScan {
    table: Arc<Table>,
    deadline: Option<Instant>,
    scan: Scan,
    /// The tablet of a row that is half given. It is finished even if the tablet has gone.
    within: Option<Arc<Tablet>>,
}

impl TableScan {
    #[inline]
    pub(crate) fn new(
        server: &Server,
        table: &TableName,
        context: &Context,
        query: &Query,
    ) -> Result<Self> {
        let table = server.table(table)?;
        let layout = table.layout()?;
        table.enabled(&layout)?;
        let scan = Scan::new(query, &layout, &context.readable, table.engine.runtime.random())?;
        Ok(Self { table, deadline: context.deadline, scan, within: None })
    }

    /// The files of a tablet that has left this server may have been collected, which is no damage.
    async fn explain(&self, tablet: &Tablet, error: Error) -> Error {
        if error.kind() != ErrorKind::DataLoss || !self.table.engine.store.is_shared() {
            return error;
        }
        match self.table.engine.confirm(Lsn::default()).await {
            Err(fenced) => fenced,
            Ok(()) if tablet.is_retired() => self.table.not_here(),
            Ok(()) => error,
        }
    }

    /// Makes sure that what has expired by `time` stays so, even if the clock is set back across
    /// a crash. Reads matter more than that, so they go on if the log is failing.
    async fn secure_time(&self, range: &KeyRange, time: Timestamp) {
        let secure = async |tablet: Arc<Tablet>| match tablet.secure_time(time).await? {
            Some(lsn) => self.table.engine.confirm(lsn).await.map(|()| Outcome::Done),
            None => Ok(Outcome::Moved),
        };
        _ = self.table.for_each_tablet(range, secure).await;
    }
}

impl RowStream for TableScan {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async move {
            let engine = &*self.table.engine;
            self.scan.rest(engine).await;
            engine.check_running()?;
            self.table.check_reachable()?;
            engine.runtime.check_deadline(self.deadline)?;
            let (mut observed, mut has_begun) = (Lsn::default(), false);
            while let Some(position) = self.scan.position() {
                let tablet =
                    match self.within.take().map_or_else(|| self.table.locate(position), Ok) {
                        Ok(tablet) => tablet,
                        // The rows so far must count, so the next call is the one to fail.
                        Err(_) if has_begun => break,
                        Err(error) => return Err(error),
                    };
                has_begun = true;
                let reliance = match self.scan.fill(&tablet, sink).await {
                    Ok(reliance) => reliance,
                    Err(error) => return Err(Box::pin(self.explain(&tablet, error)).await),
                };
                self.within = self.scan.is_within_row().then_some(tablet);
                observed = observed.max(reliance.lsn);
                if let Some((range, time)) = reliance.time {
                    Box::pin(self.secure_time(&range, time)).await;
                }
                if sink.is_full() || self.scan.is_tired() {
                    break;
                }
            }
            engine.confirm(observed).await.map_err(|fault| {
                Error::new(ErrorKind::Unavailable, format!("cannot vouch for these rows: {fault}"))
            })?;
            Ok(if self.scan.position().is_some() { Progress::More } else { Progress::Done })
        })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        self.scan.last_skipped_key()
    }

    fn stats(&self) -> ReadStats {
        self.scan.stats()
    }
}
