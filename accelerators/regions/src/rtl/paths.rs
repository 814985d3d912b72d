//! The standing handles through which exported regions are reached.

use dpu_abi::hverb::{Handle, HandleSig};
use dpu_abi::regions::RegionFault;
use dpu_regions_host::abi::{BindingSig, Capacity, PATHS, PathCommandSig};
use hdl_gen::prelude::*;

use super::messages::{EndingSig, PathSig};
use super::registers::AnswerSig;

#[derive(Interface)]
pub struct Paths {
    /// Each new one, after its index.
    pub bound: Flow<(UInt, PathSig)>,
    pub endings: Stream<EndingSig>,
    pub answer: AnswerSig,
    pub is_expecting: Bool,
    /// How many there are.
    pub handles: UInt,
}

/// Keeps the binding that the agent has announced, until the agent ends it. Any other is ended at once:
/// a QP of the set-up is nobody's export.
#[module]
pub fn region_paths(
    capacity: &Capacity,
    bindings: Stream<PathSig>,
    expected: Flow<BindingSig>,
    commands: Stream<PathCommandSig>,
) -> Paths {
    let count = capacity.regions as usize * PATHS;
    let table = Table::new((false.constant(), Handle::zeros()), count);
    let (is_expecting, BindingSig { slot, path }) =
        (reg(false), expected.payload.sample(expected.valid));

    let judged = bindings.map(|it| (it, is_expecting & it.handle.slot.eq(slot))).cut();
    let (binding, is_wanted) = judged.payload;
    let (wanted, strangers) = judged.split(is_wanted);
    let (binds, _) = wanted.accept_when(table.ready());
    is_expecting.set_when(binds | expected.valid, expected.valid);

    // The agent gives no command while it expects a binding, so the two never meet at the table.
    let found = commands.pass_when(table.ready()).look_up(|go, it| table.read(go, it.path));
    let (command, (is_bound, handle)) = found.payload;
    let answer = AnswerSig { is_given: found.fire(), value: is_bound };
    let ended = found.filter(command.ends & is_bound).with(handle);
    let ends = ended.fire();
    table.write(binds | ends, binds.select(path, command.path), (binds, binding.handle));

    let ending =
        |handle: HandleSig| EndingSig::new(handle, RegionFault::None.constant(), u32::zeros());
    Paths {
        bound: Flow::new(binds, (path, binding)).stage(),
        endings: round_robin([ended, strangers.with(binding.handle)]).map(ending),
        answer,
        is_expecting,
        handles: Occupancy::new(count).track(binds.delayed(), ends.delayed()).count,
    }
}
