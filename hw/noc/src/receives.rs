//! `hw_post_recv`: from a port's buffers to the engine's receives, and back as messages.

use dpu_abi::engine::{ReceiveSig, ReceivedSig, TagSig};
use dpu_abi::hverb::{BufferSig, HandleSig, Message, MessageSig};
use hdl_gen::prelude::*;

use crate::sharing::AddressedSig;
use crate::window::WindowSig;

/// How many buffers of one port may be posted, or wait as messages. A block RAM is this deep.
const OPEN_BUFFERS: usize = 512;
/// How many may await their permits. It hides the ledger's latency.
const OPEN_QUERIES: usize = 32;

/// The ledger's answer to a handle that offers a buffer.
#[derive(Bundle, Clone, Copy)]
pub struct Permit {
    /// The handle is live, standing, and the port's own.
    pub is_given: bool,
    pub connection: u16,
}

/// What [`receive_channel`] drives.
#[derive(Interface)]
pub struct ReceiveChannel {
    /// For the ledger, which answers each with a permit.
    pub queries: Stream<AddressedSig<HandleSig>>,
    pub receives: Stream<ReceiveSig>,
    pub messages: Stream<MessageSig>,
    /// A buffer does not lie in the window.
    pub bad_buffer: Bool,
}

/// Checks the `buffers` of `port`, and takes each only with room for its message. `received` is
/// that of all ports.
///
/// A buffer takes 5 cycles and the ledger's, and a message 5. Full rate.
#[module]
pub fn receive_channel(
    port: usize,
    window: WindowSig,
    buffers: Stream<BufferSig>,
    permits: Flow<PermitSig>,
    received: Flow<ReceivedSig>,
) -> ReceiveChannel {
    let port = uint(5, port as u128);
    let (collected, is_answered) = (back_edge::<bool>(), back_edge::<bool>());
    let has_credit = credits(OPEN_BUFFERS, buffers.fire(), collected)
        & credits(OPEN_QUERIES, buffers.fire(), is_answered);
    let (asking, remembered) = buffers.pass_when(has_credit).cut().fork();
    let queries = asking.map(|buffer| AddressedSig { port, item: buffer.handle }).skid();

    let answered = remembered.queue(OPEN_QUERIES).join(permits.queue(OPEN_QUERIES));
    is_answered.set(answered.fire());
    let located = answered.map(|(BufferSig { handle, offset, capacity }, permit)| {
        let (address, is_inside) = window.locate(offset, capacity);
        let tag = TagSig { port, handle, offset, notify: false.constant() };
        let capacity = capacity.resize(25);
        (ReceiveSig { qp: permit.connection, address, capacity, tag }, permit.is_given, is_inside)
    });
    let located = located.stage();
    let (receive, is_permitted, is_inside) = located.payload;
    let bad_buffer = located.fire() & !is_inside;
    let (good, refused) = located.with(receive).split(is_permitted & is_inside);

    let own = received.filter(received.payload.tag.port.eq(port)).map(message).stage();
    let (is_refused, ReceiveSig { tag, .. }) = refused.accept_when(!own.valid);
    let (handle, offset, failed) = (tag.handle, tag.offset, true.constant());
    let failure = MessageSig { handle, offset, failed, ..Message::zeros() };
    let ended = own.or(Flow::new(is_refused, failure));
    let messages = ended.stage().queue(OPEN_BUFFERS);
    collected.set(messages.fire());
    ReceiveChannel { queries, receives: good.cut(), messages, bad_buffer }
}

fn message(received: ReceivedSig) -> MessageSig {
    let ReceivedSig { tag, length, immediate, has_immediate, is_write, failed, .. } = received;
    let TagSig { handle, offset, .. } = tag;
    MessageSig { handle, offset, length, immediate, has_immediate, is_write, failed }
}
