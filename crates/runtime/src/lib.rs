//! Ebla's seam to clocks, randomness and tasks.
