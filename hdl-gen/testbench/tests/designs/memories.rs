//! RAM, ROM and tables: what they hold, and what they are built of.

use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::tools::{check_portable, yosys};

#[derive(Bundle, Clone, Copy)]
struct Access {
    write: bool,
    write_at: U<3>,
    word: u16,
    read: bool,
    read_at: U<3>,
}

#[test]
fn memories_behave_like_arrays() -> Result {
    const DEPTH: usize = 6;
    let (mut bench, (access, words, square, table_word, ready)) = Bench::new(|io| {
        let (access, now) = io.input::<Access>("access");
        let ram = Ram::<u16>::block(DEPTH);
        ram.write(now.write, now.write_at, now.word);
        let words = [("word", now.read_at), ("overwritten", now.write_at)]
            .map(|(name, at)| io.output::<u16>(name, ram.read(now.read, at)));
        let squares = Rom::new((0..DEPTH as u8).map(|n| n * n));
        let square = io.output::<u8>("square", squares.at(now.read_at).sample(now.read));
        let table = Table::new(77_u16, DEPTH);
        table.write(now.write, now.write_at, now.word);
        let table_word = io.output::<u16>("table_word", table.read(now.read, now.read_at));
        (access, words, square, table_word, io.output::<bool>("ready", table.ready()))
    })?;
    bench.run_until(DEPTH as u64, |bench| bench.get(ready))?;

    let mut random = ChaCha8Rng::seed_from_u64(2);
    let (mut stored, mut read, mut in_table) = ([None; DEPTH], [None; 2], None);
    let mut latest = None;
    for _ in 0..2000 {
        let [write_at, read_at] = [(); 2].map(|()| random.random_range(0..DEPTH));
        let (write, is_read, word) = (random.random_ratio(1, 3), random.random(), random.random());
        let at = |index: usize| U::new(index as u128);
        let (write_address, read_address) = (at(write_at), at(read_at));
        let now =
            Access { write, write_at: write_address, word, read: is_read, read_at: read_address };
        bench.set(access, now);
        bench.step()?;

        if is_read {
            read = [stored[read_at], stored[write_at]];
            assert_eq!(usize::from(bench.get(square)), read_at * read_at);
        }
        for (output, expected) in words.iter().zip(read) {
            assert!(expected.is_none_or(|expected| bench.get(*output) == expected));
        }
        if write {
            stored[write_at] = Some(word);
        }
        // A table's word has seen both cycles' writes.
        in_table = latest.map(|index: usize| stored[index].unwrap_or(77)).or(in_table);
        assert!(in_table.is_none_or(|expected| bench.get(table_word) == expected));
        latest = is_read.then_some(read_at);
    }
    assert!(stored.iter().chain(&read).chain([&in_table]).all(Option::is_some));
    check_portable(bench.design())
}

#[test]
fn a_masked_write_changes_only_its_bytes() -> Result {
    let (mut bench, (data, enables, word)) = Bench::new(|io| {
        let (data, mask) = (io.input::<[u8; 4]>("data"), io.input::<U<4>>("mask"));
        let (ram, always, address) = (Ram::<[u8; 4]>::block(4), true.constant(), uint(2, 1));
        ram.write_bytes(always, address, data.1, mask.1);
        (data.0, mask.0, io.output::<[u8; 4]>("word", ram.read(always, address)))
    })?;
    let mut expected = [0; 4];
    for mask in (0..16_u8).rev() {
        let bytes = [0, 1, 2, 3].map(|index| 4 * mask + index);
        (0..4).filter(|at| mask >> at & 1 == 1).for_each(|at| expected[at] = bytes[at]);
        bench.set(data, bytes);
        bench.set(enables, U::new(mask.into()));
        bench.run(2)?;
        assert_eq!(bench.get(word), expected);
    }
    check_portable(bench.design())
}

#[test]
fn a_word_that_is_split_between_two_kinds_of_ram_is_kept_whole() -> Result {
    let (mut bench, (data, enables, words)) = Bench::new(|io| {
        let (data, mask) = (io.input::<[u8; 10]>("data"), io.input::<U<10>>("mask"));
        let [plain, masked] = [(); 2].map(|()| Ram::<[u8; 10]>::new(4096));
        let (always, address) = (true.constant(), uint(12, 77));
        plain.write(always, address, data.1);
        masked.write_bytes(always, address, data.1, mask.1);
        let words = [("plain", plain), ("masked", masked)]
            .map(|(name, ram)| io.output::<[u8; 10]>(name, ram.read(always, address)));
        (data.0, mask.0, words)
    })?;
    let mut expected = [0; 10];
    for (round, mask) in (0_u8..).zip([0x3ff_u16, 0x200, 0x100, 0x0ff, 0x2aa]) {
        let bytes = std::array::from_fn(|at| 10 * round + at as u8);
        (0..10).filter(|at| mask >> at & 1 == 1).for_each(|at| expected[at] = bytes[at]);
        bench.set(data, bytes);
        bench.set(enables, U::new(mask.into()));
        bench.run(2)?;
        assert_eq!(words.map(|word| bench.get(word)), [bytes, expected]);
    }
    check_portable(bench.design())
}

