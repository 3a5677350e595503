//! Real etcd, MinIO and Ebla processes on loopback, for tests and benchmarks.
//!
//! Each listens on a free port and keeps its data in a temporary folder. Dropping it kills the
//! process and deletes the folder. Every call blocks, for a bounded time.
//!
//! `cargo xtask` installs the programs, and names them in the variables that [`program`] reads.

mod cluster;
mod etcd;
mod minio;
mod node;
mod process;
mod proxy;

use std::path::PathBuf;

pub use cluster::Cluster;
pub use etcd::Etcd;
pub use minio::Minio;
pub use node::{Node, Serve};
pub use process::{Process, free_address};
pub use proxy::{Link, Proxy};

/// Nothing listens here, so whatever dials it fails at once.
pub const NOWHERE: &str = "127.0.0.1:1";

/// Keeps cloud clients on this machine. Left alone, they ask a metadata server for credentials,
/// report usage, and dial Google when they have no address.
pub const LOOPBACK_ONLY: [(&str, &str); 13] = [
    ("BIGTABLE_EMULATOR_HOST", NOWHERE),
    ("GCE_METADATA_HOST", NOWHERE),
    ("GCE_METADATA_IP", NOWHERE),
    ("NO_GCE_CHECK", "true"),
    ("METADATA_SERVER_DETECTION", "none"),
    ("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false"),
    ("CLOUDSDK_CORE_DISABLE_USAGE_REPORTING", "true"),
    ("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1"),
    ("MINIO_UPDATE", "off"),
    ("SPARK_LOCAL_IP", "127.0.0.1"),
    ("no_grpc_proxy", "127.0.0.1"),
];

/// The program that `TESTBED_<NAME>` names, or else the one called `name` on the path.
pub fn program(name: &str) -> PathBuf {
    std::env::var_os(format!("TESTBED_{}", name.to_uppercase())).unwrap_or(name.into()).into()
}
