//! Every mistake is reported with its kind, its text and the line that made it.

use hdl_gen::ErrorKind::{self, *};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBus, RegMap, Rw};

/// Expects an error on the line of this file that ends with the comment `mark`.
#[track_caller]
fn refused(kind: ErrorKind, mark: &str, message: &str, describe: impl FnOnce()) {
    let error = Design::new("top", describe).expect_err("the design has a mistake");
    assert_eq!((error.kind, error.message.as_str()), (kind, message));
    let printed = error.to_string();
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines[0], format!("{}: {message}", place(mark)));
    assert!(lines[1].ends_with(&format!("// {mark}")), "{printed}");
}

fn place(mark: &str) -> String {
    let mut lines = include_str!("errors.rs").lines();
    let index = lines.position(|line| line.ends_with(&format!("// {mark}"))).unwrap();
    format!("{}:{}", file!(), index + 1)
}

#[test]
fn widths_must_match() {
    #[module]
    fn add(a: UInt, b: UInt) -> UInt {
        a + b // sum
    }
    refused(Width, "sum", "`+` needs equal widths, but `a` has 8 bits and `b` has 16", || {
        add(input::<u8>("a"), input::<u16>("b"));
    });
    let register = format!("the register from {} in `top`", place("set"));
    refused(Width, "set", &format!("{register} needs 8 bits, but this value has 16"), || {
        reg(0_u8).set(input::<u16>("a")); // set
    });
    let message = "`select` needs equal widths, but `a` has 8 bits and the second has 1";
    refused(Width, "select", message, || {
        input::<bool>("c").select(input::<u8>("a"), uint(1, 0)); // select
    });
    refused(Width, "slice", "bits 4..9 are outside a signal of 8 bits", || {
        input::<u8>("a").bits(4..9); // slice
    });
    refused(Width, "address", "this memory's address needs 4 bits, but this value has 8", || {
        Ram::<u8>::block(16).read(input::<bool>("go"), input::<u8>("a")); // address
    });
}

#[test]
fn literals_must_fit() {
    refused(Width, "large", "the literal 256 does not fit in 8 bits", || {
        output("y", input::<u8>("a") + 256); // large
    });
    refused(Width, "negative", "a negative literal does not fit an unsigned signal", || {
        input::<u8>("a").eq(-1); // negative
    });
    refused(Width, "bare", "this literal has no width: write `uint(width, value)`", || {
        reg(0); // bare
    });
}

#[test]
fn signed_numbers_are_as_strict() {
    refused(Width, "signed", "the literal 128 does not fit in 8 signed bits", || {
        output("y", input::<i8>("a") + 128); // signed
    });
    refused(Width, "product", "`*` needs equal widths, but `a` has 8 bits and `b` has 16", || {
        output("y", input::<i8>("a") * input::<i16>("b")); // product
    });
    refused(Width, "narrow", "cannot widen 16 bits to 8", || {
        input::<i16>("a").widen(8); // narrow
    });
    refused(Width, "empty", "a signed number needs a bit for its sign", || {
        uint(0, 0).signed(); // empty
    });
}

#[test]
fn a_wire_needs_a_value_under_every_condition() {
    #[module]
    fn hold(open: Bool, data: UInt) -> UInt {
        let held = wire_like(data); // latch
        held.set_when(open, data);
        held
    }
    let message = "`held` in `hold` would be a latch: give it a default, or set it in every arm";
    refused(Latch, "latch", message, || {
        hold(input::<bool>("open"), input::<u8>("data"));
    });
}

#[test]
fn loops_are_found_across_modules() {
    #[module]
    fn invert(a: Bool) -> Bool {
        !a
    }
    #[module]
    fn ring() -> Bool {
        let back = wire_like(bool::zeros());
        let inverted = invert(back);
        back.set(inverted); // loop
        back
    }
    let message = "combinational loop: `a` in `invert` -> `inverted` in `ring` -> `back` in `ring`";
    refused(Loop, "loop", message, || output("y", ring()));
}

