//! The databases in `stored/` were written by an earlier build, and every later one must read them.
//!
//! Until the first release a format may still change. Then, and only then, write them anew with
//! `cargo run -p ebla-specimen`.
#![cfg(test)]

use std::fs;
use std::path::Path;

use ebla_model::{Context, Query, RowMutation, Service, UndeleteRequest};
use ebla_specimen::{Kind, Specimen, backup, listing, read, table};
use ebla_store::{Directory, MARKER};

fn stored(name: &str, kind: Kind) -> (Specimen, [String; 2]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("stored").join(name);
    let directories = Directory::ALL.iter().filter_map(|it| root.join(it.name()).read_dir().ok());
    let paths = directories.flatten().map(|entry| entry.unwrap().path());
    let files = paths.chain([root.join(MARKER)]).map(|path| {
        (path.strip_prefix(&root).unwrap().display().to_string(), fs::read(path).unwrap().into())
    });
    let expected =
        ["cells", "backup.cells"].map(|it| fs::read_to_string(root.with_extension(it)).unwrap());
    (Specimen { kind, files: files.collect() }, expected)
}

#[test]
fn either_kind_of_server_reads_either_stored_database_whole() {
    for name in ["folder", "bucket"] {
        for kind in [Kind::Folder, Kind::Bucket] {
            let (specimen, [expected, backed_up]) = stored(name, kind);
            let report = specimen.check().unwrap();
            assert!(report.damage.is_empty(), "{report:?}");
            assert_eq!(listing(&specimen.rows_of_backup().unwrap()), backed_up, "{name} {kind:?}");
            let served = specimen.serve(async |node| {
                assert_eq!(listing(&read(node, Query::all()).await?), expected, "{name} {kind:?}");
                let undelete = UndeleteRequest::Undelete(backup().instance().table("deleted")?);
                node.deleted_tables(&Context::default(), undelete).await?;
                // Its token is stored too, so this retry does nothing.
                let retry = RowMutation::new("a").delete_row().idempotent("only once");
                node.mutate_row(&Context::default(), &table(), retry).await?;
                node.compact(&Context::default(), &table()).await?;
                read(node, Query::all()).await
            });
            assert_eq!(listing(&served.unwrap()), expected, "{name} {kind:?}, compacted");
        }
    }
}
