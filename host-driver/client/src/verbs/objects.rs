//! The objects of libibverbs, each destroyed when it is dropped and before those that it needs.

use std::ffi::{CStr, c_int, c_uint};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::abi::*;

/// Owns one object.
struct Handle<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

// SAFETY: libibverbs lets any thread use any object at any time.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes what a call has just returned, which is null if it set `errno`.
    fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        Ok(Self { object: NonNull::new(object).ok_or_else(io::Error::last_os_error)?, destroy })
    }

    fn raw(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once, and whatever needs it holds its owner. So this fails only
        // if the device has been removed, which then reaches no memory either.
        unsafe { (self.destroy)(self.raw()) };
    }
}

/// Verbs return an error's number, though some providers negate it or return -1.
fn check(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        number => Err(io::Error::from_raw_os_error(number.abs())),
    }
}

fn never_block(descriptor: RawFd) -> io::Result<()> {
    // SAFETY: this sets a flag, and touches no memory.
    check(unsafe { libc::fcntl(descriptor, libc::F_SETFL, libc::O_NONBLOCK) })
}

/// An open device, with a protection domain of its own.
pub struct Domain {
    domain: Handle<ibv_pd>,
    context: Handle<ibv_context>,
    /// The start of `context`, which never changes.
    table: ibv_context,
    library: &'static Library,
}

// SAFETY: of `table`, only the functions and a file descriptor are used.
unsafe impl Send for Domain {}
// SAFETY: as above.
unsafe impl Sync for Domain {}

impl Domain {
    /// Gives `None` if libibverbs does not list a device of this name.
    pub fn open(library: &'static Library, name: &str) -> io::Result<Option<Arc<Self>>> {
        let mut count = 0;
        // SAFETY: the list has `count` devices, each with a name, until it is freed. A device that
        // has been opened outlasts it.
        let context = unsafe {
            let list = (library.ibv_get_device_list)(&mut count);
            if list.is_null() {
                return Ok(None);
            }
            let device = (0..count as usize).map(|index| *list.add(index)).find(|&device| {
                CStr::from_ptr((library.ibv_get_device_name)(device)).to_bytes() == name.as_bytes()
            });
            let open = |it| Handle::new((library.ibv_open_device)(it), library.ibv_close_device);
            let context = device.map(open);
            (library.ibv_free_device_list)(list);
            context
        };
        let Some(context) = context.transpose()? else { return Ok(None) };
        // SAFETY: the context is open.
        let (table, domain) = unsafe { (*context.raw(), (library.ibv_alloc_pd)(context.raw())) };
        let domain = Handle::new(domain, library.ibv_dealloc_pd)?;
        never_block(table.async_fd)?;
        Ok(Some(Arc::new(Self { domain, context, table, library })))
    }

    pub fn limits(&self) -> io::Result<ibv_device_attr> {
        let mut limits = ibv_device_attr::default();
        // SAFETY: the context is open, and `limits` has the size that is written.
        check(unsafe { (self.library.ibv_query_device)(self.context.raw(), &mut limits) })?;
        Ok(limits)
    }

    pub fn port(&self, number: u8) -> io::Result<ibv_port_attr> {
        let mut port = ibv_port_attr::default();
        // SAFETY: the context is open, and `port` has room for what is written.
        check(unsafe { (self.library.ibv_query_port)(self.context.raw(), number, &mut port) })?;
        Ok(port)
    }

    /// Takes the type of the oldest asynchronous event, if there is one.
    pub fn next_event(&self) -> Option<c_uint> {
        let mut event = ibv_async_event::default();
        // SAFETY: the context is open, and an event that is taken is acknowledged once.
        unsafe {
            check((self.library.ibv_get_async_event)(self.context.raw(), &mut event)).ok()?;
            (self.library.ibv_ack_async_event)(&mut event);
        }
        Some(event.event_type)
    }
}

/// Registered memory.
pub struct MemoryRegion {
    _region: Handle<ibv_mr>,
    _domain: Arc<Domain>,
    pub addresses: Range<usize>,
    pub lkey: u32,
    pub rkey: u32,
}

impl MemoryRegion {
    /// # Safety
    ///
    /// While the region exists, the device may use the bytes at `addresses` as `rights` allow.
    pub unsafe fn new(
        domain: &Arc<Domain>,
        addresses: Range<usize>,
        rights: c_uint,
    ) -> io::Result<Self> {
        // Some processors reach the line's rate only if PCIe may reorder. A completion still comes
        // after all data.
        // SAFETY: the caller's.
        unsafe { Self::with_options(domain, addresses, rights, IBV_ACCESS_RELAXED_ORDERING) }
    }

