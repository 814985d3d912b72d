//! One plain core and its adapter, without the node around them.
//!
//! | Ports | Carry |
//! |---|---|
//! | `requests`, `verdicts`, `segments`, `claims`, `writes` | The accelerator's HVerb messages |
//! | `csr`, `read_data` | Its window of registers |
//! | `holds_results` | While it is high, nothing is taken from the core |
//! | `m_axi_memory` | The memory port, if it has a window there |

use std::slice;

use dpu_abi::arguments::Layout;
use dpu_abi::hverb::{HverbIn, Request, Segment, Verdict, Written};
use dpu_cores::{Limits, with_results_held};
use hdl_gen::black_box::BlackBox;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBus;

use super::{BuildError, NodeBuilder};
use crate::accelerator;
use crate::memory::MemoryUsers;

/// An accelerator by itself.
#[doc(hidden)]
pub struct Alone {
    pub design: Design,
    pub limits: Limits,
    pub is_shared: bool,
    /// Its module, if it is in Verilog.
    pub black_box: Option<BlackBox>,
    pub layout: Layout,
    /// What its table says that is probably not meant.
    pub warnings: Vec<String>,
}

impl NodeBuilder {
    /// The names of its accelerators, by index.
    #[doc(hidden)]
    pub fn accelerator_names(&self) -> Vec<&str> {
        self.accelerators.iter().map(|it| it.name()).collect()
    }

    /// Elaborates only the accelerator at `index`. `None` if that is no plain core.
    #[doc(hidden)]
    pub fn alone(&self, index: usize) -> Result<Option<Alone>, BuildError> {
        let (accelerator, sizes) = (&self.accelerators[index], &self.sizes);
        let name = accelerator.name();
        if let Some(reason) = accelerator::fault(&**accelerator) {
            return Err(BuildError::Accelerator { name: name.into(), reason });
        }
        let is_chain = index >= self.accelerators.len() - self.chains.len();
        if index < self.builtins || is_chain || accelerator.containment().is_some() {
            return Ok(None);
        }
        let mut limits = None;
        let design = Design::with_prefix("dpu_", "adapter", || {
            let hverb = HverbIn::new(
                input_stream::<Beat<Request>>("requests"),
                input_stream::<Verdict>("verdicts"),
                input_stream::<Beat<Segment>>("segments"),
                Stream::new(false.constant(), Written::zeros()),
            );
            let mut memory = MemoryUsers::new(slice::from_ref(accelerator));
            let (hverb, csr) = (memory.offer(&**accelerator, hverb), input::<CsrBus>("csr"));
            let build = || accelerator.build(sizes, hverb.ignorable(), csr);
            let ((mut verbs, read_data), found) =
                with_results_held(input::<bool>("holds_results"), build);
            memory.collect(&**accelerator, &mut verbs);
            memory.export();
            output("claims", verbs.claims);
            output("writes", verbs.writes);
            output("read_data", read_data);
            limits = found;
        });
        // What is no plain core may well need channels that it has not been given.
        let core = self.cores.iter().find(|core| core.name == name);
        let Some(limits) = limits else {
            return if core.is_some() { Ok(design.map(|_| None)?) } else { Ok(None) };
        };
        Ok(Some(Alone {
            design: design?,
            limits,
            is_shared: accelerator.is_shared(),
            black_box: core.map(|it| it.axis.black_box.clone()),
            layout: core.map(|it| it.layout.clone()).unwrap_or_default(),
            warnings: core.map(|it| it.warnings.clone()).unwrap_or_default(),
        }))
    }
}
