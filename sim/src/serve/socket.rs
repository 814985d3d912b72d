//! A UNIX socket with QEMU's stream framing.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use super::cable::{Inlet, MAX_FRAME_BYTES};
use super::{Event, Notice, ServeError};

/// A listening socket, whose file goes when it does.
pub struct Socket {
    listener: Arc<UnixListener>,
    path: PathBuf,
    /// Tells this socket's file from one that has taken its name since.
    identity: (u64, u64),
}

impl Socket {
    pub fn listen(path: &Path) -> Result<Self, ServeError> {
        let listen = || {
            let listener = match UnixListener::bind(path) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    remove_stale(path).and_then(|()| UnixListener::bind(path))
                }
                other => other,
            };
            let (listener, file) = (listener?.into(), fs::symlink_metadata(path)?);
            Ok(Self { listener, path: path.into(), identity: identity(file) })
        };
        listen().map_err(|cause| ServeError::Socket { path: path.into(), cause })
    }

    /// Lets no other user connect from now on.
    pub fn make_private(&self) -> Result<(), ServeError> {
        fs::set_permissions(&self.path, Permissions::from_mode(0o600))
            .map_err(|cause| ServeError::Socket { path: self.path.clone(), cause })
    }

    /// For a caller that accepts peers itself.
    pub fn listener(&self) -> Arc<UnixListener> {
        self.listener.clone()
    }

    pub(super) fn start(&self, inlet: Inlet) {
        let (listener, path) = (self.listener.clone(), self.path.clone());
        thread::spawn(move || {
            if let Err(cause) = serve_peers(&listener, &inlet) {
                inlet.server.send(Event::Broken(ServeError::Socket { path, cause }));
            }
        });
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| identity(file) == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn identity(file: Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Removes what a server that was killed has left, and nothing else.
fn remove_stale(path: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.file_type().is_socket() {
        return Err(io::Error::other("it exists, and is not a socket"));
    }
    match UnixStream::connect(path) {
        Ok(_) => Err(io::Error::other("another program is listening there")),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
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
