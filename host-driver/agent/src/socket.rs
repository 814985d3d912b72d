//! A UNIX socket on which a server listens.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why a [`Socket`] cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {}: {cause}", path.display())]
pub struct SocketError {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// A listening socket, whose file goes when it does.
pub struct Socket {
    listener: Arc<UnixListener>,
    path: PathBuf,
    /// Tells this socket's file from one that has taken its name since.
    identity: (u64, u64),
}

impl Socket {
    pub fn listen(path: &Path) -> Result<Self, SocketError> {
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
        listen().map_err(|cause| SocketError { path: path.into(), cause })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lets no other user connect from now on.
    pub fn make_private(&self) -> Result<(), SocketError> {
        fs::set_permissions(&self.path, Permissions::from_mode(0o600))
            .map_err(|cause| SocketError { path: self.path.clone(), cause })
    }

    /// For the caller to accept peers with.
    pub fn listener(&self) -> Arc<UnixListener> {
        self.listener.clone()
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
