//! The DPU-Direct node: configuration, request gate and top level (internal).