#[test]
fn a_signal_outside_the_macros_is_named_from_the_source() {
    refused(Loop, "itself", "combinational loop: `w` in `top` depends on itself", || {
        let w = wire_like(uint(8, 0));
        w.set(w + 1); // itself
    });
    let message = "bits 0..1 of `a` in `top` is already driven: only wires and registers are set";
    refused(DrivenTwice, "bit", message, || {
        input::<u8>("a").bit(0).set(true); // bit
    });
}

#[test]
fn several_mistakes_come_at_once_and_none_that_follows_from_another() {
    #[module]
    fn careless(go: Bool, a: UInt, b: UInt) -> (UInt, UInt, Bool) {
        let sum = a + b; // one
        let kept = reg(0_u8);
        kept.set_when(go, (sum ^ a) + 1);
        kept.set(0); // two
        let pair = wire_like((a, a)); // four
        pair.set_when(go, (a, a));
        let back = wire_like(go);
        back.set(!back ^ (back & go)); // five
        (kept & b, pair.0, back) // three
    }
    let describe = || _ = careless(input::<bool>("go"), input::<u8>("a"), input::<u16>("b"));
    let error = Design::new("top", describe).unwrap_err();
    let found = [&error].into_iter().chain(&error.others);
    let found = found.map(|it| (it.kind, format!("{}:{}", it.location.file(), it.location.line())));
    // `kept` has taken a value of a guessed width, but its own is certain.
    let expected =
        [(Width, "one"), (DrivenTwice, "two"), (Width, "three"), (Latch, "four"), (Loop, "five")];
    assert_eq!(Vec::from_iter(found), expected.map(|(kind, mark)| (kind, place(mark))));
    let line = error.location.line();
    let excerpt = format!("\n  {line} | let sum = a + b; // one\n      |           ^\n");
    assert!(error.to_string().contains(&excerpt), "{error}");
    assert_eq!(error.to_string().lines().count(), 3 * expected.len());
}

#[test]
fn everything_needs_a_driver() {
    #[module]
    fn forget(kind: usize) {
        match kind {
            0 => {
                let count = reg(0_u8); // register
                assert(count.eq(0), "never counts");
            }
            1 => {
                let nothing = wire_like(bool::zeros()); // wire
                assert(nothing, "has no value");
            }
            _ => {
                let words = Ram::<u8>::block(2); // memory
                words.read(true.constant(), uint(1, 0));
            }
        }
    }
    let message = "`count` in `forget` is a register that is never set";
    refused(Undriven, "register", message, || forget(0));
    refused(Undriven, "wire", "`nothing` in `forget` is never driven", || forget(1));
    let message = "`words` in `forget` is a memory that is never written";
    refused(Undriven, "memory", message, || forget(2));
    let message = "`rx_ready` in `top` is never driven: its stream has no consumer";
    refused(Undriven, "stream", message, || {
        let _ = input_stream::<u8>("rx"); // stream
    });
}

#[test]
fn nothing_has_two_drivers() {
    let message = format!("`count` in `top` is driven twice: first at {}", place("first"));
    refused(DrivenTwice, "second", &message, || {
        let count = reg(0_u8);
        count.set(1); // first
        count.set(2); // second
    });
    let message = "`a` in `top` is already driven: only wires and registers are set";
    refused(DrivenTwice, "input", message, || {
        input::<u8>("a").set(1); // input
    });
    let message = format!("a memory has one write port, already used at {}", place("write"));
    refused(DrivenTwice, "write again", &message, || {
        let (words, go) = (Ram::<u8>::block(2), input::<bool>("go"));
        words.write(go, uint(1, 0), 1); // write
        words.write(!go, uint(1, 1), 2); // write again
    });
}

