//! Checks an outside module inside its wrapper.

use std::env;
use std::path::Path;

use hdl_files::Scratch;
use hdl_gen::black_box::BlackBox;
use hdl_gen::black_box::front_end::MIXED_ASSIGNMENTS;

use super::{Error, Result, Sources, tools::Verilator};

const FLAGS: [&str; 5] =
    ["--lint-only", MIXED_ASSIGNMENTS, "--no-timing", "-Wno-fatal", "-Wno-lint"];

/// Fails if no model of `black_box` can be built, as when a primitive has no model. Mistakes in its
/// sources, its parameters and its pins have been found by `read` and `wrap`.
pub fn check_black_box(black_box: &BlackBox) -> Result<()> {
    check_black_box_with(black_box, &Verilator::default_program())
}

/// Like [`check_black_box`], with the given Verilator program.
pub fn check_black_box_with(black_box: &BlackBox, program: &Path) -> Result<()> {
    let folder = Scratch::new().map_err(Error::file(env::temp_dir()))?;
    Verilator::find(program)?.run(folder.path(), &FLAGS, &Sources::from(black_box.design()))
}
