//! Work that a user asks for on a range of a table, as far as this server's tablets reach.

use std::sync::Arc;

use ebla_model::{Error, KeyRange, Result, TableName};
use ebla_tablet::{Lsn, Outcome, Tablet};
use parking_lot::Mutex;

use super::Server;
use super::table::Table;
use super::write::outcome_unknown;
use crate::peer::{Work, Worked};

impl Server {
    /// Fails only if it got nowhere. If it stops short, the caller asks again for the rest.
    pub(crate) async fn work(
        &self,
        table: &TableName,
        range: &KeyRange,
        work: Work,
    ) -> Result<Worked> {
        let (table, worked) = (&*self.table(table)?, Mutex::new(Worked::new()));
        let act = |tablet: Arc<Tablet>| async {
            let tablet = tablet;
            let outcome = perform(table, &tablet, range, work).await?;
            if outcome == Outcome::Done {
                worked.lock().push((tablet.range().clone(), tablet.status().bytes()));
            }
            Ok(outcome)
        };
        let outcome = table.for_each_tablet(range, act).await;
        if worked.lock().is_empty() {
            outcome?;
        }
        // A server that has been replaced would call an empty hole dropped.
        self.engine.confirm(Lsn::default()).await.map_err(outcome_unknown)?;
        // Maintenance tries again, and reports it, if this fails.
        _ = self.collect_files().await;
        Ok(worked.into_inner())
    }
}

async fn perform(table: &Table, tablet: &Tablet, range: &KeyRange, work: Work) -> Result<Outcome> {
    match work {
        Work::Flush => {
            tablet.flush().await?;
            tablet.merge().await.map(|()| Outcome::Done)
        }
        Work::Compact => tablet.compact().await,
        Work::DropRows => tablet.drop_rows(range).await,
        Work::Split if !table.may_split() => Err(Error::invalid("the root tablet never splits")),
        Work::Split if tablet.range().start == range.start => Ok(Outcome::Done),
        Work::Split => table.split(&range.start).await.map(|()| Outcome::Moved),
        Work::Measure => table.enabled(&*table.layout()?).map(|_| Outcome::Done),
    }
}
