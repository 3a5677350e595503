//! The master's real state and policy, on servers that exist only as lists of tablets.

use bytes::Bytes;
use ebla_tablet::{Epoch, TableId, TabletId};

use super::*;

const TABLE: TableId = TableId(1 << 32);

struct Simulation {
    state: State,
    servers: BTreeMap<ServerId, BTreeMap<TabletKey, TabletReport>>,
    reports: u64,
}

fn bound(index: u64) -> Bytes {
    if index == 0 { Bytes::new() } else { index.to_be_bytes().to_vec().into() }
}

impl Simulation {
    /// `place` gives each tablet's server and load.
    fn new(servers: u64, tablets: u64, mut place: impl FnMut(u64) -> (u64, Load)) -> Self {
        let servers = (1..=servers).map(|id| (ServerId(id), BTreeMap::new())).collect();
        let mut this = Self { state: State::default(), servers, reports: 0 };
        let name = "projects/p/instances/i/tables/t".parse().unwrap();
        this.state.set_tables(Tables::default().next(|it| _ = it.tables.insert(name, TABLE)));
        for index in 0..tablets {
            let (server, load) = place(index);
            let key = TabletKey { table: TABLE, id: TabletId(index) };
            let end = (index + 1 < tablets).then(|| bound(index + 1));
            let tablet = TabletReport {
                key,
                range: KeyRange { start: bound(index), end },
                epoch: Epoch(1),
                bytes: load.bytes,
                requests_per_second: Some(load.requests_per_second),
            };
            this.servers.get_mut(&ServerId(server)).unwrap().insert(key, tablet);
        }
        this.follow_roster();
        this.hear(this.servers.keys().copied().collect());
        this
    }

    fn follow_roster(&mut self) {
        let member = |id: &ServerId| Member { id: id.0, address: id.to_string().into() };
        self.state.set_members(&self.servers.keys().map(member).collect::<Vec<_>>());
    }

    fn report(&mut self, id: ServerId) -> Report {
        self.reports += 1;
        Report {
            sequence: self.reports,
            is_draining: self.state.servers[&id].is_draining,
            digest: 0,
            tablets: Some(self.servers[&id].values().cloned().collect()),
            released_files: Vec::new(),
        }
    }

    fn hear(&mut self, servers: BTreeSet<ServerId>) {
        for id in servers {
            let report = self.report(id);
            self.state.hear(id, report);
        }
    }

    fn give(&mut self, server: ServerId, mut tablet: TabletReport) {
        tablet.epoch.0 += 1;
        self.servers.get_mut(&server).unwrap().insert(tablet.key, tablet);
    }

    /// Kills a server, and returns how many others share its tablets, and how long the master took.
    #[expect(clippy::disallowed_methods, reason = "it times the code under test")]
    fn kill(&mut self, id: ServerId) -> (usize, std::time::Duration) {
        let mut tablets = self.servers.remove(&id).unwrap();
        let began = std::time::Instant::now();
        self.follow_roster();
        assert!(self.state.assign().is_empty(), "a server must be condemned first");
        self.state.note_condemned(id);
        let orders = self.state.assign();
        let took = began.elapsed();
        for (&server, entries) in &orders {
            entries.iter().for_each(|entry| self.give(server, tablets.remove(&entry.key).unwrap()));
        }
        assert!(tablets.is_empty());
        self.hear(orders.keys().copied().collect());
        orders.values().for_each(|entries| self.state.finish_open(entries));
        assert_eq!(self.state.map.waiting().len(), 0);
        assert_eq!(self.state.map.incomplete_tables(), []);
        (orders.len(), took)
    }

    /// Makes moves until the policy wants none, and returns how many there were.
    fn settle(&mut self) -> usize {
        let (mut count, mut touched) = (0, BTreeSet::new());
        loop {
            let moves = self.state.rebalance();
            if moves.is_empty() {
                self.hear(touched);
                return count;
            }
            count += moves.len();
            for Move { tablet, from, to } in moves {
                let moved = self.servers.get_mut(&from).unwrap().remove(&tablet).unwrap();
                self.give(to, moved);
                touched.extend([from, to]);
                // Only what the policy sees: two whole reports for each move would take minutes.
                let giver = self.state.servers.get_mut(&from).unwrap();
                let index = giver.tablets.iter().position(|&(key, _)| key == tablet).unwrap();
                let ((_, load), place) =
                    (giver.tablets.swap_remove(index), giver.places.swap_remove(index));
                giver.load.bytes -= load.bytes;
                giver.load.requests_per_second -= load.requests_per_second;
                let taker = self.state.servers.get_mut(&to).unwrap();
                taker.tablets.push((tablet, load));
                taker.places.push(place);
                taker.load = [taker.load, load].into_iter().sum();
            }
        }
    }

