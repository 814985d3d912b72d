//! Register maps, and the AXI4-Lite slave in front of them.

use hdl_gen::axi_lite::{Master, Slave, axi_lite_slave};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, CsrBusSig, Mixed, PENDING, RegMap, Ro, Rw, manual};
use hdl_testbench::{AxiLite, Bench, Input, Output, Result, Sink, Source};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::tools::check_portable;

#[derive(Bundle, Clone, Copy, Debug, PartialEq)]
pub struct Ctrl {
    pub mtu_log2: U<4>,
    pub enable: bool,
}

#[derive(Bundle, Clone, Copy, Debug)]
pub struct Interrupt {
    /// Lets a drop raise the line.
    pub enable: bool,
    #[bundle(access = ReadOnly)]
    pub is_dropping: bool,
    /// A frame was dropped.
    #[bundle(access = WriteOneToClear)]
    pub has_dropped: bool,
    #[bundle(access = Pulse)]
    pub test: bool,
}

const ENABLED: Interrupt =
    Interrupt { enable: true, is_dropping: false, has_dropped: false, test: false };
const TESTS: Ro<u64> = Ro::at(0x208);

hdl_gen::registers! {
    /// Sets the port up.
    pub const CTRL: Rw<Ctrl> = Rw::at(0x00, Ctrl { mtu_log2: U::new(12), enable: false });
    /// Frames dropped while enabled.
    pub const DROPS: Ro<U<32>> = Ro::at(0x04);
    /// The port's address.
    pub const MAC: Rw<U<48>> = Rw::at(0x08, U::new(0x0200_0000_0001));
    /// All frames dropped.
    pub const EVENTS: Ro<u64> = Ro::at(0x10);
    /// Asks the test.
    pub const ASK: Command<u64, u8> = Command::at(0x20);
    /// The port's interrupt.
    pub const INTERRUPT: Mixed<Interrupt> = Mixed::at(0x30, ENABLED);
}

#[module]
fn port_regs(bus: CsrBusSig, dropped: Bool) -> UInt {
    let map = RegMap::new(bus);
    let (ctrl, drops) = (map.rw(CTRL), reg(U::<32>::ZERO));
    drops.set_when(ctrl.enable & dropped, drops + 1);
    map.ro(DROPS, drops);
    map.finish()
}

struct Ports {
    cpu: AxiLite,
    dropped: Input<bool>,
    questions: Sink<u64>,
    answers: Source<u8>,
    /// A second slave, with `MAC` alone, for a test that drives the channels itself.
    raw: (Input<Master>, Output<Slave>),
}

const BYTES: Ro<u64> = Ro::at(0x200);

fn bench() -> Result<(Bench, Ports)> {
    Bench::new(|io| {
        let ((cpu, bus, read_data), (dropped, event)) = (io.csr_bus("cpu"), io.input("dropped"));
        let (map, (answers, answered)) = (RegMap::new(bus), io.flow_source::<u8>("answers"));
        map.rw(MAC);
        map.count(EVENTS, event);
        map.count_by(BYTES, event.select(uint(7, 100), 0));
        let seen = InterruptSig { is_dropping: event, has_dropped: event, ..Interrupt::zeros() };
        map.count(TESTS, map.mixed(INTERRUPT, seen).test);
        let (asked, answer) = map.command(ASK);
        answer.set(answered);
        read_data.set(map.finish() | port_regs(bus, event));

        let ((master, request), read_data) = (io.input::<Master>("raw"), wire_like(u32::zeros()));
        let (reply, bus) = axi_lite_slave(request, read_data, 2);
        let map = RegMap::new(bus);
        map.rw(MAC);
        read_data.set(map.finish());
        let raw = (master, io.output("raw", reply));
        Ports { cpu, dropped, questions: io.sink("questions", asked), answers, raw }
    })
}

#[test]
fn registers_reset_store_and_count() -> Result {
    let (mut bench, Ports { cpu, dropped, .. }) = bench()?;
    assert_eq!((bench.read(cpu, CTRL)?, bench.read(cpu, MAC)?), (CTRL.reset, MAC.reset));
    for enable in [false, true] {
        bench.write(cpu, CTRL, Ctrl { mtu_log2: U::new(8), enable })?;
        bench.set(dropped, true);
        bench.run(5)?;
        bench.set(dropped, false);
    }
    assert_eq!((bench.read(cpu, DROPS)?, bench.read(cpu, EVENTS)?), (U::new(5), 10));
    assert_eq!(bench.read(cpu, BYTES)?, 1000);

    bench.write(cpu, MAC, U::new(0xfedc_ba98_7654))?;
    for address in [DROPS.offset, 0x100, 0x8_0008] {
        bench.write_word(cpu, address, u32::MAX)?;
    }
    let words = [0, 4, 8, 12, 0x100].map(|address| bench.read_word(cpu, address).unwrap());
    assert_eq!(words, [0x18, 5, 0xba98_7654, 0xfedc, 0]);

    bench.reset()?;
    assert_eq!((bench.read(cpu, MAC)?, bench.read(cpu, EVENTS)?), (MAC.reset, 0));
    check_portable(bench.design())
}

