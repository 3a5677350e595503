//! The requests that make a specimen. Between them they leave every kind of stored thing.

use std::time::Duration;

use ebla_cluster::Node;
use ebla_model::{
    Aggregate, BackupRequest, Codec, Context, DeleteEnd, DeleteSpan, Family, GcRule, LocalityGroup,
    Result, RowMutation, Schema, SchemaChange, Service,
};

use crate::{Kind, backup, table};

/// How much a specimen holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// A few kilobytes.
    Small,
    /// Also what takes volume to come about: a zstd dictionary, and a bundle in a shared log. And a
    /// backup, and a deleted table.
    Full,
}

fn schema() -> Schema {
    let group = |codec, block_bytes, bloom_filter| LocalityGroup {
        codec,
        block_bytes,
        bloom_filter,
        in_memory: false,
    };
    Schema::default()
        .with_family("auto", Family::default())
        .with_family("dropped", Family::default().in_group("plain"))
        .with_family("lz4", Family::default())
        .with_family("plain", Family::new(GcRule::MaxVersions(2)))
        .with_family("sum", Family::aggregating(Aggregate::Sum).in_group("plain"))
        .with_family("zstd", Family::default())
        .with_group("lz4", group(Codec::Lz4, 1024, true))
        .with_group("plain", group(Codec::None, 128, true))
        .with_group("zstd", group(Codec::Zstd, 1024, false))
}

fn row(key: &str) -> RowMutation {
    RowMutation::new(key.to_owned())
}

/// Cells in every group, of which the compressed ones shrink.
fn filled(key: &str, time: i64) -> RowMutation {
    let long = format!("{key} at {time}. ").repeat(12);
    let short = row(key).set_at("plain", "q", time, format!("{key}{time}"));
    let short = short.aggregate("sum", "n", 0, time);
    short.set_at("lz4", "q", time, long.clone()).set_at("zstd", "q", time, long)
}

async fn apply(node: &Node, batch: impl IntoIterator<Item = RowMutation>) -> Result<()> {
    let batch = batch.into_iter().collect();
    node.mutate_rows(&Context::default(), &table(), batch).await?.into_iter().collect()
}

/// The first life of a server, which then stops cleanly and leaves no log.
pub(crate) async fn first_life(node: &Node, size: Size) -> Result<()> {
    let (context, table) = (&Context::default(), &table());
    node.create_table(context, table, schema(), vec!["t".into()]).await?;

    // A major compaction's files, with a row in chunks and a run long enough for restarts.
    for time in 1..=3 {
        apply(node, ["a", "b", "c", "k", "l", "m", "x"].map(|key| filled(key, time))).await?;
    }
    let wide = |key: &str, family| {
        (0..18).fold(row(key), |row, column| row.set_at(family, format!("c{column:02}"), 1, "wide"))
    };
    apply(node, [wide("chunked", "plain"), wide("restarts", "lz4")]).await?;
    apply(node, [row("a").set_at("dropped", "", 1, "gone")]).await?;
    if size == Size::Full {
        let page = |number| format!("<p>Page {number} says much the same.</p>").repeat(1000);
        apply(node, (0..36).map(|n| row(&format!("z{n:02}")).set_at("auto", "", 1, page(n))))
            .await?;
    }
    node.compact(context, table).await?;
    if size == Size::Full {
        // A backup, and a table that has been restored from it and deleted. Both borrow those files.
        let create =
            BackupRequest::Create { name: backup(), table: table.clone(), expire_time: None };
        node.backups(context, create).await?;
        let deleted = backup().instance().table("deleted")?;
        node.backups(context, BackupRequest::Restore { name: backup(), table: deleted.clone() })
            .await?;
        node.delete_table(context, &deleted).await?;
    }
    node.close().await
}

/// The second, which is killed.
pub(crate) async fn second_life(node: &Node, kind: Kind, size: Size) -> Result<()> {
    let (context, table) = (&Context::default(), &table());
    let alter = async |change| node.alter_table(context, table, vec![change]).await;

    // Four small layers, which merge. The rule retires with versions still to hide.
    for time in 4..=7 {
        apply(node, [row("b").set_at("plain", "q", time, "merged").set_at("auto", "", time, "m")])
            .await?;
        node.flush(table).await?;
    }
    alter(SchemaChange::SetGcRule("plain".into(), GcRule::MaxVersions(5))).await?;
    alter(SchemaChange::DropFamily("dropped".into())).await?;

    // A flushed layer with each kind of delete, and a token. The halves of a split share it.
    let span = DeleteSpan { start: 2, end: DeleteEnd::Before(3) };
    let deletes = [
        row("a").delete_versions("lz4", "q", span).idempotent("only once"),
        row("c").delete_row(),
        row("chunked").delete_column("plain", "c07"),
        row("l").delete_family("zstd"),
    ];
    apply(node, deletes).await?;
    node.split(context, table, "d".into()).await?;
    node.drop_rows(context, table, "k".into()).await?;
    // Long enough for the files that have been replaced to be collected.
    tokio::time::sleep(Duration::from_secs(10)).await;

    // What stays in the log.
    if size == Size::Full && kind == Kind::Bucket {
        for _ in 0..130 {
            apply(node, [row("y").aggregate("sum", "n", 0, 1)]).await?;
        }
    }
    apply(node, [filled("b", 8), row("m").delete_column("plain", "q")]).await?;
    apply(node, [row("x").aggregate("sum", "n", 0, -10).delete_family("lz4")]).await?;
    apply(node, [row("last").set_at("plain", "", 9, "the last write")]).await
}
