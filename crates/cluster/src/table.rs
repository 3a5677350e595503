//! Routing: which tablet of a table holds a key.
//!
//! A route is only a hint. A tablet that has been split or deleted says so, and the caller asks
//! again; by then the route has changed.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, KeyRange, Result, Schema, TableName};
use ebla_tablet::{Layout, Outcome, ScanPosition, TableId, Tablet};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

pub(crate) struct Table {
    pub(crate) id: TableId,
    pub(crate) name: TableName,
    /// Shared by splits, and taken whole to reach every tablet with a schema change or a deletion.
    pub(crate) shape: tokio::sync::RwLock<()>,
    /// `None` once the table is deleted.
    routes: RwLock<Option<Routes>>,
}

pub(crate) struct Routes {
    pub(crate) layout: Arc<Layout>,
    /// In order, holding every key once.
    pub(crate) tablets: Vec<Arc<Tablet>>,
}

impl Routes {
    /// The index of the tablet that holds `key`.
    #[inline]
    pub(crate) fn index_of(&self, key: &[u8]) -> usize {
        self.tablets[1..].partition_point(|tablet| !tablet.range().starts_after(key))
    }

    fn index_below(&self, end: Option<&[u8]>) -> usize {
        self.tablets[1..]
            .partition_point(|tablet| end.is_none_or(|end| *tablet.range().start < *end))
    }
}

pub(crate) fn not_found(name: &TableName) -> Error {
    Error::new(ErrorKind::NotFound, format!("table {:?} not found", name.as_str()))
}

impl Table {
    pub(crate) fn new(id: TableId, name: TableName, routes: Routes) -> Arc<Self> {
        Arc::new(Self {
            id,
            name,
            shape: tokio::sync::RwLock::new(()),
            routes: RwLock::new(Some(routes)),
        })
    }

    /// The routes, under a lock that must be let go before any tablet is called.
    #[inline]
    pub(crate) fn routes(&self) -> Result<MappedRwLockReadGuard<'_, Routes>> {
        RwLockReadGuard::try_map(self.routes.read(), Option::as_ref)
            .map_err(|_| not_found(&self.name))
    }

    pub(crate) fn layout(&self) -> Result<Arc<Layout>> {
        Ok(self.routes()?.layout.clone())
    }

    /// The schema of `layout`, unless that refuses reads and writes.
    #[inline]
    pub(crate) fn enabled<'a>(&self, layout: &'a Layout) -> Result<&'a Schema> {
        if layout.schema().disabled {
            let message = format!("table {:?} is disabled", self.name.as_str());
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        }
        Ok(layout.schema())
    }

    #[inline]
    pub(crate) fn locate(&self, position: ScanPosition<'_>) -> Result<Arc<Tablet>> {
        let routes = self.routes()?;
        let index = match position {
            ScanPosition::From(key) => routes.index_of(key),
            ScanPosition::Below(end) => routes.index_below(end),
        };
        Ok(routes.tablets[index].clone())
    }

    /// Has `act` done for every row of `range`, a tablet at a time. Where a tablet has moved,
    /// it is called again for those that took its place.
    pub(crate) async fn for_each_tablet<F>(
        &self,
        range: &KeyRange,
        act: impl Fn(Arc<Tablet>) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Outcome>>,
    {
        let mut next = Some(range.start.clone());
        while let Some(key) = next.clone().filter(|key| !range.ends_by(key)) {
            let tablet = self.locate(ScanPosition::From(&key))?;
            let end = tablet.range().end.clone();
            if act(tablet).await? == Outcome::Done {
                next = end;
            }
        }
        Ok(())
    }

    pub(crate) fn set_layout(&self, layout: Arc<Layout>) {
        if let Some(routes) = &mut *self.routes.write() {
            routes.layout = layout;
        }
    }

    /// Splits the tablet that holds `key` there, unless it begins there or has just been split.
    pub(crate) async fn split(&self, key: &Bytes) -> Result<()> {
        let _shape = self.shape.read().await;
        self.locate(ScanPosition::From(key))?.split(key, |halves| self.publish(halves)).await
    }

    /// Puts the halves of a split in their parent's place.
    fn publish(&self, halves: [Arc<Tablet>; 2]) {
        if let Some(routes) = &mut *self.routes.write() {
            let parent = routes.index_of(&halves[0].range().start);
            routes.tablets.splice(parent..=parent, halves);
        }
    }

    /// Makes the table answer that it does not exist, and returns its tablets.
    pub(crate) fn withdraw(&self) -> Vec<Arc<Tablet>> {
        self.routes.write().take().map_or_else(Vec::new, |routes| routes.tablets)
    }
}
