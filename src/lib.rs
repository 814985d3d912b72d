//! DPU-Direct.
