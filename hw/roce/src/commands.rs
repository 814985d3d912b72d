//! Makes the two halves of a QP obey and answer a command as one.

use dpu_abi::registers::{QpAction, QpCommandSig, QpStatusSig};
use hdl_gen::prelude::*;

/// A command's answer, once the requester and the responder have given theirs.
pub fn both_halves(status: Flow<QpStatusSig>, holds_work: Flow<Bool>) -> Flow<QpStatusSig> {
    let both = status.queue(2).join(holds_work.queue(2)).into_flow();
    both.map(|(status, holds_work)| QpStatusSig {
        holds_work: status.holds_work | holds_work,
        ..status
    })
}

/// Each half of a QP refuses to open only for work of its own. So an `Open` first goes to both as a
/// `Query`, and a second time as itself if neither holds any.
#[named]
pub fn query_before_open(
    commands: Stream<QpCommandSig>,
    status: Flow<QpStatusSig>,
) -> (Stream<QpCommandSig>, Flow<QpStatusSig>) {
    let (command, may_open, is_repeated) = (commands.payload, reg(false), reg(false));
    let is_trial = command.action.eq(QpAction::Open) & !may_open;
    let passes = status.valid & is_trial & !status.payload.holds_work;
    may_open.set_when(status.valid, passes);

    let action = is_trial.select(QpAction::Query, command.action).sample(true.constant());
    let relayed = Stream::new(commands.valid | is_repeated, QpCommandSig { action, ..command });
    commands.ready.set(relayed.ready);
    is_repeated.set(passes.delayed() | (is_repeated & !relayed.ready));
    (relayed, status.filter(!passes))
}

/// Whether the QP that `command` names was closed, and has held work at every command since. Only
/// such a QP has to wait for replies that are on their way to the port. Latency 3.
#[named]
pub fn is_closing(queue_pairs: usize, command: QpCommandSig, holds_work: Flow<Bool>) -> Bool {
    let (closing, qp) = (Table::new(bool::zeros(), queue_pairs), command.path.number);
    let was_closed = closing.read(closing.ready(), qp).delayed();
    let stays = command.action.eq(QpAction::Close) | (was_closed & holds_work.payload);
    closing.write(holds_work.valid, qp, stays);
    was_closed
}
