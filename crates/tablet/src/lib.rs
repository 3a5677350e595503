//! Ebla's storage engine: commit log, memtables, SSTables and compaction.
