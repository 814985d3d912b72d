//! The agent's end of one session's TLS, within fixed bounds of memory.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use dpu_protocol::session::message::{Answer, Garbled, Lines, Message, encode};
use dpu_protocol::session::tls;
use dpu_protocol::{Fingerprint, MAX_MESSAGE_BYTES, Reason, Refusal};
use rustls::{ServerConfig, ServerConnection};

/// The most that a client may send before its TLS handshake is complete.
pub const MAX_HANDSHAKE_BYTES: usize = 16 << 10;
/// The most answers that may wait for a client which does not read them.
const MAX_UNSENT_BYTES: usize = 32 << 10;

/// Why a session's stream is of no more use.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Cut {
    #[error("closed")]
    Closed,
    #[error("closed, because its TLS is broken")]
    BadTls,
    #[error("closed, because it sends too much or reads too little")]
    Oversized,
}

impl Cut {
    pub fn name(self) -> &'static str {
        match self {
            Self::Closed => "cut_off",
            Self::BadTls => "bad_tls",
            Self::Oversized => "oversized",
        }
    }
}

pub(super) struct Peer {
    tls: ServerConnection,
    lines: Lines,
    handshake_bytes: usize,
    has_overflowed: bool,
}

impl Peer {
    pub fn new(config: &Arc<ServerConfig>) -> Self {
        let mut tls = ServerConnection::new(Arc::clone(config)).expect("the settings are valid");
        tls.set_buffer_limit(Some(MAX_UNSENT_BYTES));
        Self { tls, lines: Lines::default(), handshake_bytes: 0, has_overflowed: false }
    }

    /// The certificate whose key the client has proved that it holds.
    pub fn client(&self) -> Option<Fingerprint> {
        tls::proven_client(&self.tls)
    }

    /// Reads once, so that no client can keep the others waiting.
    pub fn receive(&mut self, stream: &mut impl Read) -> Result<(), Cut> {
        let count = match self.tls.read_tls(stream) {
            Ok(count @ 1..) => count,
            Err(error) if is_passing(&error) => return Ok(()),
            Err(error) if matches!(error.kind(), ErrorKind::Other | ErrorKind::InvalidData) => {
                return Err(Cut::Oversized);
            }
            _ => return Err(Cut::Closed),
        };
        let state = self.tls.process_new_packets().map_err(|_| Cut::BadTls)?;
        if self.tls.is_handshaking() {
            self.handshake_bytes += count;
        }
        if self.handshake_bytes > MAX_HANDSHAKE_BYTES {
            return Err(Cut::Oversized);
        }
        let has_left = state.peer_has_closed() && state.plaintext_bytes_to_read() == 0;
        if has_left { Err(Cut::Closed) } else { Ok(()) }
    }

    /// Reads once and keeps nothing. Closing with unread input would reset the TCP connection,
    /// which can destroy the last message.
    pub fn discard(stream: &mut impl Read) -> Result<(), Cut> {
        match stream.read(&mut [0; 4096]) {
            Ok(1..) => Ok(()),
            Err(error) if is_passing(&error) => Ok(()),
            _ => Err(Cut::Closed),
        }
    }

    pub fn next_call(&mut self) -> Result<Option<Message>, Garbled> {
        loop {
            let call = self.lines.take(Message::parse)?;
            if call.is_some() || !matches!(self.lines.fill(self.tls.reader()), Ok(1..)) {
                return Ok(call);
            }
        }
    }

    pub fn say(&mut self, answer: &Answer) {
        let mut line = encode(answer);
        if line.len() > MAX_MESSAGE_BYTES {
            let problem = "the accelerator's driver gave an answer that is too long for a message";
            line = encode(&Answer::Refused(Reason::NodeFailed.because(problem)));
        }
        self.has_overflowed |= self.tls.writer().write_all(&line).is_err();
    }

    pub fn say_last(&mut self, refusal: Refusal) {
        self.say(&Answer::Ended(refusal));
        self.tls.send_close_notify();
    }

    pub fn has_output(&self) -> bool {
        self.tls.wants_write()
    }

    pub fn send(&mut self, stream: &mut impl Write) -> Result<(), Cut> {
        while self.tls.wants_write() {
            match self.tls.write_tls(stream) {
                Ok(1..) => {}
                Err(error) if is_passing(&error) => break,
                _ => return Err(Cut::Closed),
            }
        }
        if self.has_overflowed { Err(Cut::Oversized) } else { Ok(()) }
    }
}

pub(super) fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
