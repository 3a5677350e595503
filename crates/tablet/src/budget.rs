//! How one memory budget is shared out.

/// The sizes that follow from `--memory`. What is not listed, about a tenth, is working memory for
/// flushes, compactions and the log.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// For requests and replies in flight.
    pub request_bytes: u64,
    /// For all memtables together. Writers wait while they are past it.
    pub memtable_bytes: u64,
    /// For indexes and blocks.
    pub cache_bytes: u64,
    /// For the read-ahead of long scans.
    pub read_ahead_bytes: u64,
    /// How long the log may grow before old memtables are flushed. It bounds the time to recover.
    pub log_bytes: u64,
}

impl Budget {
    /// More than this in memtables would only lengthen a recovery.
    const MEMTABLE_BYTES_MAX: u64 = 512 << 20;
    const READ_AHEAD_BYTES_MAX: u64 = 256 << 20;

    /// Shares out `memory_bytes`.
    pub fn new(memory_bytes: u64) -> Self {
        let percent = |share: u64| memory_bytes / 100 * share;
        let memtable_bytes = percent(28).min(Self::MEMTABLE_BYTES_MAX);
        let read_ahead_bytes = percent(5).min(Self::READ_AHEAD_BYTES_MAX);
        Self {
            request_bytes: percent(17),
            memtable_bytes,
            cache_bytes: percent(73) - memtable_bytes - read_ahead_bytes,
            read_ahead_bytes,
            log_bytes: 2 * memtable_bytes,
        }
    }
}
