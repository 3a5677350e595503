//! What a database tells of its nodes and tablets.

use std::iter::Sum;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::KeyRange;

/// Where a node is reached, as `HOST:PORT`.
pub type Address = Arc<str>;

/// Which node served a tablet when last heard of. It is only a hint: the node has the last word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The tablet's rows.
    pub range: KeyRange,
    /// Its node.
    pub node: Address,
}

/// How much a tablet holds and does, or all those of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// The size of the rows, in files and in memory.
    pub bytes: u64,
    /// Keys and ranges read and rows written, lately.
    pub requests_per_second: u64,
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), |sum, load| Self {
            bytes: sum.bytes + load.bytes,
            requests_per_second: sum.requests_per_second + load.requests_per_second,
        })
    }
}

/// One tablet of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TabletSummary {
    /// Its rows.
    pub range: KeyRange,
    /// Who serves it.
    pub placement: Placement,
    /// Its size and traffic.
    pub load: Load,
}

/// Who serves a tablet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// The one process of a database on one machine.
    Local,
    /// A node of a cluster.
    Node(Address),
    /// Nobody, for now: it is being moved or recovered.
    Unassigned,
}

/// One node of a database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSummary {
    /// Where it is reached. `None` for the one process of a database on one machine.
    pub address: Option<Address>,
    /// Whether it is the master.
    pub is_master: bool,
    /// Whether it serves the root tablet.
    pub serves_root: bool,
    /// Whether it is giving up its tablets, and takes no more.
    pub is_draining: bool,
    /// How many tablets it serves.
    pub tablets: u64,
    /// Their size and traffic.
    pub load: Load,
}

/// A database at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Its nodes, in the order in which they joined.
    pub nodes: Vec<NodeSummary>,
    /// How many tablets are being moved or recovered.
    pub unassigned_tablets: u64,
}
