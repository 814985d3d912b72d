//! A pipeline knows the stage of each value.

use hdl_gen::ErrorKind;
use hdl_gen::prelude::*;

/// Expects an error that says `words`, on the line of this file that ends with the comment `mark`.
#[track_caller]
fn refused(mark: &str, words: &str, describe: impl FnOnce(Pipeline, UInt)) {
    let error = in_pipeline(describe).expect_err("the design has a mistake");
    assert_eq!((error.kind, error.location.file()), (ErrorKind::Stage, file!()), "{error}");
    let line = include_str!("stages.rs").lines().nth(error.location.line() as usize - 1).unwrap();
    assert!(line.ends_with(&format!("// {mark}")) && error.message.contains(words), "{error}");
}

fn in_pipeline(describe: impl FnOnce(Pipeline, UInt)) -> Result<Design, hdl_gen::Error> {
    Design::new("top", || {
        let (pipe, x) = Pipeline::from_flow(input_stream::<u8>("x").into_flow());
        describe(pipe, x);
    })
}

#[test]
fn logic_that_mixes_stages_is_refused() {
    refused("sum", "is of stage 0, but meets", |mut pipe, x| {
        let (stale, fresh) = (x + 1, pipe.step(x));
        output("y", stale + fresh); // sum
    });
    refused("select", "of stage 1", |mut pipe, x| {
        let fresh = pipe.step(x);
        output("y", x.any().select(fresh, 0)); // select
    });
    refused("write", "of stage 1", |mut pipe, x| {
        let fresh = pipe.step(x);
        Ram::<u8>::block(256).write(pipe.fire(), x, fresh); // write
    });
    refused("table", "of stage 1", |mut pipe, x| {
        let fresh = pipe.step(x);
        Table::new(0_u8, 256).write(pipe.fire(), fresh, x); // table
    });
    refused("set_when", "of stage 1", |mut pipe, x| {
        step!(pipe);
        reg(0_u8).set_when(pipe.fire(), x); // set_when
    });
    refused("when", "of stage 1", |mut pipe, x| {
        let total = reg(0_u8);
        step!(pipe);
        when(pipe.fire(), || total.set(total + x)); // when
    });
    refused("wire", "is of stage 0", |mut pipe, x| {
        let is_odd = wire(false);
        is_odd.set_when(x.bit(0), true);
        step!(pipe, x);
        output("y", is_odd & x.any()); // wire
    });
}

#[test]
fn a_word_that_is_read_directly_has_its_stage_too() {
    refused("ram", "is of stage 0, but meets", |pipe, x| {
        output("y", Ram::<u8>::block(256).read(pipe.fire(), x) + x); // ram
    });
    refused("early", "is of stage 2, but this is stage 1", |mut pipe, x| {
        let word = Table::new(0_u8, 256).read(pipe.fire(), x);
        step!(pipe, word); // early
        output("y", word);
    });
}

#[test]
fn several_mistakes_of_stage_come_at_once() {
    let outcome = in_pipeline(|mut pipe, x| {
        let fresh = pipe.step(x);
        output("sum", x + fresh);
        output("difference", x - fresh);
    });
    assert_eq!(outcome.unwrap_err().others.len(), 1);
}

#[test]
fn a_pipeline_that_cannot_stall_gives_no_stream() {
    let error = in_pipeline(|pipe, x| output("y", pipe.finish(x))).unwrap_err();
    assert!(error.message.ends_with("ends with `flow`"), "{error}");
}

#[test]
fn a_value_leaves_or_steps_only_from_its_own_stage() {
    refused("late", "is of stage 0, but this is stage 1", |mut pipe, x| {
        step!(pipe);
        output("y", pipe.flow(x)); // late
    });
    refused("early", "is of stage 2, but this is stage 1", |mut pipe, x| {
        let word = pipe.read(Table::new(0_u8, 256), x);
        step!(pipe, word); // early
        output("y", pipe.flow(word));
    });
}

#[test]
fn a_pipeline_that_stalls_refuses_a_table() {
    refused("read", "takes 2 cycles and cannot stall", |_, _| {
        let (pipe, x) = Pipeline::new(input_stream::<u8>("index"));
        pipe.read(Table::new(0_u8, 256), x); // read
    });
}

#[test]
fn memories_and_modules_bring_their_latency() {
    #[module]
    fn cube(x: Flow<UInt>) -> UInt {
        let (mut pipe, x) = Pipeline::from_flow(x);
        step!(pipe, x);
        step!(pipe, x, square = x * x);
        pipe.step(square * x)
    }
    let design = in_pipeline(|mut pipe, x| {
        let start = pipe.fire();
        let (ram, table) = (Ram::<u8>::block(256), Table::new(0_u8, 256));
        meet!(pipe, word = pipe.read(ram, x));
        assert_eq!(pipe.latency(), 1);
        meet!(pipe, entry = pipe.read(table, word));
        assert_eq!(pipe.latency(), 3);
        meet!(pipe, cubed = pipe.ask(|| cube(pipe.flow(entry))), x);
        assert_eq!((pipe.latency(), latency(start, pipe.flow(x).stage().valid)), (6, 7));
        ram.write(pipe.fire(), x, cubed);
        table.write(pipe.fire(), x, cubed);
    });
    design.unwrap();
}

#[test]
fn what_is_meant_to_span_stages_is_accepted() {
    let design = in_pipeline(|mut pipe, x| {
        let (was_valid, odd) = (pipe.valid(), pipe.flow(x).filter(x.bit(0)));
        let (held, previous) = (pipe.hold(x), pipe.step(x));
        output("busy", was_valid | pipe.valid());
        output("hazard", previous.eq(x.any_stage()));
        output("either", odd.or(pipe.flow(previous).filter(previous.bit(1))));
        let total = reg(0_u8);
        when(pipe.fire(), || total.set(total + pipe.get(held)));
        output("total", total);
    });
    design.unwrap();
}

#[test]
fn values_may_also_be_held_and_stepped_without_names() {
    let design = Design::new("top", || {
        let (mut pipe, x) = Pipeline::new(input_stream::<u8>("x"));
        let (original, ram) = (pipe.hold(x), Ram::<u8>::block(256));
        let word = ram.read(pipe.fire(), x);
        pipe.step(());
        let sum = pipe.step(word + pipe.get(original));
        ram.write(pipe.fire(), pipe.get(original), sum);
        output("y", pipe.finish(sum).cut());
    });
    design.unwrap();
}

#[module]
fn totals(payments: Flow<(UInt, UInt)>) -> Flow<UInt> {
    let table = Table::new(0_u32, 256);
    let (mut pipe, (account, amount)) = Pipeline::from_flow(payments.filter(table.ready()));
    let before = pipe.read(table, account);
    meet!(pipe, before, account, amount);
    table.write(pipe.fire(), account, before + amount);
    pipe.flow(before + amount)
}

#[test]
fn the_guides_pipeline_is_sound_and_takes_two_cycles() {
    let source = include_str!("stages.rs");
    let example = &source[source.rfind("#[module]\nfn totals").unwrap()..];
    let guide = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/dsl.md"));
    assert!(guide.unwrap().contains(example.split_once("\n\n").unwrap().0));
    let design = Design::new("top", || {
        let payments = input_stream::<u8>("to").into_flow().map(|to| (to, input::<u32>("amount")));
        assert_eq!(latency(payments.valid, totals(payments).valid), 2);
    });
    design.unwrap();
}
