//! The built-in accelerators (internal).
