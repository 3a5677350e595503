//! Three questions for the Webtable. Each is one read of one family, which is stored apart from
//! the other, and prints lines of two fields separated by a tab.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use ebla::{Filter, Query, Row, Table};
use url::Url;

use crate::key::row_key;
use crate::{ANCHOR, CONTENTS};

/// The timestamp and size of each version of a page, newest first.
pub(crate) async fn history(table: &Table, page: &Url) -> Result<()> {
    let row = read_family(table, page, CONTENTS).await?;
    let mut out = io::stdout();
    for version in row.cells() {
        writeln!(out, "{}\t{} bytes", version.timestamp, version.value.len())?;
    }
    Ok(())
}

/// The row key of each page that links to a page, and the link's text.
pub(crate) async fn links(table: &Table, page: &Url) -> Result<()> {
    let row = read_family(table, page, ANCHOR).await?;
    let mut out = BufWriter::new(io::stdout());
    for link in row.cells() {
        let text = String::from_utf8_lossy(link.value);
        writeln!(out, "{}\t{text:?}", link.qualifier.escape_ascii())?;
    }
    Ok(out.flush()?)
}

/// The row key and size of each page whose URL begins with `prefix`.
pub(crate) async fn site(table: &Table, prefix: &Url) -> Result<()> {
    let newest = Filter::family(CONTENTS).and(Filter::latest(1));
    let mut pages = table.scan(Query::prefix(row_key(prefix)).filter(newest)).await?;
    let mut out = BufWriter::new(io::stdout());
    while let Some(page) = pages.next().await? {
        let html = page.value(CONTENTS, "").unwrap_or_default();
        writeln!(out, "{}\t{} bytes", page.key().escape_ascii(), html.len())?;
    }
    Ok(out.flush()?)
}

async fn read_family(table: &Table, page: &Url, family: &str) -> Result<Row> {
    let key = row_key(page);
    let row = table.get_filtered(&key, Filter::family(family)).await?;
    row.with_context(|| format!("the row {key} has nothing in {family}"))
}
