//! Which server should have which tablet: a pure function of their loads.
//!
//! A load has three parts: tablets, bytes and requests, each as a share of the mean server's. Every
//! choice lowers the sum of the squares of all servers' loads, so moves never go round in circles.

use ebla_model::Load;
use ebla_tablet::{ServerId, TabletKey};

/// Servers this close, as a share of the mean, are level.
const TOLERANCE: f64 = 0.08;
/// A move must close this many times its own weight, so that noise in a rate moves nothing back.
const MARGIN: f64 = 1.4;
/// Less than this on the mean server is not worth balancing.
const MEAN_BYTES_MIN: f64 = 64e6;
const MEAN_REQUESTS_MIN: f64 = 1000.0;
/// How many tablets a server gives or takes in one round. They wait for each other.
const MOVES_PER_SERVER_MAX: usize = 8;

/// A server, as the policy sees it.
pub(super) struct Server<'a> {
    pub(super) id: ServerId,
    pub(super) is_draining: bool,
    pub(super) tablets: &'a [(TabletKey, Load)],
    /// The sum of their loads.
    pub(super) load: Load,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Move {
    pub(super) tablet: TabletKey,
    pub(super) from: ServerId,
    pub(super) to: ServerId,
}

#[derive(Clone, Copy)]
struct Weight([f64; 3]);

impl Weight {
    fn dot(self, other: Self) -> f64 {
        self.0[0] * other.0[0] + self.0[1] * other.0[1] + self.0[2] * other.0[2]
    }

    fn plus(self, factor: f64, other: Self) -> Self {
        Self([0, 1, 2].map(|part| self.0[part] + factor * other.0[part]))
    }
}

/// The servers that take tablets, and what each will carry once the moves so far are made.
struct Scales<'a> {
    /// One over the mean server's load.
    unit: Weight,
    servers: Vec<&'a Server<'a>>,
    weights: Vec<Weight>,
}

fn unscaled(tablets: usize, load: Load) -> Weight {
    Weight([tablets as f64, load.bytes as f64, load.requests_per_second as f64])
}

impl<'a> Scales<'a> {
    fn new(all: &'a [Server<'a>], arriving: &[Load]) -> Self {
        let servers: Vec<_> = all.iter().filter(|server| !server.is_draining).collect();
        let loads = all.iter().map(|server| unscaled(server.tablets.len(), server.load));
        let loads = loads.chain(arriving.iter().map(|&load| unscaled(1, load)));
        let total = loads.fold(Weight([0.0; 3]), |total, load| total.plus(1.0, load));
        let least = [1.0, MEAN_BYTES_MIN, MEAN_REQUESTS_MIN];
        let unit = Weight(
            [0, 1, 2].map(|part| (total.0[part] / servers.len() as f64).max(least[part]).recip()),
        );
        let mut scales = Self { unit, servers, weights: Vec::new() };
        let weigh = |server: &&Server<'_>| scales.weigh(server.tablets.len(), server.load);
        scales.weights = scales.servers.iter().map(weigh).collect();
        scales
    }

    fn weigh(&self, tablets: usize, load: Load) -> Weight {
        let (Weight([count, bytes, requests]), Weight(unit)) = (unscaled(tablets, load), self.unit);
        Weight([count * unit[0], bytes * unit[1], requests * unit[2]])
    }

    /// Gives a tablet to the server that it burdens least, of those that `may_take` it.
    fn place(&mut self, tablet: Weight, may_take: impl Fn(usize) -> bool) -> Option<usize> {
        let burdens = self.weights.iter().map(|weight| weight.dot(tablet)).enumerate();
        let (index, _) =
            burdens.filter(|&(index, _)| may_take(index)).min_by(|a, b| a.1.total_cmp(&b.1))?;
        self.weights[index] = self.weights[index].plus(1.0, tablet);
        Some(index)
    }
}

/// A server for each of the tablets with these `loads`, unless all are draining.
pub(super) fn assign(servers: &[Server<'_>], loads: &[Load]) -> Option<Vec<ServerId>> {
    let mut scales = Scales::new(servers, loads);
    let mut heaviest_first: Vec<_> =
        loads.iter().map(|&load| scales.weigh(1, load)).enumerate().collect();
    heaviest_first.sort_by(|(_, a), (_, b)| b.dot(*b).total_cmp(&a.dot(*a)));
    let mut chosen = vec![ServerId::default(); loads.len()];
    for (index, weight) in heaviest_first {
        let server = scales.place(weight, |_| true)?;
        chosen[index] = scales.servers[server].id;
    }
    Some(chosen)
}

/// One round of moves: off draining servers first, and then from heavy servers to light ones.
pub(super) fn rebalance(servers: &[Server<'_>]) -> Vec<Move> {
    let mut scales = Scales::new(servers, &[]);
    let (mut moves, mut counts) = (Vec::new(), vec![0; scales.servers.len()]);
    for server in servers.iter().filter(|server| server.is_draining) {
        for &(tablet, load) in server.tablets.iter().take(4 * MOVES_PER_SERVER_MAX) {
            let has_room = |index: usize| counts[index] < MOVES_PER_SERVER_MAX;
            let Some(to) = scales.place(scales.weigh(1, load), has_room) else { break };
            counts[to] += 1;
            moves.push(Move { tablet, from: server.id, to: scales.servers[to].id });
        }
    }
    if moves.is_empty() {
        for part in [2, 1, 0] {
            level(&mut scales, part, &mut counts, &mut moves);
        }
    }
    moves
}

/// Moves tablets from the servers that are heaviest in one `part` of the load to the lightest.
fn level(scales: &mut Scales<'_>, part: usize, counts: &mut [usize], moves: &mut Vec<Move>) {
    let mut is_stuck = vec![false; counts.len()];
    loop {
        let by_weight = |&a: &usize, &b: &usize| {
            scales.weights[a].0[part].total_cmp(&scales.weights[b].0[part])
        };
        let givers = (0..counts.len())
            .filter(|&index| !is_stuck[index] && counts[index] < MOVES_PER_SERVER_MAX);
        let takers = (0..counts.len()).filter(|&index| counts[index] < MOVES_PER_SERVER_MAX);
        let (Some(from), Some(to)) = (givers.max_by(by_weight), takers.min_by(by_weight)) else {
            return;
        };
        let gap = scales.weights[from].plus(-1.0, scales.weights[to]);
        if gap.0[part] <= TOLERANCE {
            return;
        }
        let (source, mut best) = (scales.servers[from], (0.0, None));
        for &(tablet, load) in source.tablets {
            let weight = scales.weigh(1, load);
            let gain = weight.dot(gap) - MARGIN * weight.dot(weight);
            if gain > best.0 && !moves.iter().any(|planned| planned.tablet == tablet) {
                best = (gain, Some((tablet, weight)));
            }
        }
        let Some((tablet, weight)) = best.1 else {
            is_stuck[from] = true;
            continue;
        };
        for (index, factor) in [(from, -1.0), (to, 1.0)] {
            scales.weights[index] = scales.weights[index].plus(factor, weight);
            counts[index] += 1;
        }
        moves.push(Move { tablet, from: source.id, to: scales.servers[to].id });
    }
}
