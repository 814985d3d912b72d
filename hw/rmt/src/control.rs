//! The pipeline's registers and counters, and the writes that load it.

use dpu_abi::counters::Counter;
use dpu_abi::rmt::*;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, CsrBusSig, RegMap};

use crate::processor::StatusSig;
use crate::route::ReportSig;

/// The cycles in which a write reaches a stage, and the news that it is busy comes back.
const WRITE_CYCLES: usize = 8;
/// The same for a switch of programs, which passes the whole pipeline like a frame.
const SWITCH_CYCLES: usize = 127;

/// What software does to the pipeline. A payload stays until the pipeline is no longer busy with it.
#[derive(Clone, Copy, Signal)]
pub struct Writes {
    pub header: Flow<PutSig<HeaderSig>>,
    pub rule: Flow<PutSig<RuleSig>>,
    pub slot: Flow<PutSig<SlotSig>>,
    pub stage: Flow<PutSig<StageSig>>,
    pub action: Flow<PutSig<ActionSig>>,
    pub template: Flow<PutSig<TemplateSig>>,
    pub entry: Flow<PutSig<EntrySig>>,
    /// An entry that every stage removes from its spare program.
    pub erase: Flow<PlaceSig>,
    pub read_hits: Flow<PlaceSig>,
    /// Holds for a cycle to make the spare program the running one.
    pub switches: Bool,
    /// Whether the latest program enables ingress, and egress.
    pub is_enabled: [Bool; 2],
    /// Whether frames are dropped, because the program that should see them is missing.
    pub holds: Bool,
}

/// Serves one command at a time, so that none meets a switch of programs on its way.
#[module]
pub fn rmt_control(
    sizes: &RmtSizes,
    csr: CsrBusSig,
    status: StatusSig,
    reports: [ReportSig; 2],
) -> (Writes, UInt) {
    let map = RegMap::new(csr);
    map.ro(RMT_SIZES, *sizes);
    count_drops(&map, status, reports);

    let (pause, is_clearing) = (counter(SWITCH_CYCLES + 1), reg(false));
    let is_quiet = pause.eq(0) & !is_clearing & !status.is_busy.delayed();
    let mut turns = Turns { map: &map, is_quiet, earlier: false.constant() };
    let (clear, commit) = (turns.serve(RMT_CLEAR), turns.serve(RMT_COMMIT));
    let (header, rule) = (turns.serve(RMT_HEADER), turns.serve(RMT_RULE));
    let (slot, stage) = (turns.serve(RMT_SLOT), turns.serve(RMT_STAGE));
    let (action, template) = (turns.serve(RMT_ACTION), turns.serve(RMT_TEMPLATE));
    let (entry, read_hits) = (turns.serve(RMT_ENTRY), turns.serve(RMT_READ_HITS));
    // What was written before a reset is lost, and the rest of that program must not run.
    let has_spare = reg(false);
    has_spare.set_when(clear.valid, true);
    let commit = commit.filter(has_spare);
    pause.set(pause.decrement_if(pause.any()));
    pause.set_when(turns.earlier & is_quiet, WRITE_CYCLES);
    pause.set_when(commit.valid, SWITCH_CYCLES);

    // Both directions of an entry, and then the next entry.
    let erased = reg(U::<17>::ZERO);
    let direction = erased.bit(0).select(Direction::Egress, Direction::Ingress.constant());
    let place = PlaceSig { index: erased.bits(1..), stage: u8::zeros(), direction };
    let erase = Flow::new(is_clearing, place).stage();
    when(is_clearing, || {
        erased.set(erased + 1);
        is_clearing.set(erased.ne(2 * sizes.default_index() + 1));
        pause.set(WRITE_CYCLES);
    });
    when(clear.valid, || (is_clearing, erased).set((true.constant(), erased.zeroed())));

    let running = reg(Commit::zeros());
    running.set_when(commit.valid, commit.payload);
    let holds = needs_program(commit) & !running.ingress & !running.egress;
    map.ro(RMT_RUNNING, CommitSig { holds, ..running });
    map.ro(RMT_HITS, status.hits.widen(64));

    let writes = Writes {
        header: placed(header),
        rule: placed(rule),
        slot: placed(slot),
        stage: placed(stage),
        action: placed(action),
        template: placed(template),
        entry: placed(entry),
        erase,
        read_hits: only_if(has_direction(read_hits.payload), read_hits),
        switches: commit.valid.delayed(),
        is_enabled: [running.ingress, running.egress],
        holds,
    };
    let read_data = map.finish();
    (writes, read_data)
}

