//! The client library of a DPU-Direct node.
//!
//! A [`Connection`] takes [`Request`]s, and answers each with one [`Ack`] that gives its buffers
//! back. A [`Pool`] does so for several nodes, and outlasts their failures. All serve any accelerator, and have methods for the built-in ones. This crate only puts
//! those together: the client is in `client/`, and each accelerator's calls are in its own folder.

#![warn(missing_docs)]

mod aes;
mod collectives;
mod connection;
mod error;
mod key_count;
mod kv;
mod pool;
mod programs;
mod regions;
mod request;

pub use connection::Connection;
pub use dpu_abi::regions::RegionFault;
pub use dpu_client_core::connection::pool::{NodeStatus, PoolOptions};
pub use dpu_client_core::{
    ArgumentError, ArgumentValue, Buffer, Cause, ConnectError, ConnectOptions, ConnectionError,
    ControlError, Diagnosis, DmaBuf, QpFault, RequestId, SharedMemory, TransportError,
};
pub use dpu_kv_host::client::{Attributes as KvAttributes, Item as KvItem};
pub use dpu_programs_host::abi::ProgramFault;
pub use dpu_programs_host::calls::Program;
pub use dpu_programs_host::client::LoadError;
pub use dpu_programs_host::loader::BadProgram;
pub use dpu_protocol::handshake::Withheld;
pub use dpu_protocol::session::FileError;
pub use dpu_protocol::{Control, Reason, Refusal, Rights, Secret};
pub use dpu_reduce_host::client::{Element, Operator, UnknownElement};
pub use dpu_regions_host::abi::Place;
pub use dpu_regions_host::calls::{Region, Sharing, Storage};
pub use dpu_regions_host::client::ExportError;
pub use error::RequestError;
pub use key_count::KeyCount;
pub use pool::Pool;
pub use request::Request;

/// The end of a request. The node can no longer reach its buffers.
pub type Ack = dpu_client_core::Ack<RequestError>;
