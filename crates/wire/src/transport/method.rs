//! The calls that Ebla serves.

use super::frame::MESSAGE_BYTES_MAX;

macro_rules! methods {
    ($($service:literal { $($method:ident),+ $(,)? })+) => {
        /// A call that Ebla serves.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Method {
            $($(#[doc = concat!("`", $service, "/", stringify!($method), "`")] $method,)+)+
        }

        impl Method {
            /// Every method, each at the index of its discriminant.
            pub const ALL: &[Self] = &[$($(Self::$method,)+)+];

            /// The path of the method's requests.
            pub fn path(self) -> &'static str {
                match self {
                    $($(Self::$method => concat!("/", $service, "/", stringify!($method)),)+)+
                }
            }

            /// The method whose requests have this path.
            pub fn from_path(path: &str) -> Option<Self> {
                match path {
                    $($(concat!("/", $service, "/", stringify!($method)) => Some(Self::$method),)+)+
                    _ => None,
                }
            }
        }
    };
}

methods! {
    "google.bigtable.v2.Bigtable" {
        ReadRows, MutateRow, MutateRows, CheckAndMutateRow, ReadModifyWriteRow, SampleRowKeys,
        PingAndWarm,
    }
    "google.bigtable.admin.v2.BigtableTableAdmin" {
        CreateTable, GetTable, ListTables, UpdateTable, DeleteTable, ModifyColumnFamilies,
        DropRowRange, GenerateConsistencyToken, CheckConsistency,
    }
    "google.longrunning.Operations" { GetOperation }
    "ebla.v1.Ebla" {
        Identify, CreateWithSchema, GetSchema, AlterSchema, Compact, GetStatus, ListTablets, Split,
        Drain, ListMembers, Locate, PeerCall,
    }
}

impl Method {
    /// Whether the call may change the database, so that its loss leaves the outcome unknown.
    pub fn may_change(self) -> bool {
        use Method::*;
        let reads_rows = matches!(self, ReadRows | SampleRowKeys);
        let reads_tables = matches!(self, GetTable | ListTables | GetSchema | ListTablets | Locate);
        !(reads_rows || reads_tables || matches!(self, Identify | GetStatus | ListMembers))
    }

    /// The size of the largest request. Small where a request takes far more room once decoded.
    pub fn request_bytes_max(self) -> usize {
        match self {
            Self::MutateRow
            | Self::MutateRows
            | Self::CheckAndMutateRow
            | Self::ReadModifyWriteRow
            | Self::ReadRows
            | Self::CreateTable
            | Self::CreateWithSchema
            | Self::PeerCall => MESSAGE_BYTES_MAX,
            _ => crate::admin::SCHEMA_BYTES_MAX,
        }
    }
}
