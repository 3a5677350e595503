//! A connection to an Ebla server over gRPC.
