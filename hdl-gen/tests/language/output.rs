//! The text that is emitted.

use expect_test::expect_file;
use hdl_gen::prelude::*;

#[derive(Bundle, Clone, Copy)]
struct Bth {
    psn: U<24>,
    ack_req: bool,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Clear,
    Idle,
    Reply,
}

#[module]
fn psn_filter(rx: Stream<BthSig>) -> Stream<BthSig> {
    let expected = reg(U::<24>::ZERO);
    let in_order = rx.payload.psn.eq(expected);
    when(rx.fire() & in_order, || expected.set(expected + 1));
    rx.filter(in_order).stage()
}

#[module]
fn next_psn(qpn: Stream<UInt>) -> Stream<UInt> {
    let (phase, slot) = (reg(Phase::Clear), reg(U::<10>::ZERO));
    let (asked, wanted) = qpn.accept_when(phase.eq(Phase::Idle));
    let psns = Ram::<U<24>>::block(1024);
    let reply = Stream::new(phase.eq(Phase::Reply), psns.read(asked, wanted));
    let clearing = phase.eq(Phase::Clear);
    psns.write(clearing | reply.fire(), slot, clearing.select(0, reply.payload + 1));
    switch(phase, |p| match p {
        Phase::Clear => {
            slot.set(slot + 1);
            phase.set_when(slot.eq(1023), Phase::Idle)
        }
        Phase::Idle => {
            slot.set(wanted);
            phase.set_when(asked, Phase::Reply)
        }
        Phase::Reply => phase.set_when(reply.ready, Phase::Idle),
    });
    reply
}

#[module]
fn scramble(go: Bool, word: UInt) -> (UInt, Bool) {
    let boxes = Rom::new([3_u8, 1, 4, 1]);
    let mixed = boxes.at(word.bits(..2)) ^ word.bits(8..);
    let _dead = (word + 1).sample(go);
    assert(!go | word.any(), "100% of \"words\" are set");
    (mixed + mixed, mixed.parity()).sample(go)
}

#[module]
fn increment(a: UInt) -> UInt {
    a + 1
}

fn examples() -> Design {
    let design = Design::new("top", || {
        output("tx", psn_filter(input_stream::<Bth>("rx")));
        output("psn", next_psn(input_stream::<U<10>>("qpn")));
        output("scrambled", scramble(input::<bool>("go"), input::<u16>("word")));
    });
    design.unwrap()
}

fn names(design: &Design) -> Vec<&str> {
    design.files().iter().map(|file| file.name.as_str()).collect()
}

#[test]
fn the_examples_match_their_snapshots() {
    let design = examples();
    assert_eq!(names(&design), ["psn_filter.sv", "next_psn.sv", "scramble.sv", "top.sv"]);
    for file in design.files() {
        expect_file![format!("snapshots/{}", file.name)].assert_eq(&file.text);
    }
}

#[test]
fn a_register_keeps_its_source_name_unless_that_is_a_keyword() {
    #[module]
    fn keep(a: UInt, go: Bool) -> UInt {
        let (oldest, begin, delete) = (reg(0_u8), reg(0_u8), reg(0_u8));
        when(go, || (oldest, begin, delete).set((begin, delete, a)));
        oldest + 1
    }
    let design = Design::new("top", || output("y", keep(input::<u8>("a"), input::<bool>("go"))));
    let text = design.unwrap().files()[0].text.clone();
    for name in ["oldest", "begin_q", "delete_q"] {
        assert!(text.contains(&format!("logic [7:0] {name};")), "{name} is not in:\n{text}");
    }
}

#[test]
fn the_bytes_are_the_same_every_time() {
    assert_eq!(examples().files(), std::thread::spawn(examples).join().unwrap().files());
}

#[test]
fn equal_instances_share_a_module_however_they_are_wired() {
    #[named]
    fn describe() {
        let (looped, inlet) = Stream::feedback::<Bth>();
        let second = psn_filter(looped);
        let first = psn_filter(input_stream::<Bth>("rx"));
        inlet.connect(first);
        output("tx", second);
    }
    let design = Design::with_prefix("dpu_", "top", describe).unwrap();
    assert_eq!(
        (design.top(), names(&design)),
        ("dpu_top", vec!["dpu_psn_filter.sv", "dpu_top.sv"])
    );
    for instance in ["u_first_psn_filter", "u_second_psn_filter"] {
        assert!(design.files()[1].text.contains(&format!("dpu_psn_filter {instance} (")));
    }
}

#[test]
fn a_variant_of_a_module_keeps_its_name_when_others_are_added() {
    let with_widths = |widths: &[usize]| {
        let design = Design::new("increment", || {
            widths
                .iter()
                .for_each(|&width| output(&format!("y{width}"), increment(uint(width, 0))));
        });
        design.unwrap()
    };
    let (few, more) = (with_widths(&[4, 8]), with_widths(&[2, 4, 8]));
    assert_eq!((few.top(), few.files().len()), ("increment", 3));
    assert_eq!(few.files()[..2], more.files()[1..3]);
    assert_eq!(names(&few)[..2], ["increment_w4.sv", "increment_w8.sv"]);
}

#[test]
fn variants_are_named_for_their_parameters_or_else_for_their_place() {
    #[derive(Debug)]
    enum Way {
        Up,
        Down,
    }
    #[module]
    fn stride(a: UInt, by: usize, way: &Way, inverts: bool) -> UInt {
        let next = if let Way::Up = way { a + by } else { a - by };
        if inverts { !next } else { next }
    }
    #[module]
    fn mask(a: UInt, bits: &[u8]) -> UInt {
        a & bits[0]
    }
    #[named]
    fn describe() {
        let a = input::<u8>("a");
        let (low, high) = (mask(a, &[0x0f]), mask(a, &[0xf0]));
        output("y", (stride(low, 1, &Way::Up, false), stride(high, 2, &Way::Down, true)));
    }
    assert_eq!(
        names(&Design::new("top", describe).unwrap())[..4],
        ["mask_for_low.sv", "mask_for_high.sv", "stride_by1_up.sv", "stride_by2_down_inverts.sv"]
    );
}

