//! Checks a request's body, and keeps what the core needs of it.

use dpu_abi::adapter::{Body, Parsed};
use dpu_aes_host::abi::{Arguments, GCM_IV_BYTES, GCM_TEXT_ALIGNMENT, GcmArguments, Omitted};
use hdl_gen::prelude::*;

/// The longest body.
pub const BODY_BYTES: usize = GcmArguments::BYTES;

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Ctr,
    GcmEncrypt,
    GcmDecrypt,
}

/// What a request asks for. There is one for every slot, so the modes share their bits.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub operation: Operation,
    /// CTR's first counter block; or GCM's IV, and then the length of its associated data.
    pub start: [u8; 16],
    /// The tag to check. Zero when encrypting.
    pub tag: [u8; 16],
}

impl OrderSig {
    pub(super) fn is_gcm(self) -> Bool {
        self.operation.ne(Operation::Ctr)
    }

    pub(super) fn iv(self) -> UInt {
        self.start.bytes(..GCM_IV_BYTES)
    }

    pub(super) fn associated_length(self) -> UInt {
        self.is_gcm().select(self.start.bytes(GCM_IV_BYTES..), 0)
    }
}

/// Where the text starts after `associated_length` bytes of associated data, in 33 bits.
pub fn text_start(associated_length: UInt) -> UInt {
    let alignment = uint(index_width(GCM_TEXT_ALIGNMENT), 0);
    concat([alignment, associated_length.div_ceil(GCM_TEXT_ALIGNMENT)])
}

/// Makes an [`Order`] of each body. Latency 1, full rate.
#[module]
pub fn aes_orders(omitted: &Omitted, bodies: Stream<Body>) -> Stream<Parsed> {
    let Body { request, bytes, length } = bodies.payload;
    let (ctr, gcm) =
        (Arguments::unpack(bytes.bytes(..Arguments::BYTES)), GcmArguments::unpack(bytes));
    let is_ctr = ctr.mode.eq(Arguments::CTR) & length.eq(Arguments::BYTES);
    let encrypts = gcm.mode.eq(GcmArguments::ENCRYPT) & gcm.tag.eq(0);
    let decrypts = gcm.mode.eq(GcmArguments::DECRYPT);
    // The input's whole beats hold the associated data exactly if the input holds its padding too.
    let shift = index_width(GCM_TEXT_ALIGNMENT);
    let has_text_start = gcm.associated_length.le((request.input_length >> shift) << shift);
    let is_gcm = (encrypts | decrypts) & length.eq(GcmArguments::BYTES) & has_text_start;

    let direction = decrypts.select(Operation::GcmDecrypt, Operation::GcmEncrypt);
    let operation = is_ctr.select(Operation::Ctr, direction);
    let parsed = Parsed {
        request,
        is_well_formed: (is_ctr | (is_gcm & !omitted.gcm)) & ctr.reserved.eq(0),
        has_trailer: encrypts,
        silent_bytes: is_ctr.select(0, text_start(gcm.associated_length).bits(..32)),
        arguments: OrderSig { operation, start: ctr.counter, tag: gcm.tag }.pack(),
    };
    bodies.with(parsed).stage()
}
