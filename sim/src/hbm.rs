//! Two AXI3 ports of a card's HBM. Each is a [`Dram`] of half the width, and they stall independently.

use dpu_abi::memory::{
    HALF_BYTES, HbmMaster, HbmSlave, INCREMENTING, Master, WHOLE_WORDS, WORD_BYTES,
};
use hdl_gen::Bundle;

use crate::dram::{Dram, DramOptions, Violation, require};

/// The real core takes milliseconds, which would only slow every run.
const INITIALISING_CYCLES: u32 = 4096;

/// The memory. It keeps its contents through a reset.
pub struct Hbm {
    ports: [Dram; 2],
    cycles_since_reset: u32,
}

impl Hbm {
    /// One that is in reset, whose stalls, errors and noise `seed` decides.
    pub fn new(options: DramOptions, seed: u64) -> Self {
        Self { ports: [seed, !seed].map(|seed| Dram::new(options, seed)), cycles_since_reset: 0 }
    }

    /// Whether it has been initialised. No access may come before.
    pub fn is_ready(&self) -> bool {
        self.cycles_since_reset == INITIALISING_CYCLES
    }

    /// Whether an access or its initialisation is under way.
    pub fn is_busy(&self) -> bool {
        !self.is_ready() || self.ports.iter().any(Dram::is_busy)
    }

    /// Runs a cycle, in reset unless it `runs`, and gives what each port drives in it.
    pub fn cycle(
        &mut self,
        runs: bool,
        masters: &[HbmMaster; 2],
    ) -> Result<[HbmSlave; 2], Violation> {
        let idle = HbmSlave::from_bytes(&[0; HbmSlave::BYTES]).expect("any bits are a slave's");
        if !runs {
            self.ports.iter_mut().for_each(Dram::reset);
            self.cycles_since_reset = 0;
            return Ok([idle; 2]);
        }
        if !self.is_ready() {
            let is_used = masters.iter().any(|it| it.arvalid || it.awvalid || it.wvalid);
            require(!is_used, "the HBM is used before it has been initialised")?;
            self.cycles_since_reset += 1;
            return Ok([idle; 2]);
        }
        let [low, high] = &mut self.ports;
        Ok([half_cycle(low, &masters[0])?, half_cycle(high, &masters[1])?])
    }
}

/// Each half word is the start of a word of `dram`.
fn half_cycle(dram: &mut Dram, master: &HbmMaster) -> Result<HbmSlave, Violation> {
    let mut wdata = [0; WORD_BYTES];
    wdata[..HALF_BYTES].copy_from_slice(&master.wdata);
    let slave = dram.cycle(&Master {
        awvalid: master.awvalid,
        awaddr: 2 * u64::from(master.awaddr),
        awlen: master.awlen.get() as u8,
        awsize: WHOLE_WORDS,
        awburst: INCREMENTING,
        wvalid: master.wvalid,
        wdata,
        wstrb: master.wstrb.into(),
        wlast: master.wlast,
        bready: master.bready,
        arvalid: master.arvalid,
        araddr: 2 * u64::from(master.araddr),
        arlen: master.arlen.get() as u8,
        arsize: WHOLE_WORDS,
        arburst: INCREMENTING,
        rready: master.rready,
    })?;
    Ok(HbmSlave {
        awready: slave.awready,
        wready: slave.wready,
        bvalid: slave.bvalid,
        bresp: slave.bresp,
        arready: slave.arready,
        rvalid: slave.rvalid,
        rdata: *slave.rdata.first_chunk().expect("a word has two halves"),
        rresp: slave.rresp,
        rlast: slave.rlast,
    })
}
