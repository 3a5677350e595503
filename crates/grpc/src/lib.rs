//! Ebla's front door for Cloud Bigtable's gRPC API.
