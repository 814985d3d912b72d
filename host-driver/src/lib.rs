//! The RAAP client and the agent of a DPU-Direct node.
//!
//! The driver meets the world through three traits: a [`RegisterBus`], a [`Transport`] and a
//! [`Clock`]. None of them waits for the network, so the same code runs against a card and inside
//! a single-threaded simulation.

mod buffer;
mod bus;
mod clock;
pub mod transport;

pub use buffer::Buffer;
pub use bus::{BusError, RegisterBus};
pub use clock::{Clock, SystemClock};
pub use transport::Transport;
