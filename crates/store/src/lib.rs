//! Where Ebla keeps its files: a local folder or a simulated disk.
