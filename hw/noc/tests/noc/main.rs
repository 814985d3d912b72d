//! The NoC under Verilator, with the test as its gate, its accelerators and its engine.

mod claims;
mod load;
mod rig;
mod writes;
