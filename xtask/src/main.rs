//! Chores that need servers or other languages.

fn main() {}