    /// The same with flags that an old library does without.
    ///
    /// # Safety
    ///
    /// As for [`new`](Self::new).
    pub unsafe fn with_options(
        domain: &Arc<Domain>,
        addresses: Range<usize>,
        rights: c_uint,
        options: c_uint,
    ) -> io::Result<Self> {
        let (library, start) = (domain.library, ptr::with_exposed_provenance_mut(addresses.start));
        let (raw, length, flags) = (domain.domain.raw(), addresses.len(), rights | options);
        // SAFETY: the domain exists, and the caller vouches for the memory.
        let region = unsafe {
            match library.ibv_reg_mr_iova2 {
                Some(register) => register(raw, start, length, addresses.start as u64, flags),
                None => (library.ibv_reg_mr)(raw, start, length, rights),
            }
        };
        Self::made(domain, region, addresses)
    }

    /// The bytes of a dma-buf at `offsets`, which are their addresses too.
    pub fn of_dma_buf(
        domain: &Arc<Domain>,
        file: BorrowedFd,
        offsets: Range<usize>,
        rights: c_uint,
    ) -> io::Result<Self> {
        let register = domain.library.ibv_reg_dmabuf_mr.ok_or(io::ErrorKind::Unsupported)?;
        let (raw, start, length) = (domain.domain.raw(), offsets.start as u64, offsets.len());
        let relaxed = rights | IBV_ACCESS_RELAXED_ORDERING;
        // SAFETY: the domain exists, and the kernel keeps the dma-buf for as long as the region.
        let region = unsafe { register(raw, start, length, start, file.as_raw_fd(), relaxed) };
        Self::made(domain, region, offsets)
    }

    fn made(
        domain: &Arc<Domain>,
        region: *mut ibv_mr,
        addresses: Range<usize>,
    ) -> io::Result<Self> {
        let region = Handle::new(region, domain.library.ibv_dereg_mr)?;
        // SAFETY: it has just been made.
        let ibv_mr { lkey, rkey, .. } = unsafe { *region.raw() };
        Ok(Self { _region: region, _domain: domain.clone(), addresses, lkey, rkey })
    }
}

/// A completion queue, with a channel if it can be waited for.
pub struct CompletionQueue {
    queue: Handle<ibv_cq>,
    channel: Option<Handle<ibv_comp_channel>>,
    domain: Arc<Domain>,
}

impl CompletionQueue {
    pub fn new(domain: &Arc<Domain>, entries: usize, has_channel: bool) -> io::Result<Arc<Self>> {
        let (library, context) = (domain.library, domain.context.raw());
        // SAFETY: the context is open.
        let open_channel = || unsafe { (library.ibv_create_comp_channel)(context) };
        let channel =
            has_channel.then(|| Handle::new(open_channel(), library.ibv_destroy_comp_channel));
        let channel = channel.transpose()?;
        let raw = channel.as_ref().map_or(ptr::null_mut(), Handle::raw);
        // SAFETY: the context is open, and the channel is null or its own.
        let queue =
            unsafe { (library.ibv_create_cq)(context, entries as _, ptr::null_mut(), raw, 0) };
        let queue = Handle::new(queue, library.ibv_destroy_cq)?;
        let queue = Self { queue, channel, domain: domain.clone() };
        queue.descriptor().map(|it| never_block(it.as_raw_fd())).transpose()?;
        Ok(Arc::new(queue))
    }

    /// Takes the oldest completion, if there is one.
    pub fn poll(&self) -> io::Result<Option<ibv_wc>> {
        let poll = self.domain.table.poll_cq.ok_or(io::ErrorKind::Unsupported)?;
        let mut completion = ibv_wc::default();
        // SAFETY: the queue exists, and there is room for one completion.
        match unsafe { poll(self.queue.raw(), 1, &mut completion) } {
            0 => Ok(None),
            1 => Ok(Some(completion)),
            _ => Err(io::Error::other("its completion queue cannot be read")),
        }
    }

    /// Makes the next completion signal the [`descriptor`](Self::descriptor).
    pub fn arm(&self) -> io::Result<()> {
        let arm = self.domain.table.req_notify_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the queue exists.
        check(unsafe { arm(self.queue.raw(), 0) })
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the channel keeps its descriptor open while it exists, and this field never changes.
        self.channel.as_ref().map(|channel| unsafe { BorrowedFd::borrow_raw((*channel.raw()).fd) })
    }

