//! A disk that is really full: a small tmpfs, which only this test and its servers see.

use std::path::Path;
use std::process::Command;

use ebla::{ErrorKind, Query, RowMutation, Table};
use ebla_testbed::{Node, Serve};

use crate::{connect, create_table, noise, until};

const MOUNT_POINT: &str = "FULL_DISK_MOUNT_POINT";
const VALUE_BYTES: usize = 64 << 10;

fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// Writes rows in order, and knows which were acknowledged.
#[derive(Default)]
struct Ledger {
    next: u64,
    acknowledged: Vec<u64>,
    refused: Vec<u64>,
}

impl Ledger {
    async fn write(&mut self, table: &Table) -> ebla::Result<()> {
        let row = self.next;
        self.next += 1;
        let write = RowMutation::new(row.to_be_bytes()).set("f", "", noise(row, VALUE_BYTES));
        let outcome = table.apply(write).await;
        match outcome.as_ref().map_err(ebla::Error::kind) {
            Ok(()) => self.acknowledged.push(row),
            Err(ErrorKind::ResourceExhausted) => self.refused.push(row),
            Err(kind) => assert_eq!(kind, ErrorKind::Unknown, "{outcome:?}"),
        }
        outcome
    }

    /// The write that meets the full disk may yet take effect. Those after it are refused.
    async fn write_until_refused(&mut self, table: &Table) {
        let refused = self.refused.len();
        while self.refused.len() == refused {
            assert!(self.next < 10_000, "the disk fills up");
            if let Err(error) = self.write(table).await {
                assert!(error.message().contains("No space left"), "{error}");
            }
        }
    }

    async fn audit(&self, table: &Table) {
        let keys = |rows: &[u64]| Query::keys(rows.iter().map(|row| row.to_be_bytes()));
        let mut rows = table.scan(keys(&self.acknowledged)).await.unwrap();
        for &row in &self.acknowledged {
            let read = rows.next().await.unwrap().expect("an acknowledged row");
            assert!(read.value("f", "").unwrap() == noise(row, VALUE_BYTES), "row {row}");
        }
        assert!(table.scan(keys(&self.refused)).await.unwrap().next().await.unwrap().is_none());
    }
}

async fn start(serve: &Serve) -> (Node, Table) {
    let node = serve.start().unwrap();
    let table = connect(&node).await.table("t").unwrap();
    (node, table)
}

/// Takes whatever room is left.
fn fill(file: &Path) {
    let mut file = std::fs::File::options().append(true).create(true).open(file).unwrap();
    let error = std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

#[tokio::test]
async fn writes_are_refused_reads_go_on_and_writes_resume() {
    let Some(disk) = std::env::var_os(MOUNT_POINT) else {
        // The test runs again in namespaces of its own, where it may mount without being root.
        let disk = tempfile::tempdir().unwrap();
        return succeed(
            Command::new("unshare")
                .args(["--map-root-user", "--mount"])
                .arg(std::env::current_exe().unwrap())
                .args(["--no-capture", "full_disk::"])
                .env(MOUNT_POINT, disk.path()),
        );
    };
    succeed(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m", "tmpfs"]).arg(&disk));
    let ballast = Path::new(&disk).join("ballast");
    std::fs::write(&ballast, vec![0; 40 << 20]).unwrap();
    let serve = Serve::on(Path::new(&disk).join("data")).option("--memory", "32MiB");
    let mut node = serve.start().unwrap();
    let (mut table, mut ledger) = (create_table(&node).await, Ledger::default());
    ledger.write_until_refused(&table).await;
    ledger.audit(&table).await;

    node.process.kill();
    fill(&ballast);
    (node, table) = start(&serve).await;
    ledger.audit(&table).await;
    ledger.write_until_refused(&table).await;
    ledger.audit(&table).await;

    std::fs::remove_file(&ballast).unwrap();
    // The log and the flush each notice the room at their next try. This many writes need both.
    let mut write_much = async || {
        for _ in 0..200 {
            ledger.write(&table).await?;
        }
        Ok::<_, ebla::Error>(())
    };
    until("writes resume", async || write_much().await.is_ok()).await;
    ledger.audit(&table).await;
    node.process.kill();
    let (mut node, table) = start(&serve).await;
    ledger.audit(&table).await;
    node.process.stop().unwrap();
    println!("{} writes acknowledged, {} refused", ledger.acknowledged.len(), ledger.refused.len());
}
