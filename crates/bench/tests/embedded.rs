//! The benchmark against an embedded database.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use clap::{Parser, ValueEnum};
use ebla::{Client, Family, Query, RowMutation, Schema, Table};
use ebla_bench::{Args, Workload, name_of};
use tempfile::TempDir;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

async fn database() -> (TempDir, Client) {
    let folder = tempfile::tempdir().unwrap();
    let client = Client::open(&folder).await.unwrap();
    (folder, client)
}

async fn bench(client: &Client, arguments: &str) -> Result<String, String> {
    let line = format!("bench --seconds 0.02 --in-flight 4 {arguments}");
    let command = Command::try_parse_from(line.split(' ')).unwrap();
    let mut printed = Vec::new();
    let outcome = ebla_bench::run_printing_to(command.args, client.clone(), &mut printed).await;
    outcome.map(|()| String::from_utf8(printed).unwrap()).map_err(|error| format!("{error:#}"))
}

async fn kept_table(client: &Client) -> Table {
    let printed = bench(client, "load --shape wide --rows 250 --tablets 3 --keep").await.unwrap();
    client.table(printed.split_whitespace().last().unwrap()).unwrap()
}

#[tokio::test]
async fn every_workload_passes_its_checks_and_leaves_nothing() {
    let (_folder, client) = database().await;
    let workloads: Vec<_> = Workload::value_variants().iter().map(name_of).collect();
    for shape in ["wide --rows 120", "versions --rows 2 --keys zipfian", "narrow --rows 1"] {
        bench(&client, &format!("{} scan --shape {shape}", workloads.join(" "))).await.unwrap();
    }
    bench(&client, "column-read scan --shape columns --rows 1").await.unwrap();
    assert!(client.tables().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_kept_table_holds_its_rows_for_a_later_run() {
    let (_folder, client) = database().await;
    let table = kept_table(&client).await;
    bench(&client, &format!("scan random-read --reuse {}", table.id())).await.unwrap();
    let (mut scan, mut cells) = (table.scan(Query::all()).await.unwrap(), Vec::new());
    while let Some(row) = scan.next().await.unwrap() {
        cells.push(row.cells().len());
    }
    assert_eq!(cells, [10; 250]);

    let refusal = bench(&client, &format!("load --reuse {}", table.id())).await.unwrap_err();
    assert_eq!(refusal, "load needs an empty table: leave out --reuse");
}

#[tokio::test]
async fn a_wrong_value_and_a_lost_row_are_caught() {
    let (_folder, client) = database().await;
    let (table, key) = (kept_table(&client).await, "r000000000000123");
    let scan = format!("scan --reuse {}", table.id());

    let mut value = table.get(key).await.unwrap().unwrap().value("f", "c00007").unwrap().to_vec();
    value[50] ^= 1;
    table.apply(RowMutation::new(key).set_at("f", "c00007", 1_000, value)).await.unwrap();
    assert_eq!(
        bench(&client, &scan).await.unwrap_err(),
        format!(
            "scan: wrong answer for the row {key}: column 7 has a value that was never written"
        )
    );

    table.apply(RowMutation::new(key).delete_row()).await.unwrap();
    assert!(bench(&client, &scan).await.unwrap_err().contains(key));
}

#[tokio::test]
async fn a_users_table_is_left_alone() {
    let (_folder, client) = database().await;
    let schema = Schema::default().with_family("f", Family::default());
    let table = client.create_table("ebla-bench-mine", schema).await.unwrap();
    let refusal = bench(&client, "update --reuse ebla-bench-mine").await.unwrap_err();
    assert!(refusal.contains("is not a benchmark's table"), "{refusal}");
    let printed = bench(&client, "--rows 10").await.unwrap();
    let ran = printed.lines().skip(2).filter_map(|line| line.split(' ').next());
    assert!(ran.eq(Workload::PAPER.iter().map(name_of)), "{printed}");
    assert!(table.scan(Query::all()).await.unwrap().next().await.unwrap().is_none());
}
