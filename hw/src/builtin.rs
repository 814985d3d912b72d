//! The accelerators that a configuration can choose by name. They join a node as any other would.

use dpu_driver::Quota;
use dpu_toml::{Fault, Item};

use crate::Accelerator;

type ReadTable = fn(&Item) -> Result<Vec<u8>, Fault>;

/// An accelerator that comes with the program.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// Its name in `builtin`, and that of its table.
    pub name: &'static str,
    /// Whether a node has it unless `builtin` says otherwise.
    pub is_default: bool,
    /// Reads its table, which may be empty, into bytes that count towards the node's hash.
    pub read_table: Option<ReadTable>,
    /// Makes it of those bytes.
    pub make: fn(&[u8]) -> Box<dyn Accelerator>,
    pub quota_flags: &'static [QuotaFlag],
}

/// A flag of `dpu tenant` for one quota. If that has no default, `--no-NAME` lifts it again.
#[derive(Clone, Copy, Debug)]
pub struct QuotaFlag {
    pub quota: Quota,
    pub name: &'static str,
    pub value_name: &'static str,
    /// Its column in the list of tenants.
    pub heading: &'static str,
    pub parse: fn(&str) -> Result<u64, String>,
}

/// Names the list of a program's built-in accelerators.
pub trait Builtins {
    const ALL: &'static [Builtin];
}

impl Builtin {
    /// Its settings in the configuration `root`.
    pub(crate) fn settings(&self, root: &Item) -> Result<Vec<u8>, Fault> {
        self.read_table.map_or(Ok(Vec::new()), |read| read(root.table(self.name)))
    }
}