#[test]
fn crossings_need_a_synchroniser() {
    let message = "`a` in `top` crosses from clock domain `slow` to `main` without a synchroniser";
    refused(ClockCrossing, "sampled", message, || {
        let level = ClockDomain::new("slow").run(|| input::<bool>("a"));
        level.delayed(); // sampled
    });
    refused(ClockCrossing, "mixed", message, || {
        let level = ClockDomain::new("slow").run(|| input::<bool>("a"));
        output("y", input::<bool>("b") & level); // mixed
    });
}

#[test]
fn external_names_are_never_repaired() {
    let plain = "use ASCII letters, digits and `_`, and start with a letter";
    for (name, message) in [
        ("wire", "`wire` cannot name a port: it is reserved in SystemVerilog".to_owned()),
        ("delete", "`delete` cannot name a port: it is reserved in C++".to_owned()),
        ("a b", format!("`a b` cannot name a port: {plain}")),
        ("größe", format!("`größe` cannot name a port: {plain}")),
        ("", format!("`` cannot name a port: {plain}")),
        ("a", "`top` has two ports called `a`".to_owned()),
        ("clk", "`top` has two ports called `clk`".to_owned()),
        ("top", "`top` cannot name a port: Verilator confuses it with the top module".to_owned()),
    ] {
        refused(Name, "port", &message, || {
            output(name, input::<u8>("a")); // port
        });
    }
    #[module]
    fn table() {}
    refused(
        Name,
        "module",
        "`table` cannot name a module: it is reserved in SystemVerilog",
        || {
            table(); // module
        },
    );
    refused(Name, "domain", "the clock domain `main` exists already", || {
        ClockDomain::new("main"); // domain
    });
}

#[test]
fn things_are_declared_where_they_can_be() {
    let message = "a register is declared inside `when` or `switch`; move it outside";
    refused(Misuse, "inside", message, || {
        when(input::<bool>("a"), || {
            reg(false); // inside
        });
    });
    #[module]
    fn peek(outside: &Bool) -> Bool {
        !*outside // smuggled
    }
    let message = "`a` in `top` is used in `peek` without passing through a port";
    refused(Misuse, "smuggled", message, || output("y", peek(&input::<bool>("a"))));
    refused(Misuse, "exported", "the port `y` is a memory: pass its words instead", || {
        output("y", Rom::new([1_u8, 2])); // exported
    });
    let mut leftover = None;
    Design::new("other", || leftover = Some(input::<bool>("a"))).unwrap();
    refused(Misuse, "leftover", "this signal belongs to another design", || {
        output("y", !leftover.unwrap()); // leftover
    });
}

#[test]
fn the_library_blames_its_caller() {
    let message = "a queue's depth is a power of two, at least 2 and more than its slack; \
                   here they are 3 and 0";
    refused(Misuse, "depth", message, || {
        output("tx", input_stream::<u8>("rx").queue(3)); // depth
    });
    refused(Misuse, "overlap", "the register word at 0x4 is taken or not aligned", || {
        let map = RegMap::new(input::<CsrBus>("bus"));
        map.rw(Rw::at(0, 0_u64));
        map.rw(Rw::at(4, 0_u8)); // overlap
    });
}

#[derive(Bundle, Clone, Copy)]
enum Light {
    Red,
    Green,
}

fn lost(what: &str) -> String {
    format!(
        "{what} sets nothing, so its condition is lost: `set` a wire or a register in it, or use \
         `select`; `=` is never conditional"
    )
}

