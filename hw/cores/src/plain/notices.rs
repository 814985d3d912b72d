//! Keeps the news of connections that have ended until the core can take it.

use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

#[derive(Interface)]
pub struct Notices {
    pub ended: Stream<UInt>,
    /// Whether any is still to be taken, though it may not be on offer yet.
    pub is_pending: Bool,
}

impl Notices {
    /// For a core that wants none.
    pub fn none() -> Self {
        let no = false.constant();
        Self { ended: Stream::new(no, u16::zeros()), is_pending: no }
    }
}

/// No request begins while a notice waits, so a connection needs only one, however often it ends
/// meanwhile. There is thus room for all, and the agent never waits for a core that is busy or stuck.
#[module]
pub fn plain_notices(sizes: &Sizes, ends: Flow<UInt>) -> Notices {
    let connections = sizes.queue_pairs as usize;
    let listed = Table::new(false.constant(), connections);
    let (mut pipe, connection) = Pipeline::from_flow(ends);
    meet!(pipe, is_listed = pipe.read(listed, connection), connection);
    let news = pipe.flow(connection.resize(index_width(connections))).filter(!is_listed);
    let news = news.any_stage();

    let oldest = news.queue(connections).pass_when(!news.valid);
    let changed = news.or(oldest.tap());
    listed.write(changed.valid, changed.payload, news.valid);
    let ended = oldest.stage().map(|connection| connection.widen(16));
    let is_pending = Occupancy::new(connections + 1).track(news.valid, ended.fire()).any;
    Notices { ended, is_pending }
}
