//! The node as a [`Registry`]. A change is announced as one to a schema is, so a server's copy is
//! current for as long as its lease is.

use std::sync::Arc;

use ebla_model::{Context, RecordChanges, Records, Registry, Reply};
use ebla_tablet::Lsn;

use super::Node;
use crate::peer::Petition;

impl Registry for Node {
    fn records(&self) -> Reply<'_, Arc<Records>> {
        Box::pin(async {
            let server = self.server();
            if server.engine.check_running().is_err() {
                // It has been fenced and hears of no change, but may still be forwarding.
                return server.catalog.current_records().await;
            }
            let records = server.catalog.known_records();
            server.engine.confirm(Lsn::default()).await.map(|()| records)
        })
    }

    #[inline]
    fn records_at_hand(&self) -> Option<Arc<Records>> {
        self.with_server(|server| {
            let records = server.catalog.known_records();
            server.engine.is_trusted().then_some(records)
        })
    }

    fn change_records(&self, version: u64, changes: RecordChanges) -> Reply<'_, bool> {
        let petition = Petition::ChangeRecords(version, changes);
        Box::pin(async { self.petition(&Context::default(), petition).await })
    }
}
