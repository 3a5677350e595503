//! Deals with every server that the store knows: it is a member and hears of each change, or it is
//! condemned and sealed. The coordinator only hints at which; a mistake costs a failover, no more.

use std::time::Duration;

use ebla_model::Result;
use ebla_tablet::servers::{self, Standing};
use ebla_tablet::{DeadLog, ServerId, TableId};
use futures_util::future::{join_all, try_join_all};

use super::{Fleet, RETRY_PAUSE, TICK};
use crate::peer::Order;

/// The store is searched for strays this often, even with no reason to suspect one.
const ROUND_INTERVAL: Duration = Duration::from_secs(60);

impl Fleet {
    pub(super) async fn reap(&self) {
        loop {
            let pause = match self.condemn_absent_servers().await {
                Ok(()) => ROUND_INTERVAL,
                Err(error) => {
                    tracing::debug!("cannot tell which servers are dead: {error}");
                    TICK
                }
            };
            self.engine.runtime.within(pause, self.suspicion.notified()).await;
        }
    }

    async fn condemn_absent_servers(&self) -> Result<()> {
        // A server joins the roster before it enters the store, so it is read second.
        let (store, me) = (&self.engine.store, self.engine.server);
        let (trusted, fallen): (Vec<_>, Vec<_>) =
            servers::list(store).await?.into_iter().partition(|&(_, it)| it == Standing::Trusted);
        fallen.into_iter().for_each(|(server, standing)| self.note_fallen(server, standing));
        let roster = self.membership.confirm().await?;
        if roster.master().is_none_or(|master| master.id != me.0) {
            return Ok(());
        }
        let is_absent = |&server: &ServerId| {
            let is_lost = self.state.lock().servers.get(&server).is_some_and(|it| it.is_lost);
            server != me && (is_lost || roster.members.iter().all(|member| member.id != server.0))
        };
        let absent: Vec<_> =
            trusted.into_iter().map(|(server, _)| server).filter(is_absent).collect();
        let condemn = |server| async move {
            tracing::info!("server {server} is gone; its tablets go to the others");
            servers::condemn(store, server)
                .await
                .map(|()| self.note_fallen(server, Standing::Condemned))
        };
        try_join_all(absent.into_iter().map(condemn)).await.map(drop)
    }

    fn note_fallen(&self, server: ServerId, standing: Standing) {
        if !self.state.lock().is_condemned(server) {
            self.update(|state| state.note_condemned(server));
        }
        if standing == Standing::Condemned {
            self.chores.lock().dead_servers.insert(server);
        }
    }

    /// Returns once every server has acted on the catalog and on the schema of `table`, or of all
    /// tables, or can answer no more. One that enters the store later reads them for itself.
    pub(crate) async fn announce(&self, table: Option<TableId>) -> Result<()> {
        let announce = async {
            let all = loop {
                match servers::list(&self.engine.store).await {
                    Ok(all) => break all,
                    Err(_) => self.sleep(RETRY_PAUSE).await,
                }
            };
            let unretired = all.into_iter().filter(|&(_, standing)| standing != Standing::Retired);
            join_all(
                unretired
                    .map(|(server, _)| self.tell_or_outlive(server, table))
                    .collect::<Vec<_>>(),
            )
            .await;
            self.follow_catalog();
            Ok(())
        };
        self.in_office(announce).await
    }

    async fn tell_or_outlive(&self, server: ServerId, table: Option<TableId>) {
        loop {
            if !self.state.lock().is_condemned(server) {
                if self.order::<()>(server, Order::Refresh(table)).await.is_ok() {
                    return;
                }
                self.suspicion.notify_one();
            } else if let Ok(Some(log)) = DeadLog::seal(&self.engine, server).await {
                return log.outlive_lease().await;
            }
            self.sleep(RETRY_PAUSE).await;
        }
    }
}
