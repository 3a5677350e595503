//! Bigtable that you can run yourself: one client for an embedded database or a server.
