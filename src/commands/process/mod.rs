//! The process around the commands.

pub mod child;
pub mod command_line;
pub mod completions;
mod family;
pub mod guardian;
pub mod signals;
