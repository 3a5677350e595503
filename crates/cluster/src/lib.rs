//! Ebla's master, tablet server and routing.
