//! The `ebla` command: server and client.

fn main() {}
