//! What the transport uses of libibverbs, declared by hand so that nothing is needed to build it.
//!
//! Names are those of `infiniband/verbs.h`, against which a test checks every field and constant.

#![allow(non_camel_case_types)]

#[cfg(test)]
mod tests;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

/// Declares C structures. One that is `partial` has only its first fields, and is never allocated
/// here. One that is `padded` may be longer than in C. Fields that start with `_` fill gaps.
macro_rules! structures {
    ($($extent:ident $name:ident { $($field:ident $(as $in_c:literal)?: $kind:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $kind,)* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: all fields are numbers, raw pointers or optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        const LAYOUTS: &[tests::Layout] = &[$(tests::Layout {
            name: stringify!($name),
            extent: stringify!($extent),
            size: size_of::<$name>(),
            fields: &[$((
                [$($in_c,)? stringify!($field)][0],
                std::mem::offset_of!($name, $field),
                size_of::<$kind>(),
            ),)*],
        },)*];
    };
}

macro_rules! constants {
    ($($name:ident = $value:expr,)*) => {
        $(pub const $name: c_uint = $value;)*

        #[cfg(test)]
        const CONSTANTS: &[(&str, c_uint)] = &[$((stringify!($name), $name),)*];
    };
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions that libibverbs exports. The fast path goes through [`ibv_context`].
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Since rdma-core 28. It leaves out the optional flags that the kernel lacks.
            pub ibv_reg_mr_iova2: Option<RegisterAt>,
            /// Since rdma-core 34.
            pub ibv_reg_dmabuf_mr: Option<RegisterDmaBuf>,
        }

        impl Library {
            fn find(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of `verbs.h`, and the library is never unloaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        ibv_reg_mr_iova2: library.get(b"ibv_reg_mr_iova2").ok().map(|it| *it),
                        ibv_reg_dmabuf_mr: library.get(b"ibv_reg_dmabuf_mr").ok().map(|it| *it),
                    })
                }
            }
        }
    };
}

pub type ibv_device = c_void;
pub type ibv_pd = c_void;
pub type ibv_cq = c_void;
pub type ibv_ah = c_void;

type RegisterAt = unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, u64, c_uint) -> *mut ibv_mr;
type RegisterDmaBuf =
    unsafe extern "C" fn(*mut ibv_pd, u64, usize, u64, c_int, c_uint) -> *mut ibv_mr;
type Post<Work> = Option<unsafe extern "C" fn(*mut ibv_qp, *mut Work, *mut *mut Work) -> c_int>;

structures! {
    partial ibv_context {
        _before_poll_cq: [*mut c_void; 12],
        poll_cq as "ops.poll_cq":
            Option<unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq as "ops.req_notify_cq":
            Option<unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int>,
        _before_post_send: [*mut c_void; 12],
        post_send as "ops.post_send": Post<ibv_send_wr>,
        post_recv as "ops.post_recv": Post<ibv_recv_wr>,
        _before_async_fd: [*mut c_void; 5],
        cmd_fd: c_int,
        async_fd: c_int,
    }
    partial ibv_comp_channel {
        context: *mut ibv_context,
        fd: c_int,
    }
    partial ibv_qp {
        _before_handle: [*mut c_void; 6],
        handle: u32,
        qp_num: u32,
    }
    whole ibv_mr {
        context: *mut ibv_context,
        pd: *mut ibv_pd,
        addr: *mut c_void,
        length: usize,
        handle: u32,
        lkey: u32,
        rkey: u32,
    }
    whole ibv_device_attr {
        _before_max_qp: [u64; 12],
        _identity: [u32; 3],
        max_qp: c_int,
        max_qp_wr: c_int,
        _before_max_qp_rd_atom: [c_int; 7],
        max_qp_rd_atom: c_int,
        _before_atomic_cap: [c_int; 4],
        atomic_cap: c_uint,
        _rest: [c_int; 16],
    }
    padded ibv_port_attr {
        state: c_uint,
        max_mtu: c_uint,
        active_mtu: c_uint,
        _rest: [u32; 29],
    }
    whole ibv_async_event {
        element: *mut c_void,
        event_type: c_uint,
    }
    whole ibv_wc {
        wr_id: u64,
        status: c_uint,
        opcode: c_uint,
        vendor_err: u32,
        byte_len: u32,
        imm_data: u32,
        _rest: [u32; 5],
    }
    whole ibv_ah_attr {
        _aligned: [u64; 0],
        dgid as "grh.dgid": [u8; 16],
        flow_label as "grh.flow_label": u32,
        sgid_index as "grh.sgid_index": u8,
        hop_limit as "grh.hop_limit": u8,
        traffic_class as "grh.traffic_class": u8,
        _before_sl: [u8; 3],
        sl: u8,
        _before_is_global: [u8; 2],
        is_global: u8,
        port_num: u8,
    }
    whole ibv_qp_cap {
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }
    whole ibv_qp_init_attr {
        qp_context: *mut c_void,
        send_cq: *mut ibv_cq,
        recv_cq: *mut ibv_cq,
        srq: *mut c_void,
        cap: ibv_qp_cap,
        qp_type: c_uint,
        sq_sig_all: c_int,
    }
    whole ibv_qp_attr {
        qp_state: c_uint,
        cur_qp_state: c_uint,
        path_mtu: c_uint,
        path_mig_state: c_uint,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: c_uint,
        cap: ibv_qp_cap,
        ah_attr: ibv_ah_attr,
        alt_ah_attr: ibv_ah_attr,
        pkey_index: u16,
        _before_max_rd_atomic: [u8; 4],
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        _rest: [u8; 8],
    }
    whole ibv_sge {
        addr: u64,
        length: u32,
        lkey: u32,
    }
    padded ibv_send_wr {
        wr_id: u64,
        next: *mut ibv_send_wr,
        sg_list: *mut ibv_sge,
        num_sge: c_int,
        opcode: c_uint,
        send_flags: c_uint,
        imm_data: u32,
        // The first three words of the union `wr`, which UD and RDMA use in the same way.
        ah_or_remote_addr as "wr.rdma.remote_addr": u64,
        remote_qpn_or_rkey as "wr.ud.remote_qpn": u32,
        remote_qkey as "wr.ud.remote_qkey": u32,
        _rest: [u64; 9],
    }
    whole ibv_recv_wr {
        wr_id: u64,
        next: *mut ibv_recv_wr,
        sg_list: *mut ibv_sge,
        num_sge: c_int,
    }
}