#[test]
fn an_arm_that_sets_nothing_would_lose_its_condition() {
    let inputs = || (input::<bool>("e"), input::<u8>("a"), input::<u8>("b"));
    refused(Misuse, "adds", &lost("this arm"), || {
        let (e, mut a, _) = inputs();
        when(e, || a = a + 1); // adds
    });
    refused(Misuse, "copies", &lost("this arm"), || {
        let (e, mut a, b) = inputs();
        let kept = reg(0_u8);
        when(e, || kept.set(b)).otherwise(|| a = b); // copies
    });
    refused(Misuse, "nested", &lost("this arm"), || {
        let (e, mut a, b) = inputs();
        when(e, || {
            when(!e, || {}).else_when(e, || a = b); // nested
        });
    });
    refused(Misuse, "whole", &lost("this `switch`"), || {
        let (_, mut a, b) = inputs();
        switch(input::<Light>("light"), |_| a = b); // whole
    });

    #[module]
    fn one_arm(light: Enum<Light>, mut a: UInt, b: UInt) -> (UInt, UInt) {
        let kept = reg(0_u8);
        let arm = |it| if let Light::Red = it { kept.set(b) } else { a = !a };
        switch(light, arm); // one arm
        (a, kept)
    }
    refused(Misuse, "one arm", &lost("the arm for `Green`"), || {
        one_arm(input::<Light>("light"), input::<u8>("a"), input::<u8>("b"));
    });
    #[module]
    fn watched(light: Enum<Light>, mut a: UInt, b: UInt) -> UInt {
        let is_red = |it| matches!(it, Light::Red);
        switch(light, |it| if is_red(it) { a = b } else { reg(0_u8).set(b) }); // watched
        a
    }
    refused(Misuse, "watched", &lost("the arm for `Red`"), || {
        watched(input::<Light>("light"), input::<u8>("a"), input::<u8>("b"));
    });
}

#[test]
fn generic_code_may_have_nothing_to_set() {
    #[module]
    fn counters(count: usize, go: Bool, light: Enum<Light>) -> Vec<UInt> {
        let counters: Vec<_> = (0..count).map(|_| reg(0_u8)).collect();
        when(go, || {
            when(light.eq(Light::Red), || counters.iter().for_each(|&it| it.set(it + 1)));
        });
        switch(light, |_| counters.iter().for_each(|it| it.set(0)));
        counters
    }
    let design = Design::new("top", || {
        let (go, light) = (input::<bool>("go"), input::<Light>("light"));
        counters(0, go, light);
        let (nothing, kept) = (reg(()), reg(0_u8));
        when(go, || nothing.set(nothing));
        when(go, || assert(!go, "never"));
        when(go, || {}).otherwise(|| kept.set(1));
        switch(light, |it| match it {
            Light::Red => kept.set(2),
            Light::Green => {}
        });
        output("kept", kept);
    });
    design.unwrap();
}

#[test]
fn a_variable_that_an_arm_assigns_cannot_be_used_after_it() {
    let lost = "this value is used after its arm, but `=` is never conditional: `set` a wire, or \
                use `select`";
    #[module]
    fn adds(go: Bool, mut a: UInt) -> (UInt, UInt) {
        let kept = reg(0_u8);
        when(go, || {
            kept.set(a);
            a = a + 1; // beside a set
        });
        (a, kept)
    }
    refused(Misuse, "beside a set", lost, || _ = adds(input::<bool>("go"), input::<u8>("a")));

    #[named]
    fn copies(light: Enum<Light>, mut pair: [UInt; 2]) {
        let kept = reg(0_u8);
        switch(light, |_| {
            kept.set(pair[0]);
            pair[0] = pair[1]; // for the next arm
        });
    }
    refused(Misuse, "for the next arm", lost, || {
        copies(input::<Light>("light"), ["a", "b"].map(input::<u8>));
    });
}

#[test]
fn an_arm_may_assign_a_variable_where_no_condition_is_lost() {
    #[module]
    fn sums(go: Bool, a: UInt, b: UInt) -> (UInt, UInt, UInt) {
        let (kept, mut scratch, mut chosen, mut arms, mut last) = (reg(0_u8), a, a, 0_usize, None);
        when(go, || {
            let mut sum = a;
            sum = sum + b;
            scratch = scratch + sum;
            when(a.any(), || kept.set(scratch));
            chosen = go.select(b, chosen);
            (arms, last) = (arms + 1, Some(sum));
        });
        scratch = b + arms;
        (kept + scratch, chosen, last.unwrap())
    }
    let (go, byte) = (|| input::<bool>("go"), input::<u8>);
    Design::new("top", || output("sums", sums(go(), byte("a"), byte("b")))).unwrap();
}
