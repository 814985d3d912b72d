//! Builds the double of libibverbs, and plays the node behind one of its devices.

use std::ffi::{CStr, CString, c_char, c_int};
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, ptr, thread};

use dpu_abi::raap::RemoteBuffer;

use super::sysfs::Sysfs;
use crate::transport::UdPeer;
use crate::verbs::Library;
use crate::verbs::abi::ibv_device;

/// It has the real library's SONAME. So once it is loaded, [`Library::get`] finds it.
static DOUBLE: LazyLock<libloading::Library> = LazyLock::new(|| {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/verbs/tests/double"));
    let files = folder.unwrap().map(|entry| entry.unwrap().path());
    let built = tempfile::tempdir().unwrap();
    let library = built.path().join("double.so");
    let mut command = Command::new("cc");
    command.args(["-shared", "-fPIC", "-pthread", "-std=gnu11", "-Wall", "-Werror"]);
    command.args(["-Wl,-Bsymbolic,-soname,libibverbs.so.1", "-o"]).arg(&library);
    command.args(files.filter(|file| file.extension().is_some_and(|it| it == "c")));
    assert!(command.status().unwrap().success());
    // SAFETY: loading it runs no code.
    unsafe { libloading::Library::new(library) }.unwrap()
});

/// Calls a function of the double, whose arguments must have the types that they have there.
macro_rules! call {
    ($name:ident($($argument:expr => $kind:ty),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($($kind),*) -> $result;
        DOUBLE.get::<Function>(stringify!($name).as_bytes()).unwrap()($($argument),*)
    }};
}

/// As in `double.h`.
#[repr(C)]
pub struct Observations {
    breach: *const c_char,
    live_objects: c_int,
    pub traffic_class: [c_int; 2],
    pub service_level: [c_int; 2],
    pub registrations: c_int,
    pub relaxed_registrations: c_int,
    pub inline_sends: c_int,
}

/// As in `double.h`.
#[repr(C)]
struct Datagram {
    next: usize,
    qpn: u32,
    qkey: u32,
    length: u32,
    bytes: [u8; 256],
}

/// A machine with one device. When it is dropped, no rule may be broken and no object left.
pub struct Machine {
    pub classes: Sysfs,
    device: *mut ibv_device,
}

impl Machine {
    pub fn new(driver: &str, interface_mtu: u32) -> Self {
        let (driver, classes) = (CString::new(driver).unwrap(), Sysfs::new(interface_mtu));
        // SAFETY: the driver's name is a string, and devices last for ever.
        unsafe {
            let device = call!(double_add_device(
                driver.as_ptr() => *const c_char, interface_mtu => u32
            ) -> *mut ibv_device);
            let name = CStr::from_ptr((Library::get().unwrap().ibv_get_device_name)(device));
            let lists_roce_v1 = call!(double_lists_roce_v1(device => *mut ibv_device) -> bool);
            classes.add(name.to_str().unwrap(), &["fe80::2", "::ffff:192.0.2.2"], lists_roce_v1);
            Self { classes, device }
        }
    }

    pub fn observe(&self) -> Observations {
        // SAFETY: the device exists.
        unsafe { call!(double_observe(self.device => *mut ibv_device) -> Observations) }
    }

    /// The oldest datagram that has been sent, which must be for `gate`.
    pub fn take_datagram(&self, gate: UdPeer) -> Option<Vec<u8>> {
        let mut taken = Datagram { next: 0, qpn: 0, qkey: 0, length: 0, bytes: [0; 256] };
        // SAFETY: the device exists, and `taken` is the place for the result.
        let has_any = unsafe {
            call!(double_take_datagram(
                self.device => *mut ibv_device, &mut taken => *mut Datagram
            ) -> bool)
        };
        assert!(!has_any || (taken.qpn, taken.qkey) == (gate.qpn, gate.qkey));
        has_any.then(|| taken.bytes[..taken.length as usize].to_vec())
    }

    pub fn read(&self, qpn: u32, buffer: RemoteBuffer) -> Option<Vec<u8>> {
        let mut bytes = vec![0; buffer.length as usize];
        self.access(qpn, buffer, &mut bytes, None).then_some(bytes)
    }

    pub fn write(&self, qpn: u32, buffer: RemoteBuffer, bytes: &[u8], immediate: u32) -> bool {
        self.access(qpn, buffer, &mut bytes.to_vec(), Some(&immediate))
    }

    fn access(
        &self,
        qpn: u32,
        at: RemoteBuffer,
        bytes: &mut [u8],
        immediate: Option<&u32>,
    ) -> bool {
        // SAFETY: the pointers are alive, and the double reaches only memory that is registered.
        unsafe {
            call!(double_access(
                self.device => *mut ibv_device, qpn => u32, at.address => u64, at.rkey => u32,
                bytes.as_mut_ptr() => *mut u8, bytes.len() as u32 => u32,
                immediate.map_or(ptr::null(), ptr::from_ref) => *const u32
            ) -> bool)
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let Observations { breach, live_objects, .. } = self.observe();
        // SAFETY: a breach is a string that lasts for ever.
        let breach = (!breach.is_null()).then(|| unsafe { CStr::from_ptr(breach) });
        assert!(
            thread::panicking() || (breach, live_objects) == (None, 0),
            "{breach:?}, {live_objects} objects left"
        );
    }
}
