//! A UNIX socket with QEMU's stream framing.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;

use dpu_agent::{Socket, SocketError};

use super::cable::{Inlet, MAX_FRAME_BYTES};
use super::{Event, Notice};

pub(super) fn start(socket: &Socket, inlet: Inlet) {
    let (listener, path) = (socket.listener(), socket.path().to_owned());
    thread::spawn(move || {
        if let Err(cause) = serve_peers(&listener, &inlet) {
            inlet.server.send(Event::Broken(SocketError { path, cause }.into()));
        }
    });
}

/// A peer that has stopped sending still gets the node's frames, until the next one comes.
fn serve_peers(listener: &UnixListener, inlet: &Inlet) -> io::Result<()> {
    let mut former: Option<Arc<UnixStream>> = None;
    for peer in listener.incoming() {
        let peer = Arc::new(peer?);
        if let Some(former) = former.replace(peer.clone()) {
            let _ = former.shutdown(Shutdown::Both);
        }
        let writer = peer.clone();
        inlet.plug_in(move |frame| write_frame(&writer, frame));
        inlet.server.send(Event::Notice(Notice::Connected));

        let mut reader = BufReader::new(&*peer);
        let ending = loop {
            match read_frame(&mut reader).map(|frame| inlet.pass(frame)) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(ending) => break ending,
            }
        };
        // After a bad length, nobody can say where the next frame starts.
        if matches!(ending, Notice::BadLength(_)) {
            let _ = peer.shutdown(Shutdown::Both);
        }
        inlet.server.send(Event::Notice(ending));
    }
    Ok(())
}

fn read_frame(peer: &mut impl Read) -> Result<Vec<u8>, Notice> {
    let mut length = [0; 4];
    let (first, rest) = length.split_at_mut(1);
    peer.read_exact(first).map_err(|_| Notice::Left)?;
    peer.read_exact(rest).map_err(|_| Notice::CutShort)?;
    let length = u32::from_be_bytes(length);
    if !(1..=MAX_FRAME_BYTES).contains(&(length as usize)) {
        return Err(Notice::BadLength(length));
    }
    let mut frame = vec![0; length as usize];
    peer.read_exact(&mut frame).map_err(|_| Notice::CutShort)?;
    Ok(frame)
}

fn write_frame(mut peer: &UnixStream, frame: &[u8]) -> io::Result<()> {
    peer.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}
