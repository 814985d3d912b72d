//! The RAAP client and the agent of a DPU-Direct node.
