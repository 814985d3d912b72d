//! A TAP device, which makes this machine's own network stack the peer.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::thread;

use tun_rs::{DeviceBuilder, Layer, SyncDevice};

use super::cable::{Inlet, MAX_FRAME_BYTES};
use super::{Event, ServeError};

/// The longest name that Linux allows a network device.
const MAX_NAME_BYTES: usize = 15;

pub(super) struct Tap {
    device: Arc<SyncDevice>,
    name: String,
}

impl Tap {
    pub fn open(name: &str) -> Result<Self, ServeError> {
        let failure = |cause| ServeError::Tap { name: name.into(), cause };
        // Linux would choose a name of its own for an empty one, or for one with `%d`.
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('%') {
            return Err(failure(io::Error::other("a name has 1 to 15 bytes, and no `%`")));
        }
        // Configuring a device takes rights that its owner need not have.
        let builder = DeviceBuilder::new().name(name).layer(Layer::L2).inherit_enable_state();
        let device = builder.build_sync().map_err(explain).map_err(failure)?;
        Ok(Self { device: device.into(), name: name.into() })
    }

    pub fn start(&self, inlet: Inlet) {
        let (device, name) = (self.device.clone(), self.name.clone());
        let writer = device.clone();
        inlet.plug_in(move |frame| {
            // A device that is down loses frames, as a cable that is pulled does.
            let _ = writer.send(frame);
            Ok(())
        });
        thread::spawn(move || {
            if let Err(error) = read_frames(&device, &inlet) {
                let cause = io::Error::other(format!("it may have been deleted: {error}"));
                inlet.server.send(Event::Broken(ServeError::Tap { name, cause }));
            }
        });
    }
}

fn read_frames(device: &SyncDevice, inlet: &Inlet) -> io::Result<()> {
    let mut buffer = vec![0; MAX_FRAME_BYTES];
    loop {
        match device.recv(&mut buffer).map(|length| inlet.pass(buffer[..length].to_vec())) {
            Ok(false) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

fn explain(error: io::Error) -> io::Error {
    let hint = match error.kind() {
        ErrorKind::PermissionDenied => "it must exist and be yours, unless you have CAP_NET_ADMIN",
        ErrorKind::ResourceBusy => "another program has it open",
        ErrorKind::InvalidInput => "the name is not valid, or is that of another kind of device",
        ErrorKind::NotFound => "this machine has no /dev/net/tun",
        _ => return error,
    };
    io::Error::new(error.kind(), hint)
}
