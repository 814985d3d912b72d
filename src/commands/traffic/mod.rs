//! Commands that put a file, a capture or an outside peer through a node.

pub mod call;
pub mod replay;
pub mod serve;
