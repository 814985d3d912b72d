//! Binds the C interface that every Verilated model is built behind.

use std::{env, error::Error, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=shim/shim.h");
    // Models are compiled at run time, when Cargo no longer tells `cc` the target.
    println!("cargo::rustc-env=HDL_TARGET={}", env::var("TARGET")?);
    bindgen::builder()
        .header("shim/shim.h")
        .allowlist_item("hdl_.*")
        .dynamic_library_name("Shim")
        .dynamic_link_require_all(true)
        .wrap_unsafe_ops(true)
        .generate()?
        .write_to_file(Path::new(&env::var("OUT_DIR")?).join("shim.rs"))?;
    Ok(())
}