constants! {
    IBV_ACCESS_LOCAL_WRITE = 1,
    IBV_ACCESS_REMOTE_WRITE = 1 << 1,
    IBV_ACCESS_REMOTE_READ = 1 << 2,
    IBV_ACCESS_REMOTE_ATOMIC = 1 << 3,
    IBV_ACCESS_RELAXED_ORDERING = 1 << 20,

    IBV_ATOMIC_NONE = 0,

    IBV_QPT_RC = 2,
    IBV_QPT_UD = 4,

    IBV_QPS_INIT = 1,
    IBV_QPS_RTR = 2,
    IBV_QPS_RTS = 3,
    IBV_QPS_ERR = 6,

    IBV_QP_STATE = 1,
    IBV_QP_ACCESS_FLAGS = 1 << 3,
    IBV_QP_PKEY_INDEX = 1 << 4,
    IBV_QP_PORT = 1 << 5,
    IBV_QP_QKEY = 1 << 6,
    IBV_QP_AV = 1 << 7,
    IBV_QP_PATH_MTU = 1 << 8,
    IBV_QP_TIMEOUT = 1 << 9,
    IBV_QP_RETRY_CNT = 1 << 10,
    IBV_QP_RNR_RETRY = 1 << 11,
    IBV_QP_RQ_PSN = 1 << 12,
    IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13,
    IBV_QP_MIN_RNR_TIMER = 1 << 15,
    IBV_QP_SQ_PSN = 1 << 16,
    IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
    IBV_QP_DEST_QPN = 1 << 20,

    IBV_MTU_256 = 1,

    IBV_WR_SEND = 2,
    IBV_WR_SEND_WITH_IMM = 3,
    IBV_WR_RDMA_READ = 4,
    IBV_SEND_SIGNALED = 1 << 1,
    IBV_SEND_INLINE = 1 << 3,

    IBV_WC_SUCCESS = 0,
    IBV_WC_WR_FLUSH_ERR = 5,
    IBV_WC_RETRY_EXC_ERR = 12,
    IBV_WC_RECV_RDMA_WITH_IMM = 129,

    IBV_EVENT_QP_REQ_ERR = 2,
    IBV_EVENT_QP_ACCESS_ERR = 3,
}

functions! {
    ibv_fork_init() -> c_int;
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_get_device_name(*mut ibv_device) -> *const c_char;
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(*mut ibv_async_event);
    ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_uint) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int)
        -> *mut ibv_cq;
    ibv_destroy_cq(*mut ibv_cq) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(*mut ibv_cq, c_uint);
    ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_uint) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
    ibv_create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    ibv_destroy_ah(*mut ibv_ah) -> c_int;
}

impl Library {
    /// Loads the library at its first use, or tells why that failed.
    pub fn get() -> Result<&'static Self, String> {
        static LIBRARY: LazyLock<Result<Library, String>> =
            LazyLock::new(|| Library::load().map_err(|error| error.to_string()));
        LIBRARY.as_ref().map_err(String::clone)
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: loading libibverbs has no preconditions.
        let file = Box::leak(Box::new(unsafe { libloading::Library::new("libibverbs.so.1")? }));
        let library = Self::find(file)?;
        // Before Linux 5.12, a fork leaves the parent's registered pages to the child, unless this
        // is asked for. It fails if the program has registered memory already, and so has chosen.
        // SAFETY: neither function has preconditions, and the first has this type where it exists.
        unsafe {
            let status = file.get::<unsafe extern "C" fn() -> c_int>(b"ibv_is_fork_initialized");
            if !status.is_ok_and(|status| status() != 0) {
                (library.ibv_fork_init)();
            }
        }
        Ok(library)
    }
}