#[test]
fn a_command_runs_once_and_hides_its_arguments() -> Result {
    let (mut bench, Ports { cpu, questions, answers, .. }) = bench()?;
    bench.set_backpressure(questions, 1.0);
    let unanswered = bench.command(cpu, ASK, 1 << 40 | 3, 50).unwrap_err();
    assert!(unanswered.to_string().ends_with("waited 50 cycles for the command at 0x20"));
    assert!(bench.command(cpu, ASK, 99, 50).is_err());
    assert_eq!((bench.read_word(cpu, 0x20)?, bench.read_word(cpu, 0x24)?), (PENDING, 0));

    bench.set_backpressure(questions, 0.0);
    bench.run(10)?;
    assert_eq!(bench.take(questions), [1 << 40 | 3]);
    bench.send(answers, 7);
    assert_eq!(bench.read_word(cpu, 0x20)?, 7);
    Ok(())
}

#[test]
fn the_slave_serves_overlapping_and_hesitant_channels() -> Result {
    let (mut bench, Ports { raw: (to_slave, from_slave), .. }) = bench()?;
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let mut master = Master { awaddr: MAC.offset, araddr: MAC.offset, ..Master::default() };
    let (mut stored, mut to_read) = (MAC.reset.get() as u32, None);
    let (mut addresses, mut words, mut writes, mut reads) = (0, 0, 0, 0);
    for _ in 0..5000 {
        master.awvalid |= random.random_ratio(1, 3);
        master.arvalid |= random.random_ratio(1, 3);
        if !master.wvalid {
            (master.wvalid, master.wdata) = (random.random_ratio(1, 3), random.random());
        }
        (master.bready, master.rready) = (random.random(), random.random());
        bench.set(to_slave, master);
        let slave = bench.get(from_slave);
        bench.step()?;

        assert!(!slave.bvalid || (addresses > writes && words > writes));
        assert!(!slave.rvalid || to_read == Some(slave.rdata));
        writes += u32::from(slave.bvalid && master.bready);
        if slave.rvalid && master.rready {
            (to_read, reads) = (None, reads + 1);
        }
        if master.arvalid && slave.arready {
            assert_eq!(to_read.replace(stored), None);
            master.arvalid = false;
        }
        if master.awvalid && slave.awready {
            (master.awvalid, addresses) = (false, addresses + 1);
        }
        if master.wvalid && slave.wready {
            (master.wvalid, words, stored) = (false, words + 1, master.wdata);
        }
    }
    assert!(reads > 200 && writes > 200 && words - writes <= 1, "{reads}, {writes} and {words}");
    Ok(())
}

#[test]
fn registers_describe_themselves() {
    let ctrl = &descriptions()[0];
    assert_eq!((&*ctrl.name, &*ctrl.doc, ctrl.access), ("CTRL", "Sets the port up.", "rw"));
    assert_eq!(ctrl.fields, [("mtu_log2".to_owned(), 4), ("enable".to_owned(), 1)]);
    assert_eq!(descriptions()[2].reset, [1, 0x200]);
}

#[test]
fn each_field_keeps_to_its_kind_of_access() -> Result {
    let (mut bench, Ports { cpu, dropped, .. }) = bench()?;
    let word = Rw::at(INTERRUPT.offset, 0_u32);
    assert_eq!(bench.read(cpu, word)?, 0b0001);
    bench.set(dropped, true);
    bench.write(cpu, word, 0b0100)?;
    assert_eq!(bench.read(cpu, word)?, 0b0110, "an event outlasts a clearing");
    bench.set(dropped, false);
    bench.write(cpu, word, 0b1011)?;
    assert_eq!(bench.read(cpu, word)?, 0b0101);
    bench.write(cpu, word, 0b0101)?;
    assert_eq!((bench.read(cpu, word)?, bench.read(cpu, TESTS)?), (0b0001, 1));
    Ok(())
}

#[test]
fn the_manual_and_the_header_show_each_field() {
    let interrupt = &descriptions()[5..];
    assert_eq!((&interrupt[0].reset, interrupt[0].settings()), (&vec![1], vec![!0b1110]));
    let bits = "0 `enable`: Lets a drop raise the line.<br>1 `is_dropping` (read only)<br>\
                2 `has_dropped` (write 1 to clear): A frame was dropped.<br>3 `test` (write 1 to pulse)";
    let row = format!("| 0x01030 | `INTERRUPT` | mixed | {bits} | The port's interrupt.");
    assert!(manual::table(0x1000, interrupt).contains(&row));
    let header = manual::defines("PORT", 0x1000, interrupt);
    assert!(header.contains("#define PORT_INTERRUPT_ADDR 0x01030u\n"));
    assert!(
        header.contains("/* A frame was dropped. */\n#define PORT_INTERRUPT_HAS_DROPPED_LSB 2\n")
    );
}
