//! The top module.
//!
//! ```text
//!                     ┌─ datagrams ─► gate ─ requests ─┐
//! s_axis_rx ─►        │                ⇅               ▼
//!              port ⇄ roce ◄──────────► noc ◄───► accelerators
//! m_axis_tx ◄─
//! s_axil ⇄ control ⇄ every block's registers
//! ```

use dpu_abi::engine::Work;
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::sizes::Sizes;
use dpu_noc::{NocPort, noc, posts_feedback};
use dpu_roce::roce;
use hdl_gen::axi_lite::Master;
use hdl_gen::internal::instantiate;
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use crate::Accelerator;
use crate::control::{Identity, control};
use crate::gate::gate;
use crate::port::{axis_input, axis_output, port};

/// Describes the body of `dpu_node`.
#[named]
pub fn node(sizes: &Sizes, accelerators: &[Box<dyn Accelerator>], hash: u64) {
    let (tx, tx_inlet) = Stream::feedback::<Beat<()>>();
    let (rx, to_wire) = port(axis_input("s_axis_rx"), tx);
    axis_output("m_axis_tx", to_wire);

    let identity =
        Identity { sizes, names: accelerators.iter().map(|it| it.name()).collect(), hash };
    let block_data = [(); 3].map(|()| wire_like(u32::zeros()));
    let window_data: Vec<_> = accelerators.iter().map(|_| wire_like(u32::zeros())).collect();
    let blocks_ready = wire_like(bool::zeros());
    let axi = input::<Master>("s_axil");
    let control = control(&identity, axi, blocks_ready, block_data.to_vec(), window_data.clone());
    output("s_axil", control.axi);

    let (work, work_inlet) = Stream::feedback::<Beat<Work>>();
    let roce = roce(sizes, rx, work, control.now, control.csr);
    tx_inlet.connect(roce.tx);

    let released = Flow::feedback::<u16>();
    let gate = gate(sizes, accelerators.len(), roce.datagrams, released, control.csr);

    let (posts, connectors): (Vec<_>, Vec<_>) =
        accelerators.iter().map(|_| posts_feedback()).unzip();
    let noc =
        noc(sizes, gate.admitted, gate.refused, posts, roce.read_data, roce.retired, control.csr);
    work_inlet.connect(noc.work);
    released.set(noc.released);
    block_data.set([roce.csr_data, gate.read_data, noc.read_data]);
    blocks_ready.set(gate.ready & noc.ready);

    let ports = gate.requests.into_iter().zip(noc.ports).zip(connectors);
    for (index, ((requests, port), connect)) in ports.enumerate() {
        let NocPort { verdicts, segments, written } = port;
        let hverb = HverbIn { requests, verdicts, segments, written };
        let (verbs, read_data) =
            instance(&*accelerators[index], sizes, hverb, control.windows[index]);
        connect(verbs);
        window_data[index].set(read_data);
    }
}

/// What `#[module]` makes of a function, for a module whose name is known only now.
fn instance(
    accelerator: &dyn Accelerator,
    sizes: &Sizes,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    instantiate(accelerator.name(), &["hverb", "read_data"], |module| {
        accelerator.build(sizes, module.argument("hverb", hverb), module.argument("csr", csr))
    })
}
