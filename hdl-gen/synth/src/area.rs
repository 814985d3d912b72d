//! Counts of the FPGA's resources.

use std::ops::AddAssign;

use serde::Serialize;

/// The resources that some logic takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Area {
    /// All look-up tables: `luts` and `lutram`.
    pub total_luts: u64,
    /// Look-up tables used as logic, inverters included.
    pub luts: u64,
    /// Flip-flops.
    pub ffs: u64,
    /// Look-up tables used as distributed RAM and as shift registers.
    pub lutram: u64,
    /// Block RAMs of 36 Kib. One of 18 Kib counts as a half.
    pub bram36: f64,
    /// UltraRAMs, with each memory filling whole rows and columns of them.
    pub uram: u64,
    /// DSP slices.
    pub dsp: u64,
}

impl Area {
    pub(crate) fn add_cell(&mut self, kind: &str) {
        match kind.as_bytes() {
            [b'R', b'A', b'M', b'0'..=b'9', ..] => self.lutram += luts_of_ram(kind),
            _ if kind.starts_with("SRL") => self.lutram += 1,
            _ if kind.starts_with("LUT") || kind == "INV" => self.luts += 1,
            _ if kind.starts_with("FD") => self.ffs += 1,
            _ if kind.starts_with("RAMB36") => self.bram36 += 1.0,
            _ if kind.starts_with("RAMB18") => self.bram36 += 0.5,
            _ if kind.starts_with("URAM") => self.uram += 1,
            _ if kind.starts_with("DSP") => self.dsp += 1,
            _ => {}
        }
        self.total_luts = self.luts + self.lutram;
    }
}

/// The look-up tables in a cell of distributed RAM, as AMD's UG574 lists them.
fn luts_of_ram(kind: &str) -> u64 {
    match kind {
        "RAM32X1S" | "RAM64X1S" => 1,
        "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => 2,
        "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => 4,
        // The others fill a slice.
        _ => 8,
    }
}

impl AddAssign for Area {
    fn add_assign(&mut self, other: Self) {
        self.total_luts += other.total_luts;
        self.luts += other.luts;
        self.ffs += other.ffs;
        self.lutram += other.lutram;
        self.bram36 += other.bram36;
        self.uram += other.uram;
        self.dsp += other.dsp;
    }
}
