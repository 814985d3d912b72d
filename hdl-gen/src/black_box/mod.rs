//! Modules written in Verilog, SystemVerilog or VHDL, as parts of a design.
//!
//! ```
//! use hdl_gen::black_box::{Pin, Verilog};
//! use hdl_gen::prelude::*;
//!
//! # let folder = std::env::temp_dir().join(format!("hdl-gen-doc-{}", std::process::id()));
//! # std::fs::create_dir_all(&folder)?;
//! let path = folder.join("delay.v");
//! std::fs::write(&path, "
//!     module delay #(parameter BITS = 1) (input clock, input [BITS-1:0] d, output reg [BITS-1:0] q);
//!       always @(posedge clock) q <= d;
//!     endmodule")?;
//!
//! let pins = [("clock", Pin::Clock), ("d", Pin::Input(8)), ("q", Pin::Output(8))];
//! let delay = Verilog::new("delay").source(&path).parameter("BITS", 8).read()?.wrap("delay_8", pins)?;
//! let design = Design::new("top", || {
//!     let delay = delay.instance();
//!     delay.port("d").set(input::<u8>("early"));
//!     output("late", delay.port("q"));
//! })?;
//! let names: Vec<_> = design.files().iter().map(|file| file.name.as_str()).collect();
//! assert_eq!(names, ["delay.v", "delay_8.sv", "top.sv"]);
//! # std::fs::remove_dir_all(folder)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Verilog::read`] has Verilator elaborate the module. So it or [`Module::wrap`] refuses a
//! number that does not fit, or a memory file that is missing, with the line at fault.
//!
//! The design gets each source byte for byte. [`Design::tree`] also has what they include and load,
//! beside them, so it stands alone.
//!
//! The checks cannot see into a black box. They take its outputs for registers of the current clock
//! domain, and so miss a combinational loop through it.

mod files;
mod verilog;

use std::sync::Arc;

use hdl_sources::{Core, outer_name};
pub use hdl_sources::{Direction, Error, File, Pin, Port, Role, Value};
#[doc(hidden)]
pub use hdl_sources::{file_list, memories, primitives::is_primitive, verilator as front_end};

pub(crate) use self::files::add_file;
pub use self::verilog::Verilog;
use crate::design::SourceFile;
use crate::lang::module::Embedded;
use crate::{Design, UInt};

/// An outside module that has been elaborated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module(Arc<Core>);

impl Module {
    /// Its ports, in their order. The members of a struct follow it, and those of an interface
    /// stand in its place.
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.0.ports.iter()
    }

    /// The port `name`. Here and in [`wrap`](Self::wrap), `s_axis_tdata` finds `s_axis.tdata` too,
    /// and the names of VHDL are found in any case.
    pub fn port(&self, name: &str) -> Option<&Port> {
        self.0.port(name)
    }

    /// The names of its inputs.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        let inputs = self.ports().filter(|it| it.direction == Direction::Input && !it.has_members);
        inputs.map(|port| port.name.as_str())
    }

    /// Whether it has the port `name`.
    pub fn has_port(&self, name: &str) -> bool {
        self.port(name).is_some()
    }

    /// The width of the input `name`.
    pub fn input_width(&self, name: &str) -> Option<usize> {
        self.port(name).filter(|port| port.direction != Direction::Output).map(|port| port.width)
    }

    /// The names of its parameters, and as `PORT.NAME` those of its interfaces.
    pub fn parameters(&self) -> &[String] {
        &self.0.parameter_names
    }

    /// Connects its ports inside a new module called `wrapper`. Outputs may be left out.
    pub fn wrap<N: Into<String>>(
        &self,
        wrapper: &str,
        pins: impl IntoIterator<Item = (N, Pin)>,
    ) -> Result<BlackBox, Error> {
        let pins: Vec<_> = pins.into_iter().map(|(name, pin)| (name.into(), pin)).collect();
        let own = SourceFile::generated(wrapper, self.0.wrapper(wrapper, &pins)?);
        let mut files = Vec::new();
        for file in self.0.sources.iter().cloned().map(SourceFile::of).chain([own]) {
            add_file(&mut files, &file, "").map_err(|module| {
                let top = &self.0.name;
                Error::at(&self.0.place, format!("two sources of `{top}` define `{module}`"))
            })?;
        }
        let (models, files) = files.into_iter().partition(SourceFile::is_model);

        let port = |name: String, (width, is_input)| crate::Port { name, width, is_input };
        let clocking = ["clk", "rst"].map(|name| port(name.into(), (1, true)));
        let data = pins.iter().filter_map(|(name, pin)| Some(port(outer_name(name), pin.outer()?)));
        let design = Design {
            top: wrapper.to_owned(),
            files,
            models,
            ports: clocking.into_iter().chain(data).collect(),
            domains: vec!["main".to_owned()],
            placements: Vec::new(),
            banked_memories: Vec::new(),
        };
        Ok(BlackBox { core: self.0.clone(), design })
    }
}

/// An outside module, ready to be instantiated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlackBox {
    core: Arc<Core>,
    design: Design,
}

impl BlackBox {
    /// Adds an instance to the design that is being described. Each input must then be set.
    #[track_caller]
    pub fn instance(&self) -> Instance {
        Instance(Embedded::new(&self.core.name, &self.design))
    }

    /// The name of the outside module.
    pub fn module(&self) -> &str {
        self.core.name.as_str()
    }

    /// What looks wrong in its sources, each after the file and the line.
    pub fn warnings(&self) -> &[String] {
        &self.core.warnings
    }

    /// Fails if a design cannot have both this and `other`: they have different modules of one name,
    /// or the macros that one leaves defined would change the other.
    pub fn check_beside(&self, other: &Self) -> Result<(), Error> {
        let (ours, theirs) = (&*self.core, &*other.core);
        let refuse = |problem: String| {
            Error::at(&ours.place, format!("`{}` and `{}` {problem}", ours.name, theirs.name))
        };
        let mut files = [&other.design.files[..], &other.design.models].concat();
        for file in self.design.files.iter().chain(&self.design.models) {
            add_file(&mut files, file, "").map_err(|module| {
                let cause = "their texts, their defines or their memory files differ";
                refuse(format!("each have a module `{module}`, but {cause}"))
            })?;
        }
        match ours.macro_spoilt_by(theirs)?.or(theirs.macro_spoilt_by(ours)?) {
            Some(name) => Err(refuse(format!(
                "disagree on the macro `{name}`: rename it, or the include guard around it"
            ))),
            None => Ok(()),
        }
    }

    /// The wrapper, with the sources, as a design of its own.
    pub fn design(&self) -> &Design {
        &self.design
    }
}

/// One instance of a [`BlackBox`].
pub struct Instance(Embedded);

impl Instance {
    /// An output, or a wire to [`set`](crate::Signal::set) if the port is an input.
    #[track_caller]
    pub fn port(&self, name: &str) -> UInt {
        self.0.pin(&outer_name(name))
    }
}
