//! Brings an array's elements into the order and the byte order of a worker's vector.

use ndarray::{ArrayViewD, ShapeBuilder, ShapeError};

use crate::client::Element;

pub fn swap_bytes(element: Element, elements: &mut [u8]) {
    elements.chunks_mut(element.real().bytes()).for_each(<[u8]>::reverse);
}

/// The elements of an array in Fortran's order, in that of C.
pub fn to_c_order(
    element: Element,
    elements: &[u8],
    shape: &[usize],
) -> Result<Vec<u8>, ShapeError> {
    // An element's bytes are one more dimension, which varies fastest in both orders.
    let stored = [&[element.bytes()], shape].concat();
    let wanted = Vec::from_iter((1..stored.len()).chain([0]));
    let array = ArrayViewD::from_shape(stored.f(), elements)?.permuted_axes(wanted);
    Ok(array.iter().copied().collect())
}