#[test]
fn a_signal_is_named_for_what_it_means() {
    #[module]
    fn watch(phase: Enum<Phase>, a: UInt, b: UInt) -> (Bool, Bool, UInt) {
        let (idle_and_odd, is_late) = (phase.eq(Phase::Idle) & a.bit(0), (a - b).top_bit());
        let total = reg(0_u8);
        total.set_when(phase.eq(Phase::Idle), {
            let total = total + a;
            total ^ (total >> 1)
        });
        (idle_and_odd, is_late, total)
    }
    let design = Design::new("top", || {
        output("y", watch(input::<Phase>("phase"), input::<u8>("a"), input::<u8>("b")));
    });
    let text = design.unwrap().files()[0].text.clone();
    for line in
        ["phase_is_idle = phase == PHASE_IDLE;", "a_minus_b = a - b;", "total_sum = total + a;"]
    {
        assert!(text.contains(line), "{line} is not in:\n{text}");
    }
}

#[test]
fn doc_comments_and_source_lines_come_along() {
    #[derive(Clone, Copy, Signal)]
    struct Limits {
        /// The most that is counted.
        most: UInt,
    }
    /// Counts.
    /// synthesis translate_off
    ///
    /// # Examples
    #[module]
    fn counter(
        /// Whether to count.
        go: Bool,
        limits: Limits,
    ) -> Bool {
        /// How many so far.
        let count = reg(0_u8);
        count.set_when(go, count + 1);
        count.eq(limits.most)
    }
    let (module_line, register_line) = (line!() - 10, line!() - 4);
    let design = Design::new("top", || {
        output("y", counter(input::<bool>("go"), Limits { most: input::<u8>("most") }));
    });
    let text = design.unwrap().files()[0].text.clone();
    for expected in [
        &format!(" from hdl-gen/tests/language/output.rs:{module_line}. "),
        "// Counts.\n// \"synthesis translate_off\"\nmodule counter (",
        "  // Whether to count.\n  input  logic       go,",
        "  // The most that is counted.\n  input  logic [7:0] limits_most,",
        &format!("  // How many so far.\n  logic [7:0] count;  // output.rs:{register_line}\n"),
    ] {
        assert!(text.contains(expected), "{expected} is not in:\n{text}");
    }
}

#[test]
fn instances_that_differ_only_in_source_lines_share_a_module() {
    #[module]
    fn late(a: Bool, is_first: bool) -> Bool {
        if is_first {
            return a.delayed();
        }
        a.delayed()
    }
    let design = Design::new("top", || output("y", late(late(input::<bool>("a"), true), false)));
    assert_eq!(names(&design.unwrap()), ["late.sv", "top.sv"]);
}

/// Recursion would overflow the stack here, and a quadratic pass would take hours.
#[test]
fn long_chains_and_many_instances_are_no_trouble() {
    let design = Design::new("top", || {
        let (a, index) = (input::<u32>("a"), input::<u32>("index"));
        output("chain", (0..100_000).fold(a, |so_far, step| (so_far + step) ^ a));
        let chosen = wire(a);
        (0..50_000).for_each(|step| chosen.set_when(index.eq(step), step));
        output("chosen", chosen);
        output("counted", (0..20_000).fold(a, |so_far, _| increment(so_far)));
    });
    let design = design.unwrap();
    assert_eq!(names(&design), ["increment.sv", "top.sv"]);
    assert!(design.files()[1].text.lines().all(|line| line.len() <= 100));
}

#[test]
fn verilator_shares_the_code_of_a_large_rom_with_many_instances() {
    #[module]
    fn look_up(address: UInt) -> UInt {
        Rom::new((0..1 << address.width()).map(|word: u32| !word as u8)).at(address)
    }
    let is_shared = |address_width, instances| {
        let design = Design::new("top", || {
            let addresses = input::<u32>("addresses").chunks(8).into_iter().take(instances);
            output("words", concat(addresses.map(|it| look_up(it.resize(address_width)))));
        });
        design.unwrap().files()[0].text.contains("/* verilator no_inline_module */")
    };
    assert!(is_shared(8, 4));
    assert!(!is_shared(8, 3));
    assert!(!is_shared(4, 4));
}

#[test]
fn logic_is_computed_under_the_one_condition_that_needs_it() {
    #[module]
    fn tally(add: Bool, store: Bool, word: UInt) -> (UInt, UInt) {
        let total = reg(0_u8);
        let squares = Ram::<u8>::block(256);
        let sum = total + word;
        let square = word * word;
        let shared = word + 1;
        total.set_when(add, sum ^ shared);
        squares.write(store, shared, square);
        let place = word ^ 5;
        (total, squares.read(add, place))
    }
    let design = Design::new("top", || {
        output("y", tally(input::<bool>("add"), input::<bool>("store"), input::<u8>("word")));
    });
    let design = design.unwrap();
    let text = design.files()[0].text.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "assign shared = word + 8'd1;",
        "if (store) begin : write_squares logic [7:0] square; square = word * word;",
        "place = word ^ 8'd5; out_1 <= squares[place]; end",
        "else if (add) begin : load_total logic [7:0] sum; sum = total + word;",
    ] {
        assert!(text.contains(expected), "{}", design.files()[0].text);
    }
}
