//! The rule for a standing handle's pieces. Such a handle outlives its failures.

use dpu_abi::raap::Status;
use hdl_gen::prelude::*;

use super::lookup::CheckedSig;
use super::rules::{Account, Books, Demand, Holding, PieceRuling};

/// A piece spends its room, if it has any, whether it is sent or not. So an accelerator can count
/// its room without waiting to hear what failed.
///
/// A failure drops the rest of its WRITE or SEND. If part of a SEND has gone, the peer would take
/// anything else for its end, so the handle has failed for good. The final piece returns all room.
#[named]
pub fn piece(books: Books, item: CheckedSig, demand: Demand) -> PieceRuling {
    let (Books { account, holding, .. }, entry) = (books, item.entry);
    let (spent, framing) = (demand.piece_pages, entry.framing);
    let fits = spent.le(holding.pages);
    let had_failed = holding.has_failed | holding.is_dropping | demand.brings_failure;
    let is_sent = fits & !had_failed;
    let is_wasted = fits & had_failed;

    let going_on = Holding {
        pages: fits.select(holding.pages - spent, holding.pages),
        has_failed: holding.is_sending & !is_sent,
        is_sending: is_sent.select(framing.is_send & !framing.ends, holding.is_sending),
        is_dropping: !is_sent & !framing.ends,
        ..holding
    };
    let finished = Holding { finished_turn: item.turn, ..holding.zeroed() };
    let held = is_wasted.select(account.held - spent, account.held);
    PieceRuling {
        status: (is_sent | entry.finish).select(Status::Ok, Status::AcceleratorFault),
        lacked_room: !fits & !had_failed & !entry.finish,
        refund: entry.finish.select(holding.pages, is_wasted.select(spent, 0)),
        account: Account {
            held: entry.finish.select(account.held - holding.pages, held),
            ..account
        },
        holding: entry.finish.select(finished, going_on),
    }
}
