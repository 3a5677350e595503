//! Where to split a tablet.

use bytes::Bytes;
use ebla_model::Result;

use super::Tablet;
use super::sections::stored_bytes;
use crate::sstable::index::Index;

/// How a tablet's stored bytes lie over its keys, by block.
struct Profile {
    /// Ascending keys, each with the bytes that lie before it.
    offsets: Vec<(Bytes, u64)>,
    total_bytes: u64,
}

impl Profile {
    fn bytes_before(&self, key: &[u8]) -> u64 {
        let next = self.offsets.partition_point(|(start, _)| **start < *key);
        self.offsets.get(next).map_or(self.total_bytes, |&(_, offset)| offset)
    }
}

impl Tablet {
    async fn profile(&self) -> Result<Profile> {
        let mut blocks = Vec::new();
        for section in self.view().sections.iter() {
            let index = Index::of(section, &self.engine).await?;
            for block in index.blocks_in(&section.rows)? {
                let start = Bytes::copy_from_slice(index.key(block)?.max(&section.rows.start));
                blocks.push((start, index.bytes_of(section, block)?));
            }
        }
        blocks.sort_unstable();
        let mut total_bytes = 0;
        for (_, bytes) in &mut blocks {
            total_bytes += std::mem::replace(bytes, total_bytes);
        }
        blocks.dedup_by(|later, first| later.0 == first.0);
        Ok(Profile { offsets: blocks, total_bytes })
    }

    /// Where to split a tablet that has outgrown `bytes_max`, unless its data is all one row.
    ///
    /// That is the middle, except that a tablet written only at its end keeps nearly all it has:
    /// the first half will never grow again.
    pub async fn split_key_by_size(&self, bytes_max: u64) -> Result<Option<Bytes>> {
        let (profile, sections) = (self.profile().await?, self.view().sections.clone());
        let newest = sections.last().map(|section| section.stamp.generation);
        let (older, newest) = sections
            .split_at(sections.partition_point(|section| Some(section.stamp.generation) < newest));
        let newest_start = newest.iter().map(|section| &section.rows.start).min();
        let is_appending = !older.is_empty()
            && newest_start
                .is_some_and(|start| profile.bytes_before(start) >= stored_bytes(older) / 4 * 3);
        let target = if is_appending { bytes_max / 20 * 19 } else { profile.total_bytes / 2 };
        let inner = profile.offsets.into_iter().skip(1);
        Ok(inner.min_by_key(|(_, offset)| offset.abs_diff(target)).map(|(key, _)| key))
    }

    /// A key with about half the recent requests on each side, if it also leaves each side a fair
    /// part of the data. One hot row, or a hot end of the table, is not helped by a split.
    pub async fn split_key_by_load(&self) -> Result<Option<Bytes>> {
        let mut keys = self.state.lock().traffic.samples();
        keys.sort_unstable();
        let Some(median) = keys.get(keys.len() / 2).filter(|&median| keys[keys.len() / 4] < median)
        else {
            return Ok(None);
        };
        let profile = self.profile().await?;
        let before = profile.bytes_before(median);
        let is_fair = before.min(profile.total_bytes - before) > profile.total_bytes / 10;
        Ok(is_fair.then(|| median.clone()))
    }
}
