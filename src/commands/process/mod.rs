//! The process around the commands.

pub mod command_line;
pub mod completions;
pub mod signals;
