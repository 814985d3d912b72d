//! The RoCEv2 engine (internal).
