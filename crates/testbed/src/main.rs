//! What `cargo xtask cluster` runs: three nodes to try things on, until a signal ends them.

use anyhow::Result;
use ebla_testbed::{Cluster, Minio, program};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // Caught from the start, since a signal's default action would leave the servers behind.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;

    let cluster = Cluster::start(3, |serve, _| serve)?;
    describe(&cluster);
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    Ok(())
}

fn describe(Cluster { nodes, etcd, minio, .. }: &Cluster) {
    let (ebla, etcd_url, data) = (program("ebla"), etcd.url(), Minio::url(Cluster::PREFIX));
    let ebla = ebla.display();
    let servers = [("etcd", etcd.address, &etcd.process), ("MinIO", minio.address, &minio.process)];
    let node_rows = nodes.iter().map(|node| ("node", node.address, &node.process));
    for (name, address, process) in servers.into_iter().chain(node_rows) {
        println!("{name:6} {address}  pid {:<8} log {}", process.id(), process.log().display());
    }
    println!("\nAny node serves any client:");
    println!("  export BIGTABLE_EMULATOR_HOST={}\n  {ebla} status", nodes[0].address);
    println!("\nTo add a node:");
    for (name, value) in minio.variables() {
        println!("  export {name}={value}");
    }
    println!("  {ebla} serve --data {data} --etcd {etcd_url} --listen 127.0.0.1:0");
    println!("\nCtrl-C stops them all, and deletes their data.");
}
