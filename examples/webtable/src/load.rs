//! Loading: pages are parsed on every core, and written in batches while the next are parsed.
//!
//! Memory holds a few pages and two batches, however large the folder is.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use ebla::limits::{MUTATIONS_MAX, VALUE_BYTES_MAX};
use ebla::{
    Bytes, Client, ErrorKind, Family, GcRule, Mutation, RowMutation, Schema, Table, Timestamp,
    WriteTime,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::{JoinHandle, spawn_blocking};
use url::Url;

use crate::key::row_key;
use crate::source::Source;
use crate::{ANCHOR, CONTENTS, TABLE, links};

const BATCH_BYTES: usize = 2 << 20;
const PAGES_IN_FLIGHT: usize = 16;

/// Writes every page of `source`, and each of its links, as the version `timestamp`.
pub(crate) async fn load(
    client: &Client,
    source: &Source,
    timestamp: Option<Timestamp>,
) -> Result<()> {
    let started = Instant::now();
    let time = match timestamp {
        Some(timestamp) => WriteTime::Exact(timestamp),
        None => WriteTime::ClientClock(SystemTime::UNIX_EPOCH.elapsed()?.as_micros().try_into()?),
    };
    let mut files = source.pages().peekable();
    ensure!(files.peek().is_some(), "{:?} holds no HTML file", source.folder);
    let mut writer = Writer::new(create_table(client).await?, time);

    let mut pages = stream::iter(files).map(Page::read_aside).buffered(PAGES_IN_FLIGHT);
    let (mut page_count, mut page_bytes, mut link_count) = (0, 0, 0);
    while let Some(Page { key, html, links }) = pages.try_next().await? {
        page_count += 1;
        page_bytes += html.len();
        link_count += links.len();
        writer.set(key.clone(), CONTENTS, Bytes::new(), html).await?;
        for (target, text) in links {
            writer.set(target.into(), ANCHOR, key.clone(), text.into()).await?;
        }
    }
    writer.finish().await?;

    let (url, seconds) = (&source.url, started.elapsed().as_secs_f64());
    Ok(writeln!(
        io::stdout(),
        "Loaded {page_count} pages ({page_bytes} bytes) and {link_count} links of {url} \
         in {seconds:.1} s."
    )?)
}

async fn create_table(client: &Client) -> ebla::Result<Table> {
    let schema = Schema::default()
        .with_family(CONTENTS, Family::new(GcRule::MaxVersions(3)))
        .with_family(ANCHOR, Family::new(GcRule::MaxVersions(1)));
    match client.create_table(TABLE, schema).await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => client.table(TABLE),
        created => created,
    }
}

struct Page {
    key: Bytes,
    html: Bytes,
    links: BTreeMap<String, String>,
}

impl Page {
    async fn read_aside(file: Result<(PathBuf, Url)>) -> Result<Self> {
        let (path, url) = file?;
        let read = move || Self::read(&path, &url).with_context(|| format!("cannot load {path:?}"));
        spawn_blocking(read).await?
    }

    fn read(path: &Path, url: &Url) -> Result<Self> {
        ensure!(path.metadata()?.len() <= VALUE_BYTES_MAX as u64, "it is too large for one cell");
        let html = fs::read(path)?;
        Ok(Self { key: row_key(url).into(), links: links::extract(url, &html), html: html.into() })
    }
}

/// Gathers cells by row, since neighbouring pages link to the same targets, and keeps one batch
/// in flight.
struct Writer {
    table: Table,
    time: WriteTime,
    rows: BTreeMap<Bytes, Vec<Mutation>>,
    cells: usize,
    bytes: usize,
    in_flight: Option<JoinHandle<ebla::Result<()>>>,
}

impl Writer {
    fn new(table: Table, time: WriteTime) -> Self {
        Self { table, time, rows: BTreeMap::new(), cells: 0, bytes: 0, in_flight: None }
    }

    async fn set(
        &mut self,
        row: Bytes,
        family: &str,
        qualifier: Bytes,
        value: Bytes,
    ) -> Result<()> {
        let cell = Mutation::Set { family: family.into(), qualifier, time: self.time, value };
        self.cells += 1;
        self.bytes += row.len() + cell.payload_bytes();
        self.rows.entry(row).or_default().push(cell);
        if self.bytes >= BATCH_BYTES || self.cells == MUTATIONS_MAX {
            self.send().await?;
        }
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        self.wait().await?;
        (self.cells, self.bytes) = (0, 0);
        let entry = |(key, mutations)| RowMutation { key, mutations, idempotency: None };
        let batch = mem::take(&mut self.rows).into_iter().map(entry);
        let table = self.table.clone();
        let write = async move { table.apply_batch(batch).await?.into_iter().collect() };
        self.in_flight = Some(tokio::spawn(write));
        Ok(())
    }

    async fn wait(&mut self) -> Result<()> {
        let Some(write) = self.in_flight.take() else { return Ok(()) };
        Ok(write.await??)
    }

    async fn finish(mut self) -> Result<()> {
        self.send().await?;
        self.wait().await
    }
}
