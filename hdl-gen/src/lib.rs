//! A hardware description language embedded in Rust, which emits readable SystemVerilog.
//!
//! A function marked [`#[module]`](module) describes a block. Signals are `Copy` handles, and
//! [`Stream`]s move, so each has one consumer. Widths must match exactly and literals must fit.
//!
//! ```
//! use hdl_gen::prelude::*;
//!
//! #[derive(Bundle, Clone, Copy)]
//! pub struct Bth {
//!     pub psn: U<24>,
//!     pub ack_req: bool,
//! }
//!
//! #[module]
//! fn psn_filter(rx: Stream<BthSig>) -> Stream<BthSig> {
//!     let expected = reg(U::<24>::ZERO);
//!     let in_order = rx.payload.psn.eq(expected);
//!     when(rx.fire() & in_order, || expected.set(expected + 1));
//!     rx.filter(in_order).stage()
//! }
//!
//! let design = Design::new("top", || output("tx", psn_filter(input_stream::<Bth>("rx"))))?;
//! assert!(design.files()[0].text.contains("assign in_order = rx_psn == expected;"));
//! # Ok::<(), hdl_gen::Error>(())
//! ```
//!
//! A mistake in a description unwinds to [`Design::new`], which returns it as an [`Error`] that
//! names the line at fault.
//!
//! A program that only shares a design's [`Bundle`]s and registers can do without the default feature
//! `emit`, and then compiles no emitter.

#![warn(missing_docs)]
// What only the emitter reads is still recorded without it.
#![cfg_attr(not(feature = "emit"), allow(dead_code, unused_imports))]

extern crate self as hdl_gen;

#[cfg(feature = "emit")]
pub mod black_box;
mod design;
#[cfg(feature = "emit")]
mod emit;
mod error;
mod ir;
mod lang;
mod library;

pub use design::{BankedMemory, Design, Placement, Port, SourceFile};
pub use error::{Error, ErrorKind};
pub use ir::bits::{BitReader, Bits};
pub use ir::footprint::{Footprint, footprint};
pub use lang::control::Otherwise;
pub use lang::domain::{reset_by, reset_flag};
pub use lang::module::{Embedded, Instance, instantiate};
pub use lang::region::{Region, Unplaced};
pub use lang::reset_tree::{RESET_TREE_CYCLES, reset_tree};
pub use lang::sint::SignedOperand;
pub use library::back_edge::{Edge, StreamEdge, back_edge_like};
pub use library::link::Border;
pub use library::pipeline::{Held, ReadPort};
pub use library::{axi_lite, axi_stream, axi4, packet, regmap};
pub use prelude::*;

/// All that a hardware description needs.
pub mod prelude {
    pub use hdl_gen_macros::{Bundle, Interface, Signal, module, named};

    pub use crate::design::Design;
    pub use crate::lang::boolean::{Bool, all, any};
    pub use crate::lang::bundle::{Bundle, U};
    pub use crate::lang::control::{assert, assume, when};
    pub use crate::lang::domain::{ClockDomain, reset_when, synchronize};
    pub use crate::lang::enums::{Enum, Variants, switch};
    pub use crate::lang::interface::Interface;
    pub use crate::lang::memory::{Ram, Rom};
    pub use crate::lang::module::{input, input_stream, output};
    pub use crate::lang::signal::{Operand, Signal};
    pub use crate::lang::sint::{I, SInt, sint};
    pub use crate::lang::state::{
        counter, reg, reg_at_power_on, reg_like, wire, wire_like, wire_of,
    };
    pub use crate::lang::uint::{UInt, concat, index_width, uint};
    pub use crate::library::arbiter::{first_of, one_hot_select, priority, round_robin};
    pub use crate::library::back_edge::back_edge;
    pub use crate::library::crossing::synchronize_pulse;
    pub use crate::library::flow::Flow;
    pub use crate::library::forwarding::ForwardingRam;
    pub use crate::library::free_list::{Prefer, free_list};
    pub use crate::library::latency::latency;
    pub use crate::library::occupancy::{Occupancy, credits, wrapping_count};
    pub use crate::library::pipeline::Pipeline;
    pub use crate::library::stream::{Inlet, Stream};
    pub use crate::library::table::{Table, sweep};
    pub use crate::{meet, step};
}

/// What the macros build on. Not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::ir::bits::{BitReader, Bits};
    pub use crate::lang::confinement::{ConfineNothing, ConfineSignal};
    pub use crate::lang::control::{note_assignment, watch_arm};
    pub use crate::lang::enums::variant;
    pub use crate::lang::interface::{Direction, Visitor, join};
    pub use crate::lang::module::{Embedded, Instance, instantiate};
    pub use crate::lang::naming::{Binding, Bound, NameHardware, NameNothing};
}
