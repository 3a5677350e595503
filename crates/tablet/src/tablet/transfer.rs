//! Copies an image's files from one store to another.
//!
//! Invariant: the image is pointed at a file only once every block that it needs has been read back
//! from there and checked. No file is written over. A block's checksum rests on the file's id alone,
//! so a copy keeps that, and is named for whichever table it is made for.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebla_model::{Error, ErrorKind, Result};
use ebla_store::{ALIGNMENT, Access, Objects, damaged};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::image::Image;
use crate::check::cause_of;
use crate::engine::Engine;
use crate::ids::{Epoch, TableId, TabletId, TabletKey};
use crate::sstable::check;
use crate::sstable::file::FileName;
use crate::sstable::section::SectionInfo;

const PIECE_BYTES: u64 = 4 << 20;
/// Each holds a few pieces.
const FILES_AT_ONCE: usize = 4;

/// What an image needs of one file.
#[derive(Default)]
struct Need {
    sections: Vec<SectionInfo>,
    tablets: Vec<TabletId>,
}

#[derive(Clone, Copy)]
struct Transfer<'a> {
    engine: &'a Engine,
    from: &'a Arc<dyn Objects>,
    to: &'a Arc<dyn Objects>,
}

impl Image {
    /// Copies the files from the engine's store to `outside`, for the image to be shelved there as
    /// `table`. A file that is `present` there under some name, and sound, is not copied again.
    pub async fn copy_out(
        &mut self,
        engine: &Engine,
        outside: &Arc<dyn Objects>,
        table: TableId,
        present: &BTreeMap<u64, FileName>,
    ) -> Result<()> {
        let transfer = Transfer { engine, from: &engine.store.objects, to: outside };
        self.copy(transfer, present, |_, _| TabletKey { table, id: TabletId(0) }).await
    }

    /// Copies the files from `outside` to the engine's store, for the image to be planted as `table`.
    pub async fn copy_in(
        &mut self,
        engine: &Engine,
        outside: &Arc<dyn Objects>,
        table: TableId,
    ) -> Result<()> {
        let transfer = Transfer { engine, from: outside, to: &engine.store.objects };
        let writer = |file: FileName, need: &Need| match need.tablets[..] {
            [id] => TabletKey { table, id },
            _ => TabletKey { table, id: TabletId(file.number()) },
        };
        self.copy(transfer, &BTreeMap::new(), writer).await
    }

    async fn copy(
        &mut self,
        transfer: Transfer<'_>,
        present: &BTreeMap<u64, FileName>,
        writer: impl Fn(FileName, &Need) -> TabletKey + Send,
    ) -> Result<()> {
        let mut needs = BTreeMap::<_, Need>::new();
        for tablet in &self.tablets {
            for section in &tablet.sections {
                let need = needs.entry(section.file).or_default();
                need.sections.push(section.clone());
                need.tablets.push(tablet.id);
                need.tablets.dedup();
            }
        }
        let mut copies = Vec::new();
        for (file, need) in needs {
            let new = FileName { tablet: writer(file, &need), epoch: Epoch::default(), ..file };
            copies.push(transfer.provide(file, need, present.get(&file.number()).copied(), new));
        }
        let names: BTreeMap<_, _> =
            stream::iter(copies).buffer_unordered(FILES_AT_ONCE).try_collect().await?;
        for section in self.tablets.iter_mut().flat_map(|tablet| &mut tablet.sections) {
            section.file = names[&section.file];
        }
        Ok(())
    }
}

impl Transfer<'_> {
    /// Returns `file`, and its name at the other end: `present` if that is sound, or else `new`.
    async fn provide(
        self,
        file: FileName,
        need: Need,
        present: Option<FileName>,
        new: FileName,
    ) -> Result<(FileName, FileName)> {
        if let Some(present) = present {
            let Some(cause) = self.find_fault(self.to, present, &need).await? else {
                return Ok((file, present));
            };
            let (place, name) = (self.to.describe(), present.object());
            tracing::warn!("{place}/{name} will not do, and is copied again: {cause}");
        }
        let fault = match self.send(file, new, &need).await {
            Ok(()) => self.find_fault(self.to, new, &need).await?,
            Err(error) if error.kind() == ErrorKind::DataLoss => Some(cause_of(&error)),
            Err(error) => return Err(error),
        };
        let Some(cause) = fault else { return Ok((file, new)) };
        Err(match self.find_fault(self.from, file, &need).await? {
            Some(cause) => damaged(&format!("{}/{}", self.from.describe(), file.object()), cause),
            None => damaged(&format!("the copy {}/{}", self.to.describe(), new.object()), cause),
        })
    }

    /// Copies a file, as far as the last section that is needed.
    async fn send(self, file: FileName, new: FileName, need: &Need) -> Result<()> {
        let end = need.sections.iter().map(|section| section.index.end()).max().unwrap_or(0);
        let (source, target) = (file.object(), new.object());
        let piece_bytes = (PIECE_BYTES.min(end + 1) as usize).next_multiple_of(ALIGNMENT);
        let mut upload = self.to.upload(&target, piece_bytes).await?;
        for start in (0..end).step_by(PIECE_BYTES as usize) {
            self.engine.check_running()?;
            let span = start..end.min(start + PIECE_BYTES);
            upload.write(&self.from.read_span(&source, span, Access::Streaming).await?).await?;
        }
        upload.finish().await
    }

    /// The first thing that is wrong with what is needed of `file`.
    async fn find_fault(
        self,
        objects: &Arc<dyn Objects>,
        file: FileName,
        need: &Need,
    ) -> Result<Option<String>> {
        self.engine.check_running()?;
        let (objects, sections) = (objects.clone(), need.sections.clone());
        let find = async move {
            let mut cause = check::opening(&*objects, file).await?.cause;
            for section in sections {
                if cause.is_none() {
                    cause =
                        check::section(&*objects, &SectionInfo { file, ..section }).await?.cause;
                }
            }
            Ok::<_, Error>(cause)
        };
        self.engine.runtime.background(find).await
    }
}