    /// How far the server that is furthest from the mean is, in bytes or in requests, as a share.
    fn imbalance(&self) -> f64 {
        let deviation = |part: fn(&Server) -> u64| {
            let parts = || self.state.servers.values().map(|server| part(server) as f64);
            let mean = parts().sum::<f64>() / self.servers.len() as f64;
            parts().map(|part| (part / mean - 1.0).abs()).fold(0.0, f64::max)
        };
        deviation(|it| it.load.bytes).max(deviation(|it| it.load.requests_per_second))
    }

    fn counts(&self) -> Vec<usize> {
        self.servers.values().map(BTreeMap::len).collect()
    }
}

#[test]
fn five_hundred_servers_with_a_million_tablets_recover_and_level() {
    let mut random = fastrand::Rng::with_seed(1);
    // Two servers are empty, ten hold larger tablets, and ten hold all the hot ones.
    let mut cluster = Simulation::new(500, 1_000_000, |_| {
        let server = random.u64(3..=500);
        let bytes = random.u64(100..200) * if server <= 12 { 1_400_000 } else { 1_000_000 };
        let is_hot = server > 490 && random.u8(..) < 8;
        let requests_per_second = if is_hot { random.u64(..2000) } else { random.u64(..50) };
        (server, Load { bytes, requests_per_second })
    });
    let moves = cluster.settle();
    assert!(cluster.imbalance() < 0.1, "{}", cluster.imbalance());
    assert!(moves < 15_000, "{moves} moves");

    let (heirs, took) = cluster.kill(ServerId(250));
    assert!(heirs > 50, "{heirs} servers share the recovery");
    assert!(cluster.imbalance() < 0.1, "{}", cluster.imbalance());
    println!(
        "{moves} moves; within {:.1}% of the mean; a dead server's tablets go to {heirs} in {took:?}",
        100.0 * cluster.imbalance()
    );
}

#[test]
fn a_new_server_gets_its_share_of_even_empty_tablets() {
    let mut cluster = Simulation::new(4, 12, |index| (index % 3 + 1, Load::default()));
    assert_eq!((cluster.settle(), cluster.counts()), (3, vec![3; 4]));
}

#[test]
fn one_hot_tablet_is_left_alone_rather_than_passed_round() {
    let load = |index| Load { bytes: 0, requests_per_second: if index == 0 { 90_000 } else { 10 } };
    let mut cluster = Simulation::new(3, 9, |index| (index % 3 + 1, load(index)));
    cluster.settle();
    assert!(
        cluster.servers[&ServerId(1)].contains_key(&TabletKey { table: TABLE, id: TabletId(0) })
    );
    assert_eq!(cluster.settle(), 0);
}

#[test]
fn a_draining_server_is_emptied_and_given_nothing() {
    let mut cluster = Simulation::new(3, 90, |index| (index % 3 + 1, Load::default()));
    cluster.state.servers.get_mut(&ServerId(1)).unwrap().is_draining = true;
    cluster.settle();
    assert_eq!(cluster.counts(), [0, 45, 45]);
    cluster.kill(ServerId(2));
    assert_eq!(cluster.counts(), [0, 90]);
    cluster.kill(ServerId(3));
    assert_eq!(cluster.counts(), [90], "unless it is the last");
}

#[test]
fn late_news_does_not_undo_a_move_or_a_split() {
    let mut cluster = Simulation::new(2, 1, |_| (1, Load::default()));
    let (first, second, late) = (ServerId(1), ServerId(2), cluster.report(ServerId(1)));
    let (_, parent) = cluster.servers.get_mut(&first).unwrap().pop_first().unwrap();
    let (low, high) = parent.range.split_at(&"m".into());
    let half = |id, range| TabletReport {
        key: TabletKey { table: TABLE, id: TabletId(id) },
        range,
        ..parent.clone()
    };
    cluster.give(second, half(7, low));
    cluster.hear([second].into());
    assert_eq!(cluster.state.map.incomplete_tables(), [TABLE]);
    cluster.state.hear(first, late);
    cluster.give(second, half(8, high));
    cluster.hear([second].into());
    let holders: Vec<_> = cluster.state.map.of_table(TABLE).map(|entry| entry.holder).collect();
    assert_eq!(holders, [Holder::Serving(second); 2]);
    assert_eq!(cluster.state.map.incomplete_tables(), []);
}
