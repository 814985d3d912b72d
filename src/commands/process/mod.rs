//! The process around the commands.

#[cfg(feature = "sim")]
pub mod child;
#[cfg(feature = "sim")]
pub mod command_line;
pub mod completions;
#[cfg(feature = "sim")]
mod family;
#[cfg(feature = "sim")]
pub mod guardian;
pub mod signals;
