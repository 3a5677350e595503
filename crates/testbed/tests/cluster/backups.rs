//! A backup outlives its table, its nodes and its store.

use ebla::{Query, Row, Table};
use ebla_testbed::{Cluster, Minio, Serve};

use crate::harness::{connect, eventually, with_short_lease};
use crate::ledger::busy;

async fn rows(table: &Table) -> Vec<Row> {
    let read = async || {
        let (mut scan, mut rows) = (table.scan(Query::all()).await?, Vec::new());
        while let Some(row) = scan.next().await? {
            rows.push(row);
        }
        ebla::Result::<_>::Ok(rows)
    };
    eventually("the table is read", read).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_restores_here_and_into_an_empty_cluster() {
    let at_once = |serve, _: &_| with_short_lease(serve).option("--undelete-window", "0");
    let mut cluster = Cluster::start(3, at_once).unwrap();
    let (ledger, mut traffic) = busy(&cluster.nodes).await;
    traffic.flows().await;
    let (client, before) = (connect(&cluster.nodes[1]).await, rows(&ledger.table).await);
    client.backups().create("b", ledger.table.id(), None).await.unwrap();
    traffic.finish(&cluster.nodes).await;
    let after = rows(&ledger.table).await;

    ledger.table.drop_all_rows().await.unwrap();
    ledger.table.compact().await.unwrap();
    ledger.table.delete().await.unwrap();
    cluster.nodes.clear();
    cluster.add_node().unwrap();
    let client = connect(&cluster.nodes[0]).await;
    let restored = rows(&client.backups().restore("b", "restored").await.unwrap()).await;
    let has = |rows: &[Row], row: &Row| rows.binary_search_by_key(&row.key(), Row::key).is_ok();
    assert!(!before.is_empty() && before.iter().all(|row| has(&restored, row)));
    assert!(restored.iter().all(|row| has(&after, row)));

    for live in [Cluster::PREFIX.to_owned(), format!("{}/inside", Cluster::PREFIX)] {
        let refusal = client.backups().export("b", &Minio::url(&live)).await.unwrap_err();
        assert!(refusal.message().contains("belongs to a database"), "{refusal}");
    }
    client.backups().export("b", &Minio::url("safe")).await.unwrap();
    cluster.nodes.clear();
    cluster.etcd.wipe().unwrap();
    cluster.serve =
        with_short_lease(Serve::on_bucket(&cluster.minio, "new").with_etcd(&cluster.etcd));
    (0..2).for_each(|_| cluster.add_node().unwrap());
    let client = connect(&cluster.nodes[1]).await;
    let table = client.backups().restore_from(&Minio::url("safe"), "b", "t").await.unwrap();
    assert_eq!(rows(&table).await, restored);
}