#[module]
fn masked(go: Bool, address: UInt, word: UInt, mask: UInt) -> UInt {
    let words = Ram::<u64>::ultra(4096);
    words.write_bytes(go, address, word, mask);
    words.read(word.bit(0), !address)
}

#[module]
fn two_ports(go: Bool, address: UInt, word: UInt) -> (UInt, UInt) {
    let words = Ram::<U<36>>::block(1024);
    words.write(go, address, word);
    (words.read(!go, address + 1), words.read(go, !address))
}

#[module]
fn deep(go: Bool, address: UInt, word: UInt) -> UInt {
    // Two rows of two, where Yosys would pack the last 28 bits of both rows into a third.
    let words = Ram::<U<100>>::ultra(8192);
    words.write(go, address, word);
    words.read(word.bit(0), !address)
}

#[module]
fn a_little_too_wide(go: Bool, address: UInt, word: UInt) -> UInt {
    let words = Ram::like(word, 16384);
    words.write(go, address, word);
    words.read(word.bit(0), !address)
}

#[module]
fn shallow(go: Bool, address: UInt, word: UInt) -> UInt {
    let (words, boxes) =
        (Ram::<u8>::distributed(32), Rom::new((0..=255_u8).map(|n| n.wrapping_mul(n))));
    words.write(go, address, word);
    boxes.at(words.read(go, !address)).sample(go)
}

#[module]
fn looked_up(go: Bool, address: UInt, word: UInt) -> UInt {
    let (words, squares) =
        (Ram::<u32>::distributed(32), Rom::block((0..=255_u8).map(|n| n.wrapping_mul(n))));
    words.write(go, address, word);
    concat(words.at(!address).chunks(8).into_iter().map(|byte| squares.at(byte))).sample(go)
}

#[test]
fn a_distributed_ram_is_read_within_the_cycle_and_no_other_is() -> Result {
    let (mut bench, (address, word, squares)) = Bench::new(|io| {
        let (address, word) = (io.input::<U<5>>("address"), io.input::<u32>("word"));
        (address.0, word.0, io.output::<u32>("y", looked_up(true.constant(), address.1, word.1)))
    })?;
    bench.set(word, 0x0203_0405);
    for written in [0, 31] {
        bench.set(address, U::new(written));
        bench.run(1)?;
    }
    assert_eq!(bench.get(squares), 0x0409_1019);
    check_portable(bench.design())?;

    let block = Design::new("top", || output("y", Ram::<u8>::block(256).at(input::<u8>("a"))));
    assert!(block.unwrap_err().to_string().contains("only a distributed RAM"));
    Ok(())
}

#[test]
fn memories_map_to_the_cells_that_they_ask_for() {
    let design = Design::new("top", || {
        let (go, address, word) = (input::<bool>("go"), input::<u16>("a"), input::<u128>("w"));
        output("x", two_ports(go, address.bits(..10), word.bits(..36)));
        output("y", deep(go, address.bits(..13), word.bits(..100)));
        output("z", shallow(go, address.bits(..5), word.bits(..8)));
        output("m", masked(go, address.bits(..12), word.bits(..64), word.bits(64..72)));
        output("s", a_little_too_wide(go, address.bits(..14), word.bits(..80)));
        output("l", looked_up(go, address.bits(..5), word.bits(..32)));
    });
    let report = yosys(&design.unwrap());
    let blocks =
        ["u_two_ports", "u_deep", "u_shallow", "u_masked", "u_a_little_too_wide", "u_looked_up"];
    let cells = blocks.map(|name| {
        let area = &report.blocks[name].area;
        (area.bram36, area.uram, area.lutram > 0)
    });
    let expected = [
        (2.0, 0, false),
        (0.0, 4, false),
        (0.0, 0, true),
        (0.0, 1, false),
        (4.0, 4, false),
        (1.0, 0, true),
    ];
    assert_eq!(cells, expected, "{report:#?}");
}
