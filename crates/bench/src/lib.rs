//! The load generator behind `ebla bench`.
