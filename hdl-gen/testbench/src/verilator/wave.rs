//! Waveform file formats.

use std::path::Path;

use super::{Error, Result};

/// A waveform format. Verilator builds a model for one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaveFormat {
    /// Text that every viewer reads.
    Vcd,
    /// Compressed, for GTKWave and Surfer.
    Fst,
}

impl WaveFormat {
    /// The format that a file name's extension asks for.
    pub fn from_path(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default();
        let known = [Self::Vcd, Self::Fst];
        known.into_iter().find(|it| extension.eq_ignore_ascii_case(it.extension())).ok_or_else(
            || Error::Wave { path: path.into(), cause: "its name must end in .vcd or .fst".into() },
        )
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Vcd => "vcd",
            Self::Fst => "fst",
        }
    }
}
