//! Builds the default node's model for a release, so that an installed `dpu` needs no compiler.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(embedded_model)");
    #[cfg(feature = "default-node")]
    embed::default_model()?;
    Ok(())
}

#[cfg(feature = "default-node")]
mod embed {
    use std::error::Error;
    use std::path::PathBuf;
    use std::{env, fs};

    use dpu_builtin::Config;
    use dpu_hw::NodeBuilder;
    use hdl_testbench::verilator::{self, BuildOptions, Library, Sources};

    pub fn default_model() -> Result<(), Box<dyn Error>> {
        if env::var("PROFILE")? != "release" || env::var("HOST")? != env::var("TARGET")? {
            return Ok(());
        }
        for variable in ["DPU_NO_EMBED", "VERILATOR", "CXX", "CXXFLAGS"] {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        if env::var_os("DPU_NO_EMBED").is_some_and(|value| !value.is_empty() && value != "0") {
            return Ok(());
        }

        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo did not set OUT_DIR")?);
        let node = NodeBuilder::with_builtin(Config::default()).build();
        let node = node.map_err(|error| error.to_string())?;
        let sources = Sources::from(node.design());
        let mut options = BuildOptions::default();
        let mut built = Library::build(&sources, &options);
        if let Err(verilator::Error::Cache { .. }) = built {
            options.cache_dir = Some(out.clone());
            built = Library::build(&sources, &options);
        }
        match built {
            Ok(library) => fs::write(out.join("model.so"), library.bytes()?)?,
            // Generating and synthesising need no model.
            Err(error @ verilator::Error::MissingTool { .. }) => {
                println!("cargo::warning=dpu will build its model on first use: {error}");
                return Ok(());
            }
            Err(error) => return Err(error.to_string().into()),
        }
        println!("cargo::rustc-env=DPU_MODEL_FINGERPRINT={}", node.hash());
        println!("cargo::rustc-cfg=embedded_model");
        Ok(())
    }
}
