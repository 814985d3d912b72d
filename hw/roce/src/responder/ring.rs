//! A short queue for each QP. Its front is part of the QP's state, and the rest waits in RAM.

use hdl_gen::prelude::*;

/// The items that can wait behind the front.
pub const WAITING: usize = 16;

#[derive(Bundle, Clone, Copy)]
pub struct Ring<T> {
    /// How many items there are, the front included.
    pub count: U<5>,
    pub any: bool,
    pub front: T,
    /// Where the item after the front is.
    pub next: U<4>,
}

/// The RAM of one kind of ring, for all QPs.
#[derive(Clone, Copy, Interface)]
pub struct Rings<T: Signal> {
    items: Ram<T>,
}

impl<T: Signal> Rings<T> {
    pub fn new(shape: T, queue_pairs: usize) -> Self {
        Self { items: Ram::like(shape, queue_pairs * WAITING) }
    }

    /// The item after the front. Latency 1, as a longer fetch would slow each QP's loop.
    pub fn following(self, enable: Bool, qp: UInt, ring: RingSig<T>) -> T {
        self.items.read(enable & ring.any, concat([ring.next, qp]))
    }

    /// The RAM's side of [`RingSig::pushed`].
    pub fn push(self, enable: Bool, qp: UInt, ring: RingSig<T>, item: T) {
        let place = ring.next + ring.count.bits(..4) - 1;
        self.items.write(enable & ring.any, concat([place, qp]), item);
    }
}

impl<T: Signal> RingSig<T> {
    pub fn pushed(self, item: T) -> Self {
        let front = self.any.select(self.front, item);
        Self { count: self.count + 1, any: true.constant(), front, ..self }
    }

    pub fn popped(self, following: T) -> Self {
        Self { count: self.count - 1, any: self.count.ne(1), front: following, next: self.next + 1 }
    }

    pub fn emptied(self) -> Self {
        Self { count: self.count.zeroed(), any: false.constant(), ..self }
    }
}
