//! Long-running operations. Each is done when it is returned; the latest can be looked up again.

use std::collections::VecDeque;
use std::time::{SystemTime, UNIX_EPOCH};

use ebla_model::{Error, ErrorKind, Result, TableName};
use ebla_wire::admin::messages::{Table, UpdateTableMetadata};
use ebla_wire::google::longrunning::{Operation, operation};
use ebla_wire::transport::status::pack;
use parking_lot::Mutex;
use prost::Message;

/// Once the kept operations take more than this, the oldest are forgotten.
const KEPT_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Operations(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    operations: VecDeque<Operation>,
    bytes: usize,
    last_id: u128,
}

impl Operations {
    /// Records an `UpdateTable` that began at `started` and has resulted in `table`.
    pub(crate) fn updated(
        &self,
        name: &TableName,
        table: &Table,
        started: SystemTime,
    ) -> Operation {
        let now = SystemTime::now();
        let (start_time, end_time) = (Some(started.into()), Some(now.into()));
        let metadata = UpdateTableMetadata { name: name.to_string(), start_time, end_time };
        let response = pack("google.bigtable.admin.v2.Table", table);
        let mut kept = self.0.lock();
        // Taken from the clock, so that a restart does not reuse one.
        let micros = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        kept.last_id = micros.max(kept.last_id + 1);
        let operation = Operation {
            name: format!("operations/{name}/operations/{}", kept.last_id),
            metadata: Some(pack("google.bigtable.admin.v2.UpdateTableMetadata", &metadata)),
            done: true,
            result: Some(operation::Result::Response(response)),
        };
        while kept.bytes > KEPT_BYTES_MAX {
            kept.bytes -= kept.operations.pop_front().map_or(0, |oldest| oldest.encoded_len());
        }
        kept.bytes += operation.encoded_len();
        kept.operations.push_back(operation.clone());
        operation
    }

    pub(crate) fn get(&self, name: &str) -> Result<Operation> {
        let found = self.0.lock().operations.iter().find(|kept| kept.name == name).cloned();
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no operation {name:?}")))
    }
}
