//! The RAAP client and the agent of a DPU-Direct node.
//!
//! A [`Client`] takes [`Request`]s, and answers each with one [`Ack`] that gives its buffers back.
//!
//! The driver meets the world through three traits: a [`RegisterBus`], a [`Transport`] and a
//! [`Clock`]. Only the clock ever waits, so the same code runs against a card and inside a
//! single-threaded simulation.

#[doc(hidden)]
pub mod agent;
mod buffer;
mod bus;
mod client;
mod clock;
#[doc(hidden)]
pub mod handshake;
pub mod transport;

pub use buffer::Buffer;
pub use bus::{BusError, RegisterBus};
pub use client::{Ack, Client, ConnectionError, Request, RequestError, RequestId, Timing};
pub use clock::{Clock, SystemClock};
pub use transport::Transport;
