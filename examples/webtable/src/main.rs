//! The Bigtable paper's Webtable, on Ebla.

fn main() {}
