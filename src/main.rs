//! The `dpu` command, for a node with the built-in accelerators.

use std::process::ExitCode;

fn main() -> ExitCode {
    dpu_direct::run(dpu_direct::NodeBuilder::with_builtin)
}
