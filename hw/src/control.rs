//! The AXI-Lite port, the registers that describe the node, and the time base.

use dpu_abi::registers::{self, ACCELERATOR_WINDOW_BYTES};
use dpu_abi::sizes::{Sizes, TICK_CYCLES};
use hdl_gen::Border;
use hdl_gen::axi_lite::{MasterSig, SlaveSig, axi_lite_slave};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap, Ro};

/// The cycles that any block may take over a read.
const BLOCK_LATENCY: usize = 4;
/// A window adds a register on the way out, and the OR of all read data one on the way back. Its
/// accelerator may be on another die.
const READ_LATENCY: usize = BLOCK_LATENCY + 2 + 2 * Border::CYCLES;
/// How long after its sweep a table's block may take to notice.
const SWEEP_MARGIN: u32 = 16;

/// What the describing registers show.
pub struct Identity<'a> {
    pub sizes: &'a Sizes,
    pub names: Vec<&'a str>,
    /// The indices of the accelerators that are not shared.
    pub single_tenant: Vec<u32>,
    /// A bit for each accelerator of a user's that has a host half.
    pub host_halves: u32,
    pub hash: u64,
}

/// What [`control`] gives the rest of the node.
#[derive(Interface)]
pub struct Control {
    pub axi: SlaveSig,
    /// Every access, for the node's own blocks.
    pub csr: CsrBusSig,
    /// The accesses to each accelerator's window.
    pub windows: Vec<CsrBusSig>,
    /// The time base, in ticks.
    pub now: UInt,
}

/// Serves AXI-Lite, one access at a time, in about 14 cycles each.
///
/// `block_data` is the read data of the node's own blocks, each zero for an address that is not its
/// own, and `window_data` that of the accelerators.
#[module]
pub fn control(
    identity: &Identity<'_>,
    axi: MasterSig,
    blocks_ready: Bool,
    block_data: Vec<UInt>,
    window_data: Vec<UInt>,
) -> Control {
    let read_data = reg_like(uint(32, 0));
    let (axi, csr) = axi_lite_slave(axi, read_data, READ_LATENCY);

    let map = RegMap::new(csr);
    describe(&map, identity);
    map.rw(registers::LEDGER);
    identity.single_tenant.iter().for_each(|&index| tenant_mark(&map, csr, index));
    let ready = after_sweeps(identity.sizes) & blocks_ready;
    map.ro(registers::READY, ready);
    let now = time_base(&map);

    let (mut windows, mut sources) = (Vec::new(), block_data);
    sources.push(map.finish());
    for (index, data) in (0..).zip(window_data) {
        let (window, is_selected) = window(csr, index);
        windows.push(window);
        sources.push(is_selected.select(data, 0));
    }
    read_data.set(sources.into_iter().fold(uint(32, 0), |all, data| all | data));
    Control { axi, csr, windows, now }
}

fn describe(map: &RegMap, identity: &Identity<'_>) {
    map.ro(registers::ID, registers::MAGIC);
    map.ro(registers::VERSION, registers::MAP_VERSION);
    map.ro(registers::CONFIG_HASH, identity.hash);
    map.ro(registers::ACCELERATORS, identity.names.len());
    let single_tenant = identity.single_tenant.iter().fold(0_u32, |mask, index| mask | 1 << index);
    map.ro(registers::SINGLE_TENANT, single_tenant);
    // An address without a register reads as zero too.
    if identity.host_halves != 0 {
        map.ro(registers::HOST_HALVES, identity.host_halves);
    }
    map.ro(registers::SIZES, *identity.sizes);
    for (index, name) in (0..).zip(&identity.names) {
        let padded: [u8; 32] = std::array::from_fn(|at| *name.as_bytes().get(at).unwrap_or(&0));
        map.ro(registers::accelerator_name(index), padded);
    }
}

/// Adds a word that keeps the first value written to it, through every reset.
#[named]
fn tenant_mark(map: &RegMap, csr: CsrBusSig, index: u32) {
    let (offset, mark) = (registers::tenant_mark(index).offset, reg_at_power_on(0_u32));
    mark.set_when(csr.write & csr.address.eq(offset) & !mark.any(), csr.data);
    map.ro(Ro::<u32>::at(offset), mark);
}

/// Whether the deepest table has had time to clear itself, which takes a cycle a word.
#[named]
fn after_sweeps(sizes: &Sizes) -> Bool {
    let deepest = sizes.queue_pairs.max(sizes.slots).max(sizes.replay_pages).max(sizes.inbox_pages);
    let wait = deepest + SWEEP_MARGIN;
    let (ready, cycles) = (reg(false), counter(wait as usize + 1));
    when(!ready, || {
        cycles.set(cycles + 1);
        ready.set(cycles.eq(wait));
    });
    ready
}

/// Ticks since reset, and those that `ADVANCE_TIME` has added.
#[named]
fn time_base(map: &RegMap) -> UInt {
    let (now, cycle) = (reg(0_u32), counter(TICK_CYCLES));
    cycle.set(cycle + 1);
    let tick = cycle.all().delayed();
    let (advance, answer) = map.command(registers::ADVANCE_TIME);
    let (advances, ticks) = advance.accept_when(!tick);
    answer.set(Flow::new(advances, ()));
    now.set_when(tick | advances, now + tick.select(1, ticks));
    map.ro(registers::TIME, now);
    now
}

