//! Cloud Bigtable's gRPC messages, and their translation to Ebla's data model.
