//! Regions, copies and programs.

use std::ffi::{c_char, c_void};
use std::{ptr, slice};

use dpu_host_driver::{
    ExportError, LoadError, Place, Region, Request, Rights, SharedMemory, Sharing, Storage,
};

use crate::arguments::{Foreign, not_null, text};
use crate::status::{DPU_ERROR_NOT_SENT, DPU_OK, Failure, Status, guard};
use crate::{dpu_connection, free};

/// Rights in a region.
pub const DPU_READ: u32 = 1;
pub const DPU_WRITE: u32 = 2;
pub const DPU_ATOMIC: u32 = 4;
/// Where a region of the node's own lies: in its SRAM, or behind its memory port.
pub const DPU_IN_SRAM: u32 = 1;
pub const DPU_IN_MEMORY: u32 = 2;

pub struct dpu_memory(SharedMemory);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_region {
    /// What requests and programs call it. One that is exported again has another.
    pub number: u32,
    pub length: u32,
    /// This tenant's.
    pub rights: u32,
}

/// The rights of one tenant. A null name means the owner's own.
#[repr(C)]
pub struct dpu_grant {
    pub tenant: *const c_char,
    pub rights: u32,
}

/// A byte of a region.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_place {
    pub region: u32,
    pub offset: u32,
}

const RIGHTS: [(u32, Rights); 3] =
    [(DPU_READ, Rights::READ), (DPU_WRITE, Rights::WRITE), (DPU_ATOMIC, Rights::ATOMIC)];

impl From<dpu_place> for Place {
    fn from(dpu_place { region, offset }: dpu_place) -> Self {
        Self { region, offset }
    }
}

impl From<ExportError> for Failure {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Transport(cause) => cause.into(),
            ExportError::Control(cause) => cause.into(),
            ExportError::Ended(_) => Self(DPU_ERROR_NOT_SENT, error.to_string()),
            _ => Self::argument(error),
        }
    }
}

fn rights_of(bits: u32) -> Result<Rights, Failure> {
    let named = RIGHTS.into_iter().filter(|it| bits & it.0 != 0).map(|it| it.1);
    let rights = named.reduce(|all, one| all | one).filter(|_| bits < 2 * DPU_ATOMIC);
    rights.ok_or_else(|| Failure::argument(format!("the rights cannot be {bits:#x}")))
}

unsafe fn sharing_of(grants: *const dpu_grant, count: usize) -> Result<Sharing, Failure> {
    if count == 0 {
        return Ok(Sharing::default());
    }
    // SAFETY: the caller's.
    unsafe {
        let grants = slice::from_raw_parts(not_null(grants, "the grants")?.as_ptr(), count);
        let own = grants.iter().find(|it| it.tenant.is_null()).map(|it| rights_of(it.rights));
        let own = own.transpose()?.map_or_else(Sharing::default, Sharing::new);
        grants.iter().filter(|it| !it.tenant.is_null()).try_fold(own, |all, grant| {
            Ok(all.with(text(grant.tenant, "a tenant")?, rights_of(grant.rights)?))
        })
    }
}

/// `place` is null, or where the region is to be described.
unsafe fn describe(
    Region { number, length, rights, .. }: Region,
    place: *mut dpu_region,
) -> Status {
    let rights = RIGHTS.into_iter().filter(|it| rights.contains(it.1)).map(|it| it.0).sum();
    if !place.is_null() {
        // SAFETY: the caller's.
        unsafe { place.write(dpu_region { number, length, rights }) };
    }
    DPU_OK
}

/// Makes zeros that can be exported, at *bytes. The node changes them whenever a request says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_memory_new(
    length: usize,
    memory: *mut *mut dpu_memory,
    bytes: *mut *mut c_void,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let place = not_null(memory, "the place for the memory")?;
        place.write(ptr::null_mut());
        let start = not_null(bytes, "the place for the address")?;
        let memory = SharedMemory::new(length).map_err(Failure::argument)?;
        start.write(memory.as_ptr().cast());
        place.write(Box::into_raw(Box::new(dpu_memory(memory))));
        Ok(DPU_OK)
    })
}

/// Its exports go on until they are withdrawn. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_memory_free(memory: *mut dpu_memory) {
    // SAFETY: the caller's.
    unsafe { free(memory) }
}

/// Makes the memory the tenant's region of this name, until the connection ends. It takes one of the
/// connection's credits. Unless a grant says otherwise, the tenant itself may read and write. `region`
/// may be null, here and in the next three.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_export(
    connection: *mut dpu_connection,
    name: *const c_char,
    memory: *const dpu_memory,
    grants: *const dpu_grant,
    grant_count: usize,
    region: *mut dpu_region,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, memory) = (dpu_connection::get(connection)?, not_null(memory, "the memory")?);
        let (name, sharing) = (text(name, "the name")?, sharing_of(grants, grant_count)?);
        Ok(describe(handle.connection()?.export(name, &memory.as_ref().0, &sharing)?, region))
    })
}

/// Lets this connection serve reads of a region too, which another has exported with the same memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_add_path(
    connection: *mut dpu_connection,
    name: *const c_char,
    memory: *const dpu_memory,
    region: *mut dpu_region,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, memory) = (dpu_connection::get(connection)?, not_null(memory, "the memory")?);
        Ok(describe(
            handle.connection()?.add_path(text(name, "the name")?, &memory.as_ref().0)?,
            region,
        ))
    })
}

