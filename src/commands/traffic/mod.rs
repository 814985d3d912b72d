//! Commands that put a file, a capture, a program or an outside peer through a node.

pub mod call;
mod operator;
pub mod replay;
pub mod run;
pub mod serve;
