//! A shared store in memory, for tests.

use std::collections::BTreeMap;
use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, Reply, Result};
use futures_util::stream::{self, BoxStream};
use parking_lot::{Mutex, MutexGuard};

use crate::{Access, Directory, Objects, Upload, damaged};

/// A bucket that answers at once and never fails. Clones share its objects.
#[derive(Clone, Default)]
pub struct MemoryObjects(Arc<Mutex<BTreeMap<String, Bytes>>>);

impl MemoryObjects {
    /// Every object, to look at or to tamper with.
    pub fn contents(&self) -> MutexGuard<'_, BTreeMap<String, Bytes>> {
        self.0.lock()
    }
}

impl Objects for MemoryObjects {
    fn describe(&self) -> String {
        "memory".into()
    }

    fn create<'a>(&'a self, name: &'a str, body: Bytes) -> Reply<'a, ()> {
        Box::pin(async move {
            let mut contents = self.contents();
            if contents.contains_key(name) {
                return Err(Error::new(ErrorKind::AlreadyExists, format!("{name} exists")));
            }
            contents.insert(name.into(), body);
            Ok(())
        })
    }

    fn upload<'a>(&'a self, name: &'a str, _: usize) -> Reply<'a, Box<dyn Upload>> {
        let upload = MemoryUpload { objects: self.clone(), name: name.into(), body: Vec::new() };
        Box::pin(ready(Ok(Box::new(upload) as _)))
    }

    fn read<'a>(&'a self, name: &'a str) -> Reply<'a, Option<Bytes>> {
        Box::pin(async { Ok(self.contents().get(name).cloned()) })
    }

    fn read_span<'a>(&'a self, name: &'a str, span: Range<u64>, _: Access) -> Reply<'a, Bytes> {
        Box::pin(async move {
            let body = self.read(name).await?.ok_or_else(|| damaged(name, "it is missing"))?;
            if span.end > body.len() as u64 {
                return Err(damaged(name, "it is cut short"));
            }
            Ok(body.slice(span.start as usize..span.end as usize))
        })
    }

    fn list<'a>(&'a self, prefix: &'a str) -> BoxStream<'a, Result<Vec<String>>> {
        Box::pin(stream::once(async move {
            let contents = self.contents();
            let names = contents.range(prefix.to_owned()..).map(|(name, _)| name);
            Ok(names.take_while(|name| name.starts_with(prefix)).cloned().collect())
        }))
    }

    fn delete(&self, names: Vec<String>) -> Reply<'_, ()> {
        Box::pin(async move {
            names.iter().for_each(|name| drop(self.contents().remove(name)));
            Ok(())
        })
    }

    fn sync(&self, _: Directory) -> Reply<'_, ()> {
        Box::pin(ready(Ok(())))
    }
}

struct MemoryUpload {
    objects: MemoryObjects,
    name: String,
    body: Vec<u8>,
}

impl Upload for MemoryUpload {
    fn write<'a>(&'a mut self, bytes: &'a [u8]) -> Reply<'a, ()> {
        self.body.extend_from_slice(bytes);
        Box::pin(ready(Ok(())))
    }

    fn finish(self: Box<Self>) -> Reply<'static, ()> {
        Box::pin(async move {
            self.objects.contents().insert(self.name, self.body.into());
            Ok(())
        })
    }
}
