//! Reads that gather a long row over several fills stay within the budget, however many they are.

use std::sync::Arc;

use ebla_grpc::Config;
use ebla_model::{Cell, Progress, ReadStats, Reply, RowSink, RowStream};
use ebla_wire::transport::Method;
use futures_util::future::join_all;
use parking_lot::Mutex;
use prost::Message;

use crate::harness::{Listening, merge};
use crate::messages::read_all;
use crate::raw::Raw;
use crate::stuck::Stuck;

const CELLS: usize = 40;
static VALUE: [u8; 95_000] = [7; _];
/// The engine, too, fills past a full sink within a row.
const CELLS_PER_FILL: usize = 4;

/// The bytes given to reads that have not ended.
#[derive(Default)]
struct Held {
    now: usize,
    peak: usize,
}

struct LongRow {
    given_cells: usize,
    held: Arc<Mutex<Held>>,
}

impl RowStream for LongRow {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async move {
            if self.given_cells == 0 {
                sink.start_row(b"r");
            }
            for _ in 0..CELLS_PER_FILL {
                let qualifier = &self.given_cells.to_be_bytes();
                sink.cell(Cell {
                    family: "f",
                    qualifier,
                    timestamp: 0,
                    value: &VALUE,
                    label: None,
                });
                self.given_cells += 1;
            }
            let mut held = self.held.lock();
            held.now += CELLS_PER_FILL * VALUE.len();
            held.peak = held.peak.max(held.now);
            if self.given_cells < CELLS {
                return Ok(Progress::More);
            }
            sink.end_row();
            Ok(Progress::Done)
        })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        None
    }

    fn stats(&self) -> ReadStats {
        ReadStats::default()
    }
}

impl Drop for LongRow {
    fn drop(&mut self) {
        self.held.lock().now -= self.given_cells * VALUE.len();
    }
}

#[tokio::test]
async fn many_reads_of_a_long_row_all_finish_within_the_budget() {
    let config = Config { request_bytes: 8 << 20, is_in_cluster: false };
    let held = Arc::new(Mutex::new(Held::default()));
    let shared = Arc::clone(&held);
    let rows = Stuck::reading(move || Box::new(LongRow { given_cells: 0, held: shared.clone() }));
    let door = Listening::start(Arc::new(rows), config).await;
    let raw = Raw::connect(door.address).await;
    let read =
        async || merge(raw.call(Method::ReadRows, read_all().encode_to_vec()).await.unwrap()).len();
    assert_eq!(join_all((0..48).map(|_| read())).await, [CELLS; 48]);
    let peak = held.lock().peak;
    assert!(peak <= config.request_bytes, "{peak} bytes were held at once");
}
