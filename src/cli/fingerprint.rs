//! Tells whether two designs are the same. `build.rs` includes this file too.

use hdl_testbench::verilator::Sources;
use sha2::{Digest, Sha256};

/// A hash of all the SystemVerilog.
pub fn fingerprint(sources: &Sources) -> String {
    let mut hasher = Sha256::new();
    for part in sources.files.iter().flat_map(|(name, text)| [name, text]) {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    format!("{:x}", hasher.finalize())
}
