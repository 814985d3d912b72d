//! Turns SystemVerilog text into a running Verilator model. Internal: it may change at any time.
//!
//! [`Library::build`] makes a cached shared library from [`Sources`], and a [`Model`] is one
//! instance of it.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VERILATOR` | The Verilator program; by default `verilator` |
//! | `CXX`, `CXXFLAGS` | The C++ compiler and its extra flags |
//! | `HDL_CACHE_DIR` | Where builds are kept; by default `hdl-gen` in the user's cache folder |
//! | `HDL_NO_SKIP` | If it is set, models evaluate logic that is at rest too |

mod branches;
mod cache;
mod compile;
mod error;
mod ffi;
mod generated;
mod library;
mod link;
mod lint;
mod memories;
mod model;
mod outside;
mod parts;
mod skipping;
mod sources;
mod tools;
mod wave;

pub use compile::BuildOptions;
pub use error::{Error, Result};
pub use library::Library;
pub use lint::{lint, lint_with};
pub use model::{Model, PortId};
pub use outside::{check_black_box, check_black_box_with};
pub use parts::Part;
pub use sources::{Port, Sources};
pub use wave::WaveFormat;
