//! The tablets of one table that a server has, and which of them holds a key.
//!
//! A route is only a hint. A tablet that has been split, released or deleted says so, and the
//! caller asks again; by then the route has changed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use ebla_model::order::compare;
use ebla_model::{Error, ErrorKind, KeyRange, Result, Schema, TableName};
use ebla_tablet::{Engine, Layout, Lsn, Outcome, ScanPosition, TableId, Tablet};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::write::outcome_unknown;
use crate::location::ROOT;

pub(super) struct Table {
    pub(super) engine: Arc<Engine>,
    pub(super) id: TableId,
    name: TableName,
    /// Whether it has been deleted. It may still be brought back.
    is_hidden: AtomicBool,
    /// Shared by splits, and taken whole to reach every tablet with a schema change or a deletion.
    shape: tokio::sync::RwLock<()>,
    /// `None` once the table is gone for good.
    routes: RwLock<Option<Routes>>,
    /// Why a table in a folder has gaps.
    pub(super) damage: OnceLock<Error>,
}

pub(super) struct Routes {
    layout: Arc<Layout>,
    /// In order. In a cluster there are gaps between them.
    pub(super) tablets: Vec<Arc<Tablet>>,
}

impl Routes {
    /// The index of the tablet that holds `key`.
    #[inline]
    pub(super) fn index_of(&self, key: &[u8]) -> Option<usize> {
        let passed = self.tablets.partition_point(|tablet| !tablet.range().starts_after(key));
        passed.checked_sub(1).filter(|&index| !self.tablets[index].range().ends_by(key))
    }

    /// The index of the tablet that holds the keys just below `end`.
    fn index_below(&self, end: Option<&[u8]>) -> Option<usize> {
        let starts_below =
            |range: &KeyRange| end.is_none_or(|end| compare(&range.start, end).is_lt());
        let passed = self.tablets.partition_point(|tablet| starts_below(tablet.range()));
        let reaches = |own: &Bytes| end.is_some_and(|end| compare(own, end).is_ge());
        passed
            .checked_sub(1)
            .filter(|&index| self.tablets[index].range().end.as_ref().is_none_or(reaches))
    }
}

impl Table {
    pub(super) fn new(
        engine: Arc<Engine>,
        id: TableId,
        name: TableName,
        layout: Arc<Layout>,
    ) -> Arc<Self> {
        let routes = RwLock::new(Some(Routes { layout, tablets: Vec::new() }));
        Arc::new(Self {
            engine,
            id,
            name,
            is_hidden: AtomicBool::new(false),
            shape: tokio::sync::RwLock::new(()),
            routes,
            damage: OnceLock::new(),
        })
    }

    /// Enters it in `by_name` if requests may reach it, and otherwise ends its scans.
    pub(super) fn set_reachable(
        self: &Arc<Self>,
        by_name: &mut BTreeMap<TableName, Arc<Self>>,
        is_live: bool,
    ) {
        self.is_hidden.store(!is_live, Ordering::Relaxed);
        if is_live {
            by_name.insert(self.name.clone(), self.clone());
        }
    }

    #[inline]
    pub(super) fn check_reachable(&self) -> Result<()> {
        if self.is_hidden.load(Ordering::Relaxed) {
            return Err(super::not_here(&self.engine, &self.name));
        }
        Ok(())
    }

    pub(super) fn not_here(&self) -> Error {
        self.damage.get().cloned().unwrap_or_else(|| super::not_here(&self.engine, &self.name))
    }

    /// The routes, under a lock that must be let go before any tablet is called.
    #[inline]
    pub(super) fn routes(&self) -> Result<MappedRwLockReadGuard<'_, Routes>> {
        RwLockReadGuard::try_map(self.routes.read(), Option::as_ref).map_err(|_| self.not_here())
    }

    fn change_routes(&self, change: impl FnOnce(&mut Routes)) {
        self.routes.write().as_mut().map(change);
    }

    pub(super) fn layout(&self) -> Result<Arc<Layout>> {
        Ok(self.routes()?.layout.clone())
    }

    /// The schema of `layout`, unless that refuses reads and writes.
    #[inline]
    pub(super) fn enabled<'a>(&self, layout: &'a Layout) -> Result<&'a Schema> {
        if layout.schema().disabled {
            let message = format!("table {:?} is disabled", self.name.as_str());
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        }
        Ok(layout.schema())
    }

    #[inline]
    pub(super) fn locate(&self, position: ScanPosition<'_>) -> Result<Arc<Tablet>> {
        let routes = self.routes()?;
        let index = match position {
            ScanPosition::From(key) => routes.index_of(key),
            ScanPosition::Below(end) => routes.index_below(end),
        };
        Ok(routes.tablets[index.ok_or_else(|| self.not_here())?].clone())
    }

    /// Whether any row of `range` is served here.
    pub(super) fn overlaps(&self, range: &KeyRange) -> bool {
        self.routes().is_ok_and(|routes| {
            let passed =
                routes.tablets.partition_point(|tablet| tablet.range().ends_by(&range.start));
            routes.tablets.get(passed).is_some_and(|tablet| tablet.range().overlaps(range))
        })
    }

    /// Has `act` done for every row of `range`, a tablet at a time. Where a tablet has gone, it is
    /// called again for those that took its place.
    pub(super) async fn for_each_tablet<F>(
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

    /// Puts `layout` in force, if it is newer, and then adds `arrivals` under it.
    pub(super) async fn install(
        &self,
        layout: &Arc<Layout>,
        arrivals: Vec<Arc<Tablet>>,
    ) -> Result<()> {
        let mut logged = Lsn::default();
        if self.layout()?.version() < layout.version() {
            let _shape = self.shape.write().await;
            let tablets = self.routes()?.tablets.clone();
            for tablet in tablets {
                logged = logged.max(tablet.install(layout).await);
            }
            self.change_routes(|routes| routes.layout = layout.clone());
        }
        for tablet in &arrivals {
            logged = logged.max(tablet.install(layout).await);
        }
        self.change_routes(|routes| {
            routes.tablets.extend(arrivals);
            routes.tablets.sort_by(|a, b| a.range().start.cmp(&b.range().start));
        });
        self.engine.announce_work();
        self.engine.confirm(logged).await.map_err(outcome_unknown)
    }

    pub(super) fn may_split(&self) -> bool {
        self.name != *ROOT
    }

    /// Splits the tablet that holds `key` there, unless it begins there or has just gone.
    pub(super) async fn split(&self, key: &Bytes) -> Result<()> {
        let _shape = self.shape.read().await;
        let parent = self.locate(ScanPosition::From(key))?;
        parent.split(key, |halves| self.replace(&parent, halves.into())).await
    }

    /// Stops routing to a tablet that is being released.
    pub(super) fn withdraw(&self, tablet: &Tablet) {
        self.replace(tablet, Vec::new());
    }

    fn replace(&self, tablet: &Tablet, successors: Vec<Arc<Tablet>>) {
        self.change_routes(|routes| {
            if let Some(index) = routes.index_of(&tablet.range().start) {
                routes.tablets.splice(index..=index, successors);
            }
        });
    }

    /// Ends a table that has been deleted, once its jobs have.
    pub(super) async fn discard(&self) {
        let _shape = self.shape.write().await;
        let routes = self.routes.write().take();
        for tablet in routes.into_iter().flat_map(|routes| routes.tablets) {
            tablet.discard().await;
        }
    }
}
