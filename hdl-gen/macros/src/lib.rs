//! The procedural macros of hdl-gen (internal).
