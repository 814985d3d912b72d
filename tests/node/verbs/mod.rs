//! Plain verbs under every kind of fault in `docs/faults.md`. The node is the responder for a region,
//! and the requester through the echo accelerator and RAAP.

mod commands;
mod drops;
mod errors;
mod fuzz;
mod lab;
mod lengths;
mod loss;
mod marking;
mod puppet;
mod rnr;
