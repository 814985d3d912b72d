//! The RAAP client, for any accelerator. This crate is internal: programs use it through the facade
//! in `dpu-host-driver`.
//!
//! A [`Connection`] takes [`Request`]s, and answers each with one [`Ack`] that gives its buffers
//! back. Inside it is a [`Client`], a state machine that the simulator runs too. That meets the
//! world through a [`Transport`], and never waits.
//!
//! An accelerator whose requests need more than a body and two buffers gives each a [`Procedure`].

mod buffer;
mod client;
pub mod connection;
mod dma_buf;
mod fork;
pub mod handshake;
mod shared_memory;
pub mod simulated;
mod socket;
pub mod transport;
mod verbs;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use buffer::Buffer;
pub use client::procedure::{self, Procedure};
pub use client::{Ack, CallError, Client, ConnectionError, Diagnosis, Request, RequestId, Timing};
pub use connection::{ConnectError, ConnectOptions, Connection, ControlError, PendingCall};
pub use dma_buf::DmaBuf;
pub use dpu_abi::arguments::{ArgumentError, ArgumentValue};
pub use dpu_abi::raap::{Cause, Status};
pub use dpu_protocol::{Control, Rights, Secret};
pub use shared_memory::{DeviceView, Share, ShareError, SharedMemory};
pub use transport::{QpFault, Transport, TransportError};

/// One thread's panic must not keep the others' requests from ending.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
