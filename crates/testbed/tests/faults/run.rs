//! A cluster under traffic, with splits and compactions going on, from its start to a last read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ebla::{Client, Family, GcRule, Placement, Schema, Service, Table};
use ebla_remote::Connection;
use fastrand::Rng;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use crate::clients::{Caller, Journal, LANES, Notes, key};
use crate::rig::{NODES, Rig};

const CALLERS_PER_DOOR: usize = 3;
/// How long a busy machine may take to serve again.
const PATIENCE: Duration = Duration::from_secs(60);

/// What was done to the table meanwhile.
#[derive(Default)]
pub(crate) struct Chores {
    pub(crate) splits: u64,
    pub(crate) compactions: u64,
    /// How often a tablet was found on another node than at the look before.
    pub(crate) moves: usize,
}

pub(crate) struct Run {
    pub(crate) rig: Rig,
    pub(crate) client: Client,
    journal: Arc<Journal>,
    is_stopping: Arc<AtomicBool>,
    callers: JoinSet<()>,
    chores: JoinHandle<Chores>,
}

impl Run {
    pub(crate) async fn start(folder: &Path, random: &mut Rng) -> Self {
        let rig = Rig::start(folder);
        let client = Client::connect(&rig.address(0)).await.unwrap();
        let family = || Family::new(GcRule::MaxVersions(1));
        let schema = Schema::default().with_family("a", family()).with_family("b", family());
        let splits = (1..LANES).map(|lane| key(lane, 0));
        let table = client.create_table_with_splits("rows", schema, splits).await.unwrap();
        let journal = Journal::new(table.name().clone());

        let mut doors: Vec<Arc<dyn Service>> = vec![client.service()];
        for node in 0..NODES {
            doors.push(Arc::new(Connection::connect(&rig.address(node)).await.unwrap()));
        }
        let (mut callers, is_stopping) = (JoinSet::new(), Arc::new(AtomicBool::new(false)));
        for id in 0..doors.len() * CALLERS_PER_DOOR {
            let door = doors[id % doors.len()].clone();
            let caller = Caller { id, door, journal: journal.clone() };
            let (mut random, is_stopping) = (random.fork(), is_stopping.clone());
            callers.spawn(async move {
                while !is_stopping.load(Relaxed) {
                    caller.take_turn(&mut random).await;
                }
            });
        }
        let chores = do_chores(table, journal.clone(), random.fork(), is_stopping.clone());
        Self { rig, client, journal, is_stopping, callers, chores: tokio::spawn(chores) }
    }

    /// Waits until every lane has taken a change that was sent after now, and returns how long.
    pub(crate) async fn recovery(&mut self) -> Duration {
        let (began, since) = (Instant::now(), self.journal.now());
        while self.journal.lanes().iter().any(|lane| lane.changed < since) {
            if let Some(ended) = self.callers.try_join_next() {
                ended.unwrap();
            }
            if began.elapsed() > PATIENCE {
                let status = self.client.with_timeout(Duration::from_secs(5)).status().await;
                panic!("some rows take no writes {PATIENCE:?} after the faults: {status:#?}");
            }
            sleep(Duration::from_millis(20)).await;
        }
        began.elapsed()
    }

    /// Ends the traffic. Then reads every row that was ever in use, so that a lost write shows.
    pub(crate) async fn finish(mut self) -> (Notes, Chores, Rig) {
        self.recovery().await;
        self.is_stopping.store(true, Relaxed);
        let id = self.callers.join_all().await.len();
        let chores = self.chores.await.unwrap();
        let auditor = Caller { id, door: self.client.service(), journal: self.journal.clone() };
        assert!(auditor.scan(PATIENCE, [0; LANES], false).await, "the last read failed");
        (std::mem::take(&mut self.journal.notes.lock()), chores, self.rig)
    }
}

async fn do_chores(
    table: Table,
    journal: Arc<Journal>,
    mut random: Rng,
    is_stopping: Arc<AtomicBool>,
) -> Chores {
    let table = table.with_timeout(Duration::from_secs(10));
    let (mut chores, mut placed) = (Chores::default(), BTreeMap::new());
    while !is_stopping.load(Relaxed) {
        let lane = random.usize(..LANES);
        match random.u8(..10) {
            0 => {
                let in_use = key(lane, journal.lanes()[lane].generation);
                chores.splits += u64::from(table.split(in_use).await.is_ok());
            }
            1 => chores.compactions += u64::from(table.compact().await.is_ok()),
            _ => {}
        }
        if let Ok(mut tablets) = table.tablets().await {
            tablets.retain(|tablet| tablet.placement != Placement::Unassigned);
            for tablet in tablets {
                let before = placed.insert(tablet.range.start, tablet.placement.clone());
                chores.moves += usize::from(before.is_some_and(|it| it != tablet.placement));
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
    chores
}
