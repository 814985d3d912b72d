//! Brings an array's elements into the order and the byte order of a worker's vector.

use ndarray::{ArrayViewD, ShapeBuilder, ShapeError};

use super::ELEMENT_BYTES;

pub fn swap_bytes(elements: &mut [u8]) {
    elements.as_chunks_mut::<ELEMENT_BYTES>().0.iter_mut().for_each(|element| element.reverse());
}

/// The elements of an array in Fortran's order, in that of C.
pub fn to_c_order(elements: &[u8], shape: &[usize]) -> Result<Vec<u8>, ShapeError> {
    let array = ArrayViewD::from_shape(shape.f(), elements.as_chunks::<ELEMENT_BYTES>().0)?;
    Ok(array.iter().flatten().copied().collect())
}
