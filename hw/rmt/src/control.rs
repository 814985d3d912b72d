//! The pipeline's registers and counters, and the writes that load it.

use dpu_abi::counters::Counter;
use dpu_abi::rmt::*;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, CsrBusSig, RegMap};

use crate::pipeline::ReportSig;

/// The cycles in which a write reaches a stage, and the news that it is busy comes back.
const WRITE_CYCLES: usize = 8;
/// The same for a switch of programs, which passes the whole pipeline like a frame.
const SWITCH_CYCLES: usize = 127;

/// What software does to one direction. A payload stays for some cycles after it was valid.
#[derive(Clone, Copy, Signal)]
pub struct Writes {
    pub header: Flow<PutSig<HeaderSig>>,
    pub rule: Flow<PutSig<RuleSig>>,
    pub slot: Flow<PutSig<SlotSig>>,
    pub stage: Flow<PutSig<StageSig>>,
    pub action: Flow<PutSig<ActionSig>>,
    pub template: Flow<PutSig<TemplateSig>>,
    pub entry: Flow<PutSig<EntrySig>>,
    /// The index of an entry that every stage removes from its spare program.
    pub erase: Flow<UInt>,
    pub read_hits: Flow<PlaceSig>,
    /// Holds for a cycle to make the spare program the running one.
    pub switches: Bool,
    /// Whether the latest program enables this direction.
    pub is_enabled: Bool,
    /// Whether frames are dropped, because the program that should see them is missing.
    pub holds: Bool,
}

/// Serves one command at a time, so that none meets a switch of programs on its way.
#[module]
pub fn rmt_control(
    sizes: &RmtSizes,
    csr: CsrBusSig,
    reports: [ReportSig; 2],
) -> ([Writes; 2], UInt) {
    let map = RegMap::new(csr);
    map.ro(RMT_SIZES, *sizes);
    count_drops(&map, reports);

    let (pause, is_clearing) = (counter(SWITCH_CYCLES + 1), reg(false));
    let is_quiet = pause.eq(0) & !is_clearing & !any(reports.map(|it| it.is_busy)).delayed();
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

    let erased = reg(0_u16);
    let erase = Flow::new(is_clearing, erased).stage();
    when(is_clearing, || {
        erased.set(erased + 1);
        is_clearing.set(erased.ne(sizes.default_index()));
        pause.set(WRITE_CYCLES);
    });
    when(clear.valid, || (is_clearing, erased).set((true.constant(), u16::zeros())));

    let running = reg(Commit::zeros());
    running.set_when(commit.valid, commit.payload);
    let holds = needs_program(commit) & !running.ingress & !running.egress;
    map.ro(RMT_RUNNING, CommitSig { holds, ..running });
    let asked = read_hits.payload.direction.sample(read_hits.valid);
    map.ro(
        RMT_HITS,
        asked.eq(Direction::Egress).select(reports[1].hits, reports[0].hits).widen(64),
    );

    let writes_to = |direction: Direction, is_enabled: Bool| Writes {
        header: put_in(direction, header),
        rule: put_in(direction, rule),
        slot: put_in(direction, slot),
        stage: put_in(direction, stage),
        action: put_in(direction, action),
        template: put_in(direction, template),
        entry: put_in(direction, entry),
        erase,
        read_hits: only_if(read_hits.payload.direction.eq(direction), read_hits),
        switches: commit.valid.delayed(),
        is_enabled,
        holds,
    };
    let writes = [
        writes_to(Direction::Ingress, running.ingress),
        writes_to(Direction::Egress, running.egress),
    ];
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

/// Commands that wait for the pipelines to be quiet, and for those that were added before them.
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

fn put_in<T: Signal>(direction: Direction, put: Flow<PutSig<T>>) -> Flow<PutSig<T>> {
    only_if(put.payload.place.direction.eq(direction), put)
}

/// A write, a cycle later and only if `condition` holds. Its payload stays, so it needs no register.
pub fn only_if<T: Signal>(condition: Bool, write: Flow<T>) -> Flow<T> {
    Flow::new((write.valid & condition).delayed(), write.payload)
}

/// `count` values of the spare program, packed, which `puts` write one by one.
pub fn spare_values<T: Signal>(puts: Flow<PutSig<T>>, count: usize) -> Vec<UInt> {
    let PutSig { place, value } = puts.payload;
    let chosen = puts.valid.pack().widen(count) << place.index;
    (0..count).map(|index| value.pack().sample(chosen.bit(index))).collect()
}

#[named]
fn count_drops(map: &RegMap, [ingress, egress]: [ReportSig; 2]) {
    map.count(Counter::RxProgramDrops.register(), ingress.is_dropped);
    let lost = ingress.is_unmendable.pack().widen(2).increment_if(ingress.overflows);
    map.count_by(Counter::RxPipelineDrops.register(), lost);
    map.count(Counter::PipelineOverflows.register(), ingress.overflows);
    map.count(Counter::RxHeldDrops.register(), ingress.is_held);
    map.count(Counter::TxHeldDrops.register(), egress.is_held);
    map.count(Counter::TxProgramDrops.register(), egress.is_dropped);
    map.count(Counter::TxPipelineDrops.register(), egress.is_unmendable);
}
