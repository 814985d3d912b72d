//! Blocks that most designs need, written in the language itself.

// A `let` before a return names the value.
#![allow(clippy::let_and_return)]

pub mod arbiter;
pub mod axi4;
pub mod axi_lite;
pub mod axi_stream;
pub mod back_edge;
mod bypass;
pub mod crossing;
mod fifo;
pub mod flow;
pub mod forwarding;
mod frame_fifo;
pub mod free_list;
mod lanes;
pub mod latency;
pub mod link;
pub mod occupancy;
pub mod packet;
pub mod pipeline;
pub mod regmap;
pub mod stream;
pub mod table;
mod width;
