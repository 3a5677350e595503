//! The real binary, run as a user runs it. Each test has its own folder and loopback port.
#![cfg(test)]

mod access;
mod backups;
mod check;
mod commands;
mod harness;
mod kill;
mod serving;
