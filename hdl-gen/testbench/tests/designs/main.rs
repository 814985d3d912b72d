//! Runs what hdl-gen emits. The tests of one file share a model, which is built once.

mod bench;
mod black_box_values;
mod black_boxes;
mod control;
mod corners;
mod crossings;
mod examples;
mod expressions;
mod guide;
mod library;
mod memories;
mod packets;
mod physical;
mod proofs;
mod registers;
mod signed;
mod streams;
mod tools;
mod uart;
mod vhdl;