/// The accesses to the window of accelerator `index`, a cycle later; and whether the latest was one.
#[named]
fn window(csr: CsrBusSig, index: u32) -> (CsrBusSig, Bool) {
    let offset_bits = index_width(ACCELERATOR_WINDOW_BYTES as usize);
    let is_hit =
        csr.address.bits(offset_bits..).eq(registers::accelerator_window(index) >> offset_bits);
    let offset = csr.address.bits(..offset_bits).widen(csr.address.width());
    let (write, read) = (csr.write & is_hit, csr.read & is_hit);
    // One accelerator's data, which may be a key, never shows on the bus of another.
    let (address, data) = (offset, csr.data).sample(write | read);
    let bus = CsrBusSig { write: write.delayed(), read: read.delayed(), address, data };
    (bus, is_hit.sample(csr.read))
}

#[cfg(test)]
mod tests {
    use hdl_gen::regmap::Rw;
    use hdl_testbench::{AxiLite, Bench, Result};

    use super::*;

    const SIZES: Sizes = Sizes { slots: 16, replay_pages: 256, inbox_pages: 256, ..Sizes::DEFAULT };
    const SCRATCH: Rw<u32> = Rw::at(0x3ffc, 7);

    /// One block and two accelerators, each with a register and as slow as it may be.
    fn bench() -> Result<(Bench, AxiLite)> {
        Bench::new(|io| {
            let (cpu, master, slave) = io.axi_lite("cpu");
            let (names, single_tenant) = (vec!["one", "other"], vec![1]);
            let identity = Identity {
                sizes: &SIZES,
                names,
                single_tenant,
                host_halves: 0,
                hash: 0xfeed << 24,
            };
            let data = [(); 3].map(|()| back_edge::<u32>());
            let (blocks, windows) = (data[..1].to_vec(), data[1..].to_vec());
            let control = control(&identity, master, true.constant(), blocks, windows);
            slave.set(control.axi);
            for (data, bus) in
                data.iter().zip([control.csr, control.windows[0], control.windows[1]])
            {
                let map = RegMap::new(bus);
                map.rw(SCRATCH);
                data.set(
                    (2..BLOCK_LATENCY).fold(map.finish(), |word, _| word.sample(true.constant())),
                );
            }
            cpu
        })
    }

    #[test]
    fn describes_the_node_and_is_ready_after_the_deepest_sweep() -> Result {
        let (mut bench, cpu) = bench()?;
        assert_eq!(bench.read(cpu, registers::ID)?, registers::MAGIC);
        assert_eq!(bench.read(cpu, registers::CONFIG_HASH)?, 0xfeed << 24);
        assert_eq!(bench.read(cpu, registers::SIZES)?, SIZES);
        assert_eq!(bench.read(cpu, registers::ACCELERATORS)?, 2);
        assert_eq!(&bench.read(cpu, registers::accelerator_name(1))?[..6], b"other\0");
        bench.run(u64::from(SIZES.queue_pairs) - bench.cycle())?;
        assert!(!bench.read(cpu, registers::READY)?);
        bench.run(SWEEP_MARGIN.into())?;
        assert!(bench.read(cpu, registers::READY)?);
        Ok(())
    }

    #[test]
    fn a_tenants_mark_is_written_once_and_outlasts_a_reset() -> Result {
        let (mut bench, cpu) = bench()?;
        let mark = registers::tenant_mark(1).offset;
        assert_eq!(bench.read(cpu, registers::SINGLE_TENANT)?, 0b10);
        assert_eq!(bench.read_word(cpu, mark)?, 0);
        for value in [7, 0, 9] {
            bench.write_word(cpu, mark, value)?;
            bench.reset()?;
            assert_eq!(bench.read_word(cpu, mark)?, 7);
        }
        Ok(())
    }

    #[test]
    fn each_window_sees_only_its_own_accesses() -> Result {
        let (mut bench, cpu) = bench()?;
        let [first, second, absent] = [0, 1, 2].map(registers::accelerator_window);
        let values = [(0, 0x10), (first, 0x200), (second, 0x3000)];
        for (base, value) in values.into_iter().chain([(absent, 1)]) {
            bench.write_word(cpu, base + SCRATCH.offset, value)?;
        }
        for (base, value) in values.into_iter().chain([(absent, 0)]).chain(values) {
            assert_eq!(bench.read_word(cpu, base + SCRATCH.offset)?, value);
        }
        Ok(())
    }

    #[test]
    fn advancing_the_time_loses_no_tick() -> Result {
        let (mut bench, cpu) = bench()?;
        // Each round takes an odd number of cycles, so some command meets a tick.
        for _ in 0..TICK_CYCLES {
            let start = bench.cycle();
            bench.command(cpu, registers::ADVANCE_TIME, 1000, 100)?;
            bench.run(101 - (bench.cycle() - start))?;
        }
        bench.run(10)?;
        assert_eq!(bench.read(cpu, registers::TIME)?, 1000 * TICK_CYCLES as u32 + 101);
        Ok(())
    }
}
