//! The pipeline's RTL, against the interpreter and against checksums that are computed afresh.

mod examples;
mod frames;
mod programs;
mod random;
mod resets;
mod rig;
mod scenarios;
