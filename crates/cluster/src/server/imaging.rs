//! A tablet server's part in backups: the images of its tablets, and the drafts that it is making.

use std::sync::Arc;

use ebla_model::{Result, TableName};
use ebla_tablet::{Lsn, ScanPosition, TableId, TabletImage};

use super::Server;
use crate::catalog::not_found;

/// Keeps a draft from being taken for abandoned.
pub(crate) struct Ticket {
    server: Arc<Server>,
    pub(crate) number: u64,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.server.tickets.lock().remove(&self.number);
    }
}

impl Server {
    pub(crate) fn new_ticket(self: &Arc<Self>) -> Ticket {
        let number = self.engine.runtime.random();
        self.tickets.lock().insert(number);
        Ticket { server: self.clone(), number }
    }

    pub(crate) fn is_making(&self, ticket: u64) -> bool {
        self.tickets.lock().contains(&ticket)
    }

    /// The image of the tablet that holds `key`, if `name` is still the table `id`.
    pub(crate) async fn image(
        &self,
        name: &TableName,
        id: TableId,
        key: &[u8],
    ) -> Result<TabletImage> {
        let table = self.table(name)?;
        let image = loop {
            if let Some(image) = table.locate(ScanPosition::From(key))?.image().await? {
                break image;
            }
        };
        // A server that has been replaced lacks writes, and may name files that are gone.
        self.engine.confirm(Lsn::default()).await?;
        if table.id == id { Ok(image) } else { Err(not_found(name)) }
    }
}