/// Makes a region of zeros in the node, which outlasts the connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_create_region(
    connection: *mut dpu_connection,
    name: *const c_char,
    length: u32,
    storage: u32,
    grants: *const dpu_grant,
    grant_count: usize,
    region: *mut dpu_region,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let storage = match storage {
            DPU_IN_SRAM => Storage::Sram,
            DPU_IN_MEMORY => Storage::Memory,
            _ => return Err(Failure::argument("the storage must be DPU_IN_SRAM or DPU_IN_MEMORY")),
        };
        let (name, sharing) = (text(name, "the name")?, sharing_of(grants, grant_count)?);
        let connection = dpu_connection::get(connection)?.connection()?;
        Ok(describe(connection.create_region(name, length, storage, &sharing)?, region))
    })
}

/// Finds the tenant's own "NAME", or "TENANT/NAME" if it has a right in that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_open_region(
    connection: *mut dpu_connection,
    name: *const c_char,
    region: *mut dpu_region,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let connection = dpu_connection::get(connection)?.connection()?;
        Ok(describe(connection.open_region(text(name, "the name")?)?, region))
    })
}

/// Ends the tenant's region of this name, if there is one, and waits until nothing touches it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_withdraw(
    connection: *mut dpu_connection,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        dpu_connection::get(connection)?.connection()?.withdraw(text(name, "the name")?)?;
        Ok(DPU_OK)
    })
}

/// Makes a request on a handle that is no pool.
unsafe fn call(
    connection: *mut dpu_connection,
    length: *mut usize,
    make: impl FnOnce(&dpu_connection) -> Result<Request, Failure>,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        handle.connection()?;
        Ok(handle.call(make(handle)?, length))
    })
}

fn notifying_if(notify: u32, request: Request) -> Request {
    if notify == 0 { request } else { request.notifying() }
}

/// Copies between places that do not overlap. Unless `notify` is 0, it then notifies the destination.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_region_copy(
    connection: *mut dpu_connection,
    from: dpu_place,
    to: dpu_place,
    length: u32,
    notify: u32,
) -> Status {
    let request = notifying_if(notify, Request::copy(from.into(), to.into(), length));
    // SAFETY: the caller's.
    unsafe { call(connection, ptr::null_mut(), |_| Ok(request)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_region_read(
    connection: *mut dpu_connection,
    from: dpu_place,
    bytes: *mut c_void,
    length: u32,
) -> Status {
    // SAFETY: the caller's.
    unsafe {
        call(connection, ptr::null_mut(), |handle| {
            let room = handle.output(Foreign::new(bytes, length as usize, "the bytes")?)?;
            Ok(Request::read(from.into(), length).output(room))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_region_write(
    connection: *mut dpu_connection,
    to: dpu_place,
    bytes: *const c_void,
    length: u32,
    notify: u32,
) -> Status {
    // SAFETY: the caller's.
    unsafe {
        call(connection, ptr::null_mut(), |handle| {
            let bytes = handle.input(Foreign::new(bytes, length as usize, "the bytes")?)?;
            Ok(notifying_if(notify, Request::write(to.into(), bytes)))
        })
    }
}

/// Waits until a region that this connection has exported has been notified, since the last wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_region_wait(connection: *mut dpu_connection, region: u32) -> Status {
    // SAFETY: the caller's.
    unsafe { call(connection, ptr::null_mut(), |_| Ok(Request::wait(region))) }
}

/// Loads the tenant's program of this name from the bytes of an eBPF object, and gives its number.
/// `function` may be null if the object has only one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_load_program(
    connection: *mut dpu_connection,
    name: *const c_char,
    object: *const c_void,
    length: usize,
    function: *const c_char,
    program: *mut u32,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, place) =
            (dpu_connection::get(connection)?, not_null(program, "the place for the program")?);
        let (name, object) = (text(name, "the name")?, Foreign::new(object, length, "the object")?);
        let function = (!function.is_null()).then(|| text(function, "the function")).transpose()?;
        place.write(match handle.connection()?.load_program(name, object.as_ref(), function) {
            Ok(program) => program.number,
            Err(LoadError::Control(cause)) => return Err(cause.into()),
            Err(error) => return Err(Failure::argument(error)),
        });
        Ok(DPU_OK)
    })
}

/// It is no error if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_unload_program(
    connection: *mut dpu_connection,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        dpu_connection::get(connection)?.connection()?.unload_program(text(name, "the name")?)?;
        Ok(DPU_OK)
    })
}

/// Runs a program with up to 192 bytes of arguments. If it returns 1 the status is DPU_ERROR_NOT_FOUND,
/// and from 2 on DPU_ERROR_ACCELERATOR. *length is as in dpu_call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_run_program(
    connection: *mut dpu_connection,
    program: u32,
    arguments: *const c_void,
    arguments_length: usize,
    output: *mut c_void,
    capacity: usize,
    length: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    unsafe {
        call(connection, length, |handle| {
            let room = handle.output(Foreign::new(output, capacity, "the output")?)?;
            Ok(Request::run(program, Foreign::new(arguments, arguments_length, "the arguments")?)
                .output(room))
        })
    }
}
