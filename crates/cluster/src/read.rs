//! Reads that cross tablets.

use std::sync::Arc;
use std::time::Instant;

use ebla_model::{
    Context, Error, ErrorKind, KeyRange, KeySample, Progress, Query, ReadStats, Reply, Result,
    RowSink, RowStream, Timestamp,
};
use ebla_tablet::{Engine, Lsn, Outcome, Scan, Tablet};

use crate::table::Table;

pub(crate) struct TableScan {
    engine: Arc<Engine>,
    table: Arc<Table>,
    deadline: Option<Instant>,
    scan: Scan,
}

impl TableScan {
    #[inline]
    pub(crate) fn new(
        engine: &Arc<Engine>,
        table: Arc<Table>,
        context: &Context,
        query: &Query,
    ) -> Result<Self> {
        let layout = table.layout()?;
        table.enabled(&layout)?;
        let scan = Scan::new(query, &layout, &context.families, engine.runtime.random())?;
        Ok(Self { engine: engine.clone(), table, deadline: context.deadline, scan })
    }

    /// Makes sure that what has expired by `time` stays so, even if the clock is set back across
    /// a crash. Reads matter more than that, so they go on if the log is failing.
    async fn secure_time(&self, range: &KeyRange, time: Timestamp) {
        let secure = async |tablet: Arc<Tablet>| match tablet.secure_time(time).await? {
            Some(lsn) => self.engine.durable(lsn).await.map(|()| Outcome::Done),
            None => Ok(Outcome::Moved),
        };
        _ = self.table.for_each_tablet(range, secure).await;
    }
}

impl RowStream for TableScan {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async move {
            self.scan.rest(&self.engine).await;
            self.engine.check_running()?;
            self.engine.runtime.check_deadline(self.deadline)?;
            let mut observed = Lsn::default();
            while let Some(position) = self.scan.position() {
                let tablet = self.table.locate(position)?;
                let reliance = self.scan.fill(&tablet, sink).await?;
                observed = observed.max(reliance.lsn);
                if let Some((range, time)) = reliance.time {
                    Box::pin(self.secure_time(&range, time)).await;
                }
                if sink.is_full() || self.scan.is_tired() {
                    break;
                }
            }
            self.engine.durable(observed).await.map_err(|fault| {
                Error::new(
                    ErrorKind::Unavailable,
                    format!("a write to these rows is not durable: {fault}"),
                )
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

/// The end of each tablet, with the bytes up to there.
pub(crate) fn sample_keys(table: &Table) -> Result<Vec<KeySample>> {
    table.enabled(&*table.layout()?)?;
    let (tablets, mut offset_bytes) = (table.routes()?.tablets.clone(), 0);
    let samples = tablets.iter().map(|tablet| {
        let status = tablet.status();
        offset_bytes +=
            status.stored_bytes + status.active_bytes + status.frozen_bytes.unwrap_or(0);
        KeySample { key: tablet.range().end.clone().unwrap_or_default(), offset_bytes }
    });
    Ok(samples.collect())
}
