//! Separate memory for calls that wait for each other.
//!
//! A forwarded call holds its memory while another node answers it. If that node's answer needed
//! the same memory, two nodes full of calls for each other would wait for ever. So each lane has a
//! [`Budget`] of its own, and a call that holds memory waits only for calls in later lanes.

use std::ops::Index;

use ebla_wire::transport::Method;

use crate::budget::Budget;

/// Nodes with little memory must still be able to tell each other of many tablets.
const CONTROL_MESSAGE_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Calls that the node may forward.
    Front,
    /// Reads and writes that it answers by itself.
    Direct,
    /// What keeps a cluster running. Such a call may lead to one in any lane but the first, this
    /// one included, so it holds memory only while it is being received.
    Control,
}

impl Lane {
    pub(crate) fn of(method: Method, is_direct: bool) -> Self {
        use Method::*;
        match method {
            PeerCall | ListMembers | Locate => Self::Control,
            _ if !is_direct => Self::Front,
            ReadRows | MutateRow | MutateRows | CheckAndMutateRow | ReadModifyWriteRow => {
                Self::Direct
            }
            GetSchema | SampleRowKeys => Self::Control,
            _ => Self::Front,
        }
    }
}

pub(crate) struct Budgets([Budget; 3]);

impl Budgets {
    /// The first lane has all of `bytes`, since on one machine the others stay empty. They take
    /// any request that it takes, for a forwarded one must not turn out to be too large.
    pub(crate) fn new(bytes: usize) -> Self {
        let front = Budget::new(bytes);
        let cost_max = front.cost_max();
        let direct = Budget::new(bytes / 2).stretching_to(cost_max);
        let control = Budget::new(bytes / 16).stretching_to(cost_max.max(CONTROL_MESSAGE_BYTES));
        Self([front, direct, control])
    }
}

impl Index<Lane> for Budgets {
    type Output = Budget;

    fn index(&self, lane: Lane) -> &Budget {
        &self.0[lane as usize]
    }
}
