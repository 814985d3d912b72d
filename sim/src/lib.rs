//! The simulated world around a node: link, RNICs and traces (internal).
