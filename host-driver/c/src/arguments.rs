//! Checks what C hands over, as far as that can be done, and turns it into the library's types.
//!
//! Each unsafe function here needs its pointers to be null, or valid as the header describes.

use std::ffi::{CStr, c_char, c_void};
use std::mem::{self, offset_of};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;
use std::time::Duration;

use dpu_abi::raap::MAX_BODY_BYTES;
use dpu_host_driver::{ConnectOptions, Request, RequestError};

use crate::dpu_connection;
use crate::status::{Failure, Status};

/// A larger size is taken for a structure that was never initialised.
const MAX_STRUCTURE_BYTES: usize = 4096;

/// A structure of the header, which starts with its size and grows only at its end.
///
/// # Safety
/// All zeros must be a value of it.
pub unsafe trait Structure: Copy {
    /// Its size in the first header that had it.
    const FIRST_SIZE: usize = size_of::<Self>();
}

// SAFETY: each has only integers and pointers.
unsafe impl Structure for dpu_options {
    const FIRST_SIZE: usize = offset_of!(Self, flags);
}
// SAFETY: as above.
unsafe impl Structure for dpu_request {}
// SAFETY: as above.
unsafe impl Structure for dpu_ack {}
// SAFETY: as above.
unsafe impl Structure for crate::gcm::dpu_aes_gcm_request {}
// SAFETY: as above.
unsafe impl Structure for crate::collective::dpu_collective {}
// SAFETY: as above.
unsafe impl Structure for crate::chain::dpu_step {}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_options {
    pub size: usize,
    /// Such as "mlx5_0"; by default the one on the route to the node.
    pub device: *const c_char,
    /// From 1.
    pub port: u32,
    /// Counts only if has_gid_index is set.
    pub gid_index: u32,
    pub has_gid_index: u32,
    /// By default the largest that both the port and the node have.
    pub mtu: u32,
    /// By default the node's.
    pub dscp: u32,
    /// Requests in flight; more wait in the library. By default 32.
    pub credits: u32,
    /// 10 s by default. Requests get a tenth more for each MiB in flight.
    pub timeout_ms: u64,
    /// DPU_UNORDERED, or none.
    pub flags: u64,
    /// Counts only if has_service_level is set. By default it follows the node's priority.
    pub service_level: u32,
    pub has_service_level: u32,
    /// Unless this is 0, no further queue pairs are opened for the node to use on a lossy network.
    pub no_stripes: usize,
}

/// A flag of dpu_options: operations on one key of the cache do not wait for each other.
pub const DPU_UNORDERED: u32 = 1;

/// The name and the body are copied. The input and the output belong to the node until the ack has
/// been taken, or the connection closed. Each has less than 4 GiB, and may be empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_request {
    pub size: usize,
    pub accelerator: *const c_char,
    /// The accelerator's arguments: at most 200 bytes.
    pub body: *const c_void,
    pub body_length: usize,
    pub input: *const c_void,
    pub input_length: usize,
    pub output: *mut c_void,
    pub output_capacity: usize,
    /// Comes back in the ack.
    pub context: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_ack {
    pub size: usize,
    pub context: *mut c_void,
    /// Of the result, which lies at the start of the output.
    pub length: usize,
    /// Since the request was posted.
    pub latency_ns: u64,
    /// How the request ended.
    pub status: Status,
    pub reserved: u32,
}

pub fn not_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>, Failure> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Failure::argument(format!("{name} is null")))
}

pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr, Failure> {
    // SAFETY: it is not null, so it is a string.
    Ok(unsafe { CStr::from_ptr(not_null(pointer, name)?.as_ptr()) })
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str, Failure> {
    // SAFETY: the caller's.
    let text = unsafe { string(pointer, name)? }.to_str();
    text.map_err(|_| Failure::argument(format!("{name} is not UTF-8")))
}

/// The size with which a structure starts. It is not `T`'s if the caller has another header.
pub unsafe fn size_of_given<T: Structure>(
    structure: *const T,
    name: &str,
) -> Result<usize, Failure> {
    // SAFETY: it is not null, so it starts with its size.
    let size = unsafe { not_null(structure, name)?.cast::<usize>().read() };
    if (T::FIRST_SIZE..=MAX_STRUCTURE_BYTES).contains(&size) {
        return Ok(size);
    }
    Err(Failure::argument(format!("the size of {name} is {size}; start from its _INIT macro")))
}

/// Reads a structure. Fields that the caller's header lacks get their defaults, and those that this
/// library lacks must be at theirs.
pub unsafe fn read<T: Structure>(structure: *const T, name: &str) -> Result<T, Failure> {
    // SAFETY: it has as many bytes as it says, and zeros are a `T`.
    unsafe {
        let (given, size) = (structure.cast::<u8>(), size_of_given(structure, name)?);
        let known = size.min(size_of::<T>());
        if slice::from_raw_parts(given.add(known), size - known).iter().any(|&it| it != 0) {
            return Err(Failure::argument(format!("{name} needs a newer library")));
        }
        let mut whole: T = mem::zeroed();
        given.copy_to_nonoverlapping((&raw mut whole).cast(), known);
        Ok(whole)
    }
}

impl dpu_options {
    pub unsafe fn convert(self) -> Result<ConnectOptions, Failure> {
        let byte = |value: u32, name: &str| {
            u8::try_from(value).map_err(|_| Failure::argument(format!("{name} cannot be {value}")))
        };
        let given = |value: u32| Some(value).filter(|&value| value != 0);
        if self.flags & !u64::from(DPU_UNORDERED) != 0 {
            return Err(Failure::argument(format!("the flags cannot be {:#x}", self.flags)));
        }
        let mut options = ConnectOptions::default();
        if !self.device.is_null() {
            // SAFETY: the caller's.
            options.device = Some(unsafe { text(self.device, "the device")? }.into());
        }
        options.port = given(self.port).map(|port| byte(port, "the port")).transpose()?;
        let gid_index = given(self.has_gid_index).map(|_| byte(self.gid_index, "the GID index"));
        options.gid_index = gid_index.transpose()?;
        options.mtu = given(self.mtu);
        options.dscp = byte(self.dscp, "the DSCP")?;
        let level =
            given(self.has_service_level).map(|_| byte(self.service_level, "the service level"));
        options.service_level = level.transpose()?;
        options.credits = given(self.credits).map(|credits| credits as usize);
        options.stripes = self.no_stripes == 0;
        if self.timeout_ms != 0 {
            options.timeout = Duration::from_millis(self.timeout_ms);
        }
        Ok(options)
    }
}

impl dpu_request {
    pub unsafe fn convert(self, handle: &dpu_connection) -> Result<Request, Failure> {
        if self.body_length > MAX_BODY_BYTES {
            return Err(RequestError::BodyTooLong(self.body_length).into());
        }
        // SAFETY: the caller's; C leaves the input and the output alone until the ack.
        unsafe {
            Ok(Request::new(text(self.accelerator, "the accelerator")?.to_owned())
                .body(Foreign::new(self.body, self.body_length, "the body")?.as_ref())
                .input(handle.input(Foreign::new(self.input, self.input_length, "the input")?)?)
                .output(handle.output(Foreign::new(
                    self.output,
                    self.output_capacity,
                    "the output",
                )?)?))
        }
    }
}

/// Memory that C owns.
pub struct Foreign(*mut [u8]);

// SAFETY: C's memory belongs to no thread.
unsafe impl Send for Foreign {}

impl Foreign {
    /// The memory must outlast the result, and be writable if `as_mut` will be called.
    pub unsafe fn new(start: *const c_void, length: usize, name: &str) -> Result<Self, Failure> {
        if isize::try_from(length).is_err() || start.addr().checked_add(length).is_none() {
            return Err(Failure::argument(format!("{name} cannot have {length} bytes")));
        }
        let start = if length == 0 { NonNull::dangling() } else { not_null(start, name)?.cast() };
        Ok(Self(ptr::slice_from_raw_parts_mut(start.as_ptr(), length)))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.addr()..self.0.addr() + self.0.len()
    }
}

impl AsRef<[u8]> for Foreign {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: as promised to `new`.
        unsafe { &*self.0 }
    }
}

impl AsMut<[u8]> for Foreign {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as promised to `new`.
        unsafe { &mut *self.0 }
    }
}
