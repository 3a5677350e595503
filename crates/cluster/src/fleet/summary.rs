//! What the master tells of its cluster.

use std::time::Duration;

use ebla_model::{NodeSummary, Placement, Result, Status, TableName, TabletSummary};
use ebla_tablet::ServerId;
use futures_util::future::join_all;

use super::Fleet;
use crate::location::ROOT;
use crate::peer::Order;

/// A server that takes longer is shown as it was last heard.
const PATIENCE: Duration = Duration::from_millis(500);

impl Fleet {
    async fn hear_all(&self) {
        let known = self.until(|state| {
            Some(state.servers.keys().copied().collect::<Vec<_>>()).filter(|it| !it.is_empty())
        });
        let hear = async {
            let reports =
                known.await.into_iter().map(|id| self.order_and_hear(id, Order::Report(None)));
            join_all(reports.collect::<Vec<_>>()).await
        };
        self.engine.runtime.within(PATIENCE, hear).await;
    }

    /// Whether some rows of a table are known to be past serving.
    pub(crate) fn has_damage(&self, name: &TableName) -> bool {
        let state = self.state.lock();
        state.tables.id(name).is_ok_and(|table| state.damaged.keys().any(|place| place.0 == table))
    }

    pub(crate) async fn status(&self) -> Status {
        self.hear_all().await;
        // The roster is borrowed under the state elsewhere, so it must be let go first.
        let roster = self.membership.roster().borrow().clone();
        let state = &mut *self.state.lock();
        let unknown_tablets = state.map.incomplete_tables().len();
        let root = state.tables.id(&ROOT).ok().and_then(|root| state.map.of_table(root).next());
        let root = root.and_then(|entry| state.address_of(entry));
        let nodes = roster.members.iter().filter_map(|member| {
            let server = state.servers.get(&ServerId(member.id))?;
            let tablets = server.tablets.iter().filter(|(key, _)| state.tables.is_live(key.table));
            Some(NodeSummary {
                address: Some(server.address.clone()),
                is_master: member.id == self.engine.server.0,
                serves_root: root == Some(&server.address),
                is_draining: server.is_draining,
                tablets: tablets.clone().count() as u64,
                load: tablets.map(|&(_, load)| load).sum(),
            })
        });
        Status {
            nodes: nodes.collect(),
            unassigned_tablets: (state.map.waiting().len() + unknown_tablets) as u64,
        }
    }

    pub(crate) async fn tablets(&self, name: &TableName) -> Result<Vec<TabletSummary>> {
        let table = self.server.catalog.current().await?.id(name)?;
        self.follow_catalog();
        self.hear_all().await;
        let complete =
            self.until(|state| (!state.map.incomplete_tables().contains(&table)).then_some(()));
        self.engine.runtime.within(PATIENCE, complete).await;
        let state = self.state.lock();
        let summaries = state.map.of_table(table).map(|entry| TabletSummary {
            range: entry.range.clone(),
            placement: state
                .address_of(entry)
                .cloned()
                .map_or(Placement::Unassigned, Placement::Node),
            load: entry.load,
        });
        Ok(summaries.collect())
    }
}