/// Whether the latest commit, however many resets ago, was of a program or a hold.
#[named]
fn needs_program(commit: Flow<CommitSig>) -> Bool {
    let CommitSig { ingress, egress, holds, .. } = commit.payload;
    // At the very first edge of the clock, the reset has yet to clear `commit`.
    let (has_begun, is_needed) = (reg_at_power_on(false), reg_at_power_on(false));
    has_begun.set(true);
    is_needed.set_when(commit.valid & has_begun, ingress | egress | holds);
    is_needed
}

/// Commands that wait for the pipeline to be quiet, and for those that were added before them.
struct Turns<'a> {
    map: &'a RegMap,
    is_quiet: Bool,
    /// Whether an earlier command waits to start.
    earlier: Bool,
}

impl Turns<'_> {
    /// Gives `command` as it starts, and answers it once all is quiet again.
    #[named]
    fn serve<A: Bundle>(&mut self, command: Command<A, ()>) -> Flow<A::Sig> {
        let (request, answer) = self.map.command(command);
        let waits = request.valid;
        let (is_taken, arguments) = request.accept_when(self.is_quiet & !self.earlier);
        self.earlier = self.earlier | waits;
        let is_running = reg(false);
        is_running.set(is_taken | (is_running & !self.is_quiet));
        answer.set(Flow::new(is_running & self.is_quiet, ()));
        let starts = is_taken.delayed();
        Flow::new(starts, arguments)
    }
}

/// Software can write any byte for a direction.
fn has_direction(place: PlaceSig) -> Bool {
    place.direction.pack().bits(1..).eq(0)
}

fn placed<T: Signal>(put: Flow<PutSig<T>>) -> Flow<PutSig<T>> {
    only_if(has_direction(put.payload.place), put)
}

/// The direction of a place in [`Writes`], as one bit that is set for egress.
pub fn side_of(place: PlaceSig) -> UInt {
    place.direction.pack().bits(..1)
}

/// A write, a cycle later and only if `condition` holds. Its payload stays, so it needs no register.
pub fn only_if<T: Signal>(condition: Bool, write: Flow<T>) -> Flow<T> {
    Flow::new((write.valid & condition).delayed(), write.payload)
}

#[named]
fn count_drops(map: &RegMap, status: StatusSig, [ingress, egress]: [ReportSig; 2]) {
    let StatusSig { ingress: inward, egress: outward, .. } = status;
    map.count(Counter::RxProgramDrops.register(), inward.is_dropped);
    let lost = inward
        .is_unmendable
        .pack()
        .widen(2)
        .increment_if(ingress.overflows)
        .increment_if(ingress.is_cut);
    map.count_by(Counter::RxPipelineDrops.register(), lost);
    map.count(Counter::PipelineOverflows.register(), ingress.overflows);
    map.count(Counter::RxHeldDrops.register(), ingress.is_held);
    map.count(Counter::TxHeldDrops.register(), egress.is_held);
    map.count(Counter::TxProgramDrops.register(), outward.is_dropped);
    let lost = outward.is_unmendable.pack().widen(2).increment_if(egress.is_cut);
    map.count_by(Counter::TxPipelineDrops.register(), lost);
}
