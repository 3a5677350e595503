//! The log of a server that is gone: either kind, in either kind of store.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use ebla_model::Result;
use ebla_store::{Directory, damaged};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::folder::replay::Trail;
use super::record::Record;
use super::shared::lease::TERM_WITH_DRIFT;
use super::shared::seal::{self, Sealed};
use super::shared::servers::{self, CONDEMNED, Floor, RETIRED, Span};
use crate::engine::Engine;
use crate::ids::{Lsn, ServerId, TableId, TabletKey};
use crate::tablet::stored;

const READS_AT_ONCE: usize = 24;

/// A log that can no longer grow.
pub struct DeadLog<'a> {
    engine: &'a Engine,
    server: ServerId,
    /// `None` for the log of a folder, which was copied here or whose lock is free.
    sealed: Option<Sealed>,
    /// The uptime at which the server's lease is sure to be over.
    lease_end: Duration,
}

/// Takes records a batch at a time, in order.
pub(crate) trait Visitor: Send {
    fn visit(&mut self, records: Vec<(Lsn, Record)>) -> impl Future<Output = Result<()>> + Send;
}

impl<'a> DeadLog<'a> {
    /// Seals the log of `server`. `None` if it has not been condemned.
    pub async fn seal(engine: &'a Engine, server: ServerId) -> Result<Option<Self>> {
        if server == ServerId::FOLDER {
            return Ok(Some(Self { engine, server, sealed: None, lease_end: Duration::ZERO }));
        }
        if !servers::is_condemned(&engine.store, server).await? {
            return Ok(None);
        }
        let lease_end = engine.runtime.uptime() + TERM_WITH_DRIFT;
        let sealed = Some(seal::seal(&engine.store, server).await?);
        Ok(Some(Self { engine, server, sealed, lease_end }))
    }

    /// Waits until the server, should it still be running, has stopped answering.
    pub async fn outlive_lease(&self) {
        let runtime = &self.engine.runtime;
        while self.lease_end > runtime.uptime() {
            runtime.sleep(self.lease_end.saturating_sub(runtime.uptime())).await;
        }
    }

    /// Gives `visitor` every record. Returns the seal that ended them, unless the log has none.
    pub(crate) async fn read(&self, visitor: &mut impl Visitor) -> Result<Option<u64>> {
        let (objects, server) = (&*self.engine.store.objects, self.server);
        let Some(sealed) = &self.sealed else {
            let mut trail = Trail::find(objects).await?;
            while let Some(name) = trail.next_name() {
                let bytes = objects.read(&name).await?;
                let bytes = bytes.ok_or_else(|| seal::changed_meanwhile(server))?;
                visitor.visit(Record::decode_all(trail.advance(&bytes)?)?).await?;
            }
            return Ok(None);
        };
        let read = move |span: Span| async move {
            objects.read(&span.name(server)).await.map(|bytes| (span, bytes))
        };
        let mut bodies =
            pin!(stream::iter(sealed.objects.clone()).map(read).buffered(READS_AT_ONCE));
        let mut last: Option<Lsn> = None;
        while let Some((span, bytes)) = bodies.try_next().await? {
            let name = span.name(server);
            let Some(bytes) = bytes else { return Err(self.explain_missing(sealed, &name).await?) };
            let Some(records) = seal::parse(server, &name, &bytes)? else {
                // Another sealer may have filled a number that the server had just truncated.
                if seal::floor(&self.engine.store, server).await?.1.floor >= span.first {
                    return Err(seal::changed_meanwhile(server));
                }
                return Ok(Some(span.first));
            };
            for &(lsn, _) in &records {
                if last.replace(lsn).is_some_and(|before| before.0 + 1 != lsn.0) {
                    return Err(damaged(&name, "its records do not follow those before it"));
                }
            }
            visitor.visit(Record::decode_all(records)?).await?;
        }
        if sealed.floor_version == RETIRED {
            Ok(None)
        } else {
            Err(seal::changed_meanwhile(server))
        }
    }

    async fn explain_missing(&self, sealed: &Sealed, name: &str) -> Result<ebla_model::Error> {
        let has_moved =
            seal::floor(&self.engine.store, self.server).await?.0 != sealed.floor_version;
        Ok(if has_moved {
            seal::changed_meanwhile(self.server)
        } else {
            damaged(name, "it is missing")
        })
    }

    /// Deletes the log unless a manifest still needs it, and says whether it is gone. The records
    /// of a table that `is_deleted` are not needed.
    pub async fn retire(&self, is_deleted: impl Fn(TableId) -> bool + Send) -> Result<bool> {
        let (store, server) = (&*self.engine.store, self.server);
        let mut last_records = LastRecords::default();
        let seal = self.read(&mut last_records).await?;
        last_records.0.retain(|tablet, _| !is_deleted(tablet.table));
        let needs = |(tablet, lsn)| stored::needs_record(store, tablet, server, lsn);
        let needs = stream::iter(last_records.0).map(needs).buffer_unordered(READS_AT_ONCE);
        if needs.try_any(std::future::ready).await? {
            return Ok(false);
        }
        if self.sealed.is_none() {
            // Oldest first, so that what is left never has a hole.
            for segment in store.objects.numbered::<3>(Directory::Log, &[]).await? {
                store.objects.delete(vec![Directory::Log.object(&segment)]).await?;
            }
            return Ok(true);
        }
        if let Some(seal) = seal {
            self.outlive_lease().await;
            let last_floor = Floor { floor: seal - 1, ..Floor::default() };
            store.put(&servers::series(&server).name(RETIRED), &last_floor).await?;
        }
        delete_remains(self.engine, server).await.map(|()| true)
    }
}

#[derive(Default)]
struct LastRecords(BTreeMap<TabletKey, Lsn>);

impl Visitor for LastRecords {
    async fn visit(&mut self, records: Vec<(Lsn, Record)>) -> Result<()> {
        self.0.extend(records.iter().map(|(lsn, record)| (record.tablet, *lsn)));
        Ok(())
    }
}

/// Deletes all of a retired server but what keeps it fenced.
async fn delete_remains(engine: &Engine, server: ServerId) -> Result<()> {
    let (store, series) = (&engine.store, servers::series(&server));
    let (RETIRED, Floor { floor, .. }) = seal::floor(store, server).await? else { return Ok(()) };
    let mut names = store.objects.names(Directory::Commits, &[server.0]).await?;
    names.retain(|name| *name != Span::single(floor + 1).name(server));
    let floors = store.versions(series).await?.into_iter().filter(|&number| number < CONDEMNED);
    names.extend(floors.map(|number| series.name(number)));
    store.objects.delete(names).await
}

/// Deletes what retired servers wrote too late, or what a crash left of them.
pub async fn sweep_retired_logs(engine: &Engine) -> Result<()> {
    let mut counts = BTreeMap::<_, usize>::new();
    for directory in [Directory::Commits, Directory::Servers] {
        for name in engine.store.objects.names(directory, &[]).await? {
            if let Some(numbers) = directory.numbers(&name) {
                *counts.entry(ServerId(numbers[0])).or_default() += 1;
            }
        }
    }
    for (server, standing) in servers::list(&engine.store).await? {
        // The seal, and the two documents that condemn and retire it.
        if standing == servers::Standing::Retired && counts.get(&server) > Some(&3) {
            delete_remains(engine, server).await?;
        }
    }
    Ok(())
}
