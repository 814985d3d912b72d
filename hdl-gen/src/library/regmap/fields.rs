//! Registers whose fields differ in what software may do to them.

use super::{Description, RegMap, manual, to_words, words_of};
use crate::lang::interface::leaves;
use crate::prelude::*;

/// What software may do to a field of a [`Mixed`] register. `#[bundle(access = …)]` on the field
/// says which.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// It keeps what software writes.
    #[default]
    ReadWrite,
    /// It shows what the block gives it.
    ReadOnly,
    /// The block raises bits, and each stays until software writes a one to it. If both happen in
    /// one cycle the bit stays, so no event is lost.
    WriteOneToClear,
    /// A one that software writes holds for a cycle. It reads as zero.
    Pulse,
}

/// What a [`Bundle`]'s source says of one of its fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldNote {
    /// Its doc comment, or if it has none, that of the field that it is part of.
    pub doc: &'static str,
    /// What software may do to it.
    pub access: Access,
}

impl FieldNote {
    /// This note, for a field inside one that has `doc` and `access`.
    #[doc(hidden)]
    pub fn within(self, doc: &'static str, access: Option<Access>) -> Self {
        let doc = if self.doc.is_empty() { doc.trim() } else { self.doc };
        Self { doc, access: access.unwrap_or(self.access) }
    }
}

/// A register whose fields each have their own [`Access`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mixed<T> {
    /// The byte address of its first word.
    pub offset: u32,
    /// The value after reset of the fields that software can write and read back.
    pub reset: T,
}

impl<T: Bundle> Mixed<T> {
    /// The register at `offset`.
    pub const fn at(offset: u32, reset: T) -> Self {
        Self { offset, reset }
    }

    /// Its entry in a manual.
    pub fn describe(self, name: &str, doc: &str) -> Description {
        let description = Description::new::<T>(name, doc, self.offset, "mixed");
        let words = to_words(&self.reset).into_iter().zip(description.settings());
        Description { reset: words.map(|(word, mask)| word & mask).collect(), ..description }
    }
}

impl Description {
    /// For each word, the bits that may be written again without an event: all but those of fields
    /// that are not [`Access::ReadWrite`].
    pub fn settings(&self) -> Vec<u32> {
        let mut masks = vec![u32::MAX; manual::words(&self.fields) as usize];
        let fields = self.fields.iter().zip(&self.field_notes);
        let accesses = fields.flat_map(|((_, width), note)| vec![note.access; *width]);
        for (bit, _) in accesses.enumerate().filter(|(_, access)| *access != Access::ReadWrite) {
            masks[bit / 32] &= !(1 << (bit % 32));
        }
        masks
    }
}

impl RegMap {
    /// Adds a register of mixed fields, and gives its value. `from_block` has the values of its
    /// read-only fields, and the bits to raise in those that software clears; the rest is ignored.
    #[track_caller]
    #[named]
    pub fn mixed<T: Bundle>(&self, register: Mixed<T>, from_block: T::Sig) -> T::Sig {
        let given = T::unpack(from_block.pack());
        let (mut hits, mut data) = (Vec::new(), Vec::new());
        for (address, word) in words_of(register.offset, given.pack()) {
            hits.push((self.bus.write & self.bus.address.eq(address)).pack().repeat(word.width()));
            data.push(self.bus.data.bits(..word.width()));
        }
        let (hits, data) = (T::unpack(concat(hits)), T::unpack(concat(data)));
        let [resets, given, hits, data] =
            [register.reset.constant(), given, hits, data].map(|it| leaves(&it));

        let (mut values, mut shown) = (Vec::new(), Vec::new());
        for (at, note) in T::field_notes().into_iter().enumerate() {
            let (ones, zero) = (data[at] & hits[at], given[at].zeroed());
            let field = reg(if note.access == Access::ReadWrite { resets[at] } else { zero });
            field.set(match note.access {
                Access::ReadWrite => (field & !hits[at]) | ones,
                Access::ReadOnly => zero,
                Access::WriteOneToClear => (field & !ones) | given[at],
                Access::Pulse => ones,
            });
            let value = if note.access == Access::ReadOnly { given[at] } else { field };
            values.push(value);
            shown.push(if note.access == Access::Pulse { zero } else { value });
        }
        self.show(register.offset, concat(shown));
        T::unpack(concat(values))
    }
}
