//! Plants a value from the wrong stage in real blocks.
//!
//! Their sources are compiled here as they are, but with a `step!` and a `meet!` that leave one value
//! behind, as an author would who forgot to name it. To that end this crate stands in for `hdl_gen`.

#![allow(dead_code, reason = "the blocks' users are not here")]

extern crate hdl_gen as real;
extern crate self as hdl_gen;

#[path = "../roce/src/congestion/rate_law.rs"]
mod rate_law;
#[path = "../src/gate/slots.rs"]
mod slots;
#[path = "../src/gate/whitelist.rs"]
mod whitelist;

use std::any::Any;
use std::cell::Cell;

use dpu_abi::congestion::{Decrease, Increase};
use dpu_abi::engine::Datagram;
use dpu_abi::raap::RequestHeader;
use dpu_abi::registers::WhitelistCommand;
use dpu_abi::sizes::Sizes;
use real::*;

mod prelude {
    pub use real::prelude::*;

    pub(crate) use crate::{forgetful_meet as meet, forgetful_step as step};
}

thread_local! {
    static FORGOTTEN: Cell<&'static str> = const { Cell::new("") };
}

fn unless_forgotten<T: 'static>(name: &str, carried: T, left_behind: Option<Box<dyn Any>>) -> T {
    if name == FORGOTTEN.get() { *left_behind.unwrap().downcast().unwrap() } else { carried }
}

macro_rules! forgetful {
    ($real:ident, $pipe:ident $(, $name:ident $(= $value:expr)?)*) => {
        $($(let $name = $value;)?)*
        let mut old = [$(Box::new($name) as Box<dyn std::any::Any>),*].into_iter();
        real::$real!($pipe $(, $name)*);
        $(let $name = crate::unless_forgotten(stringify!($name), $name, old.next());)*
    };
}
macro_rules! forgetful_step { ($($all:tt)*) => { crate::forgetful!(step, $($all)*) } }
macro_rules! forgetful_meet { ($($all:tt)*) => { crate::forgetful!(meet, $($all)*) } }
use {forgetful, forgetful_meet, forgetful_step};

/// Expects `block` to be sound, but without `name` to be refused at the line that holds `code`.
#[track_caller]
fn refused_without(name: &'static str, source: &str, code: &str, block: fn()) {
    FORGOTTEN.set("");
    Design::new("top", block).expect("the block is sound as it is");
    FORGOTTEN.set(name);
    let error = Design::new("top", block).expect_err("a value is of the wrong stage");
    assert_eq!(error.kind, ErrorKind::Stage, "{error}");
    let line = source.lines().nth(error.location.line() as usize - 1).unwrap_or_default();
    assert!(line.contains(code), "{error}");
}

fn flow<B: Bundle>(name: &str) -> Flow<B::Sig> {
    input_stream::<B>(name).into_flow()
}

#[test]
fn the_whitelist_is_refused_with_the_callee_of_the_next_request() {
    let source = include_str!("../src/gate/whitelist.rs");
    refused_without("callee", source, "entry.accelerators.bits(..accelerators) & callee", || {
        let header = input::<RequestHeader>("header");
        let arrivals = flow::<Datagram>("datagram").map(|datagram| (datagram, header));
        let entries = input_stream::<WhitelistCommand>("entry");
        whitelist::whitelist(&Sizes::DEFAULT, 2, arrivals, entries);
    });
}

#[test]
fn the_slot_table_is_refused_with_the_index_of_a_later_errand() {
    let source = include_str!("../src/gate/slots.rs");
    refused_without("index", source, "!slot.is_busy & is_below(index", || {
        let (candidates, releases) = (flow::<whitelist::Candidate>("call"), flow::<u16>("freed"));
        let (is_good, resets) = (input::<bool>("is_good"), input_stream::<u16>("resets"));
        slots::slot_table(&Sizes::DEFAULT, candidates, is_good, releases, resets);
    });
}

#[test]
fn the_rate_law_is_refused_with_the_cut_of_the_next_qp() {
    let source = include_str!("../roce/src/congestion/rate_law.rs");
    refused_without("cut", source, "state.rate - cut", || {
        let (decrease, increase) = (input::<Decrease>("decrease"), input::<Increase>("increase"));
        rate_law::rate_law(flow::<rate_law::Review>("review"), decrease, increase);
    });
}
