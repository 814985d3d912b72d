//! Gives a core its registers back after a reset.

use dpu_abi::cores::FIRST_OFFSET;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

use crate::parts::forgets;

/// The bus for the core, on which every word of the writable `registers` is written again once
/// `is_down` ends; and whether that has taken effect. Latency 0, and a word a cycle.
///
/// After `FORGET` they are given their reset values in the same way, while the core runs on.
#[named]
pub fn restore(registers: &[Description], csr: CsrBusSig, is_down: Bool) -> (CsrBusSig, Bool) {
    let forgets = forgets(csr);
    let csr = CsrBusSig { write: csr.write & csr.address.lt(FIRST_OFFSET), ..csr };
    let mut words = Vec::new();
    for register in registers {
        // A pulse or a clearing must not happen again.
        let stored = register.reset.iter().zip(register.settings());
        for (address, (&reset, settings)) in (register.offset..).step_by(4).zip(stored) {
            let copy = reg(reset);
            copy.set_when(forgets, reset);
            copy.set_when(csr.write & csr.address.eq(address), csr.data & settings);
            words.push((uint(csr.address.width(), address.into()), copy));
        }
    }
    if words.is_empty() {
        return (csr, true.constant());
    }
    let restored = reg(uint(index_width(words.len() + 1), words.len() as u128));
    let is_done = restored.eq(words.len());
    let writes = !is_done & !is_down & !csr.write & !csr.read;
    restored.set_when(writes, restored + 1);
    restored.set_when(is_down | forgets, 0);
    let was_down = reg(false);
    was_down.set_when(is_down | is_done, is_down);
    let (address, data) = restored.choose(&words);
    let bus = writes.select(CsrBusSig { write: writes, address, data, ..csr }, csr);
    (bus, (is_done | !was_down).delayed().delayed())
}

#[cfg(test)]
mod tests {
    use dpu_abi::cores::FORGET;
    use hdl_gen::regmap::{RegMap, Ro, Rw};
    use hdl_testbench::{Bench, Result};

    use super::*;

    const LEVEL: Rw<u32> = Rw::at(4, 7);

    #[test]
    fn a_register_that_is_forgotten_has_its_reset_value() -> Result {
        let (mut bench, (cpu, is_down)) = Bench::new(|io| {
            let ((cpu, csr, read_data), is_down) = (io.csr_bus("cpu"), io.input::<bool>("down"));
            let (csr, is_restored) = restore(&[LEVEL.describe("LEVEL", "")], csr, is_down.1);
            io.output::<bool>("is_restored", is_restored);
            read_data.set(reset_when(is_down.1, || {
                let map = RegMap::new(csr);
                map.rw(LEVEL);
                map.finish()
            }));
            (cpu, is_down.0)
        })?;
        for (register, expected) in [(LEVEL.offset, 9), (FORGET.offset, 7)] {
            bench.write(cpu, Rw::at(register, 0_u32), 9)?;
            for level in [false, true, false] {
                bench.set(is_down, level);
                bench.run(8)?;
                assert!(level || bench.read(cpu, Ro::<u32>::at(LEVEL.offset))? == expected);
            }
        }
        Ok(())
    }
}