    /// Takes one signal off the descriptor, if it has any.
    pub fn take_signal(&self) -> io::Result<()> {
        let Some(channel) = &self.channel else { return Ok(()) };
        let (library, mut queue, mut tag) = (self.domain.library, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel exists, and both results have a place.
        match check(unsafe { (library.ibv_get_cq_event)(channel.raw(), &mut queue, &mut tag) }) {
            // SAFETY: that is this queue, which cannot be destroyed until it has been told so.
            Ok(()) => unsafe { (library.ibv_ack_cq_events)(queue, 1) },
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Where datagrams go.
pub struct AddressHandle {
    handle: Handle<ibv_ah>,
    _domain: Arc<Domain>,
}

impl AddressHandle {
    pub fn new(domain: &Arc<Domain>, mut path: ibv_ah_attr) -> io::Result<Self> {
        // SAFETY: the domain exists.
        let handle = unsafe { (domain.library.ibv_create_ah)(domain.domain.raw(), &mut path) };
        let handle = Handle::new(handle, domain.library.ibv_destroy_ah)?;
        Ok(Self { handle, _domain: domain.clone() })
    }

    /// As a work request holds it.
    pub fn address(&self) -> u64 {
        self.handle.raw().expose_provenance() as u64
    }
}

pub struct QueuePair {
    pair: Handle<ibv_qp>,
    pub sends: Arc<CompletionQueue>,
    pub receives: Arc<CompletionQueue>,
    pub number: u32,
    /// The longest SEND that can lie in its work request.
    pub inline_bytes: usize,
}

impl QueuePair {
    /// Each of `sends` and `receives` is a completion queue, and how much work may be posted.
    pub fn new(
        kind: c_uint,
        (sends, max_send_wr): (Arc<CompletionQueue>, u32),
        (receives, max_recv_wr): (Arc<CompletionQueue>, u32),
        max_inline_data: u32,
    ) -> io::Result<Self> {
        let Domain { domain, library, .. } = &*sends.domain;
        let (max_send_sge, max_recv_sge) = (1, 1);
        let mut wishes = ibv_qp_init_attr {
            send_cq: sends.queue.raw(),
            recv_cq: receives.queue.raw(),
            cap: ibv_qp_cap {
                max_send_wr,
                max_recv_wr,
                max_send_sge,
                max_recv_sge,
                max_inline_data,
            },
            qp_type: kind,
            ..<_>::default()
        };
        // SAFETY: the domain and both queues exist, and are held for as long as the pair.
        let pair = unsafe { (library.ibv_create_qp)(domain.raw(), &mut wishes) };
        let pair = Handle::new(pair, library.ibv_destroy_qp)?;
        // SAFETY: it has just been made.
        let number = unsafe { (*pair.raw()).qp_num };
        Ok(Self {
            pair,
            sends,
            receives,
            number,
            inline_bytes: wishes.cap.max_inline_data as usize,
        })
    }

    /// Moves it to `state`, and sets those of `settings` that `mask` names.
    pub fn enter(&self, state: c_uint, settings: ibv_qp_attr, mask: c_uint) -> io::Result<()> {
        let mut settings = ibv_qp_attr { qp_state: state, ..settings };
        let modify = self.sends.domain.library.ibv_modify_qp;
        // SAFETY: the pair exists, and `settings` holds no pointer.
        check(unsafe { modify(self.pair.raw(), &mut settings, mask | IBV_QP_STATE) })
    }

    /// # Safety
    ///
    /// The device may use `bytes`, and an address handle that `work` names, until the work is done.
    pub unsafe fn post_send(&self, work: ibv_send_wr, mut bytes: ibv_sge) -> io::Result<()> {
        let post = self.sends.domain.table.post_send.ok_or(io::ErrorKind::Unsupported)?;
        // To some devices, an entry of no bytes means 2 GiB.
        let num_sge = (bytes.length > 0).into();
        let mut work = ibv_send_wr { next: ptr::null_mut(), sg_list: &mut bytes, num_sge, ..work };
        // SAFETY: the pair exists, `work` is copied, and the caller vouches for what it names.
        check(unsafe { post(self.pair.raw(), &mut work, &mut ptr::null_mut()) })
    }

    pub fn post_empty_receive(&self) -> io::Result<()> {
        let post = self.sends.domain.table.post_recv.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the pair exists, and the work names no memory.
        check(unsafe { post(self.pair.raw(), &mut ibv_recv_wr::default(), &mut ptr::null_mut()) })
    }
}
