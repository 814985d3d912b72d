//! Registers, defined once for the hardware, its driver and its manual.
//!
//! A register is a [`Bundle`] spread over 32-bit words, lowest first. Each block builds a
//! [`RegMap`] on a shared [`CsrBus`], and the blocks' read data is ORed together.

mod fields;
pub mod manual;

use std::marker::PhantomData;

pub use self::fields::{Access, FieldNote, Mixed};

use crate::error::{ErrorKind, fail};
use crate::lang::naming::hint;
use crate::prelude::*;

/// The bus to every register. One access is under way at a time.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsrBus {
    /// Holds for one cycle to write `data`.
    pub write: bool,
    /// Holds for one cycle to read. The data stays from two cycles later until the next read.
    pub read: bool,
    /// The byte address.
    pub address: U<20>,
    /// The word to write.
    pub data: u32,
}

/// A register that software writes and can read back.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Rw<T> {
    /// The byte address of its first word.
    pub offset: u32,
    /// Its value after reset.
    pub reset: T,
}

/// A register that software can only read. Its words are read one by one, not as a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Ro<T> {
    /// The byte address of its first word.
    pub offset: u32,
    value: PhantomData<T>,
}

/// An operation that takes arguments `A` and answers with `R`, of at most 31 bits.
///
/// Software writes the arguments to the words from `offset + 4`, which read as zero, and then any
/// value to `offset`. That word reads as [`PENDING`] until it holds the answer. Writes are ignored
/// while the command is pending.
#[derive(Clone, Copy, Debug)]
pub struct Command<A, R> {
    /// The byte address of its control word.
    pub offset: u32,
    types: PhantomData<(A, R)>,
}

/// The bit of a [`Command`]'s control word that says it is still at work.
pub const PENDING: u32 = 1 << 31;

/// A register, as a manual or a header file describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The name of its constant.
    pub name: String,
    /// Its doc comment.
    pub doc: String,
    /// The byte address of its first word.
    pub offset: u32,
    /// `rw`, `ro`, `mixed` or `command`.
    pub access: &'static str,
    /// The names and widths of its fields, or of a command's answer, lowest first.
    pub fields: Vec<(String, usize)>,
    /// The same for a command's arguments.
    pub arguments: Vec<(String, usize)>,
    /// The words of a writable register after reset.
    pub reset: Vec<u32>,
    /// One for each of `fields`.
    pub field_notes: Vec<FieldNote>,
    /// One for each of `arguments`.
    pub argument_notes: Vec<FieldNote>,
}

impl Description {
    fn new<T: Bundle>(name: &str, doc: &str, offset: u32, access: &'static str) -> Self {
        let (name, doc) = (name.to_owned(), doc.trim().to_owned());
        Self {
            name,
            doc,
            offset,
            access,
            fields: T::fields(),
            arguments: vec![],
            reset: vec![],
            field_notes: T::field_notes(),
            argument_notes: vec![],
        }
    }

    /// The offset after its last word.
    pub fn end(&self) -> u64 {
        let words = manual::words(&self.fields).max(1) + manual::words(&self.arguments);
        u64::from(self.offset) + 4 * words
    }
}

impl<T: Bundle> Rw<T> {
    /// The register at `offset`.
    pub const fn at(offset: u32, reset: T) -> Self {
        Self { offset, reset }
    }

    /// Its entry in a manual.
    pub fn describe(self, name: &str, doc: &str) -> Description {
        let reset = to_words(&self.reset);
        Description { reset, ..Description::new::<T>(name, doc, self.offset, "rw") }
    }
}

impl<T: Bundle> Ro<T> {
    /// The register at `offset`.
    pub const fn at(offset: u32) -> Self {
        Self { offset, value: PhantomData }
    }

    /// Its entry in a manual.
    pub fn describe(self, name: &str, doc: &str) -> Description {
        Description::new::<T>(name, doc, self.offset, "ro")
    }
}

impl<A: Bundle, R: Bundle> Command<A, R> {
    /// The command whose control word is at `offset`.
    pub const fn at(offset: u32) -> Self {
        assert!(R::WIDTH < 32, "a command's answer has at most 31 bits");
        Self { offset, types: PhantomData }
    }

    /// Its entry in a manual.
    pub fn describe(self, name: &str, doc: &str) -> Description {
        let description = Description::new::<R>(name, doc, self.offset, "command");
        Description { arguments: A::fields(), argument_notes: A::field_notes(), ..description }
    }
}

/// The words that software writes for `value`.
pub fn to_words<T: Bundle>(value: &T) -> Vec<u32> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    value.to_bytes().chunks(4).map(word).collect()
}

/// The value that software read as `words`.
pub fn from_words<T: Bundle>(words: &[u32]) -> Option<T> {
    T::from_bytes(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

/// Defines register constants, and a function `descriptions()` that lists them with their docs.
#[macro_export]
macro_rules! registers {
    ($($(#[doc = $doc:literal])+ pub const $name:ident: $ty:ty = $value:expr;)*) => {
        $($(#[doc = $doc])+ pub const $name: $ty = $value;)*

        /// Every register here, for the manual.
        pub fn descriptions() -> Vec<$crate::regmap::Description> {
            vec![$($name.describe(stringify!($name), concat!($($doc),+))),*]
        }
    };
}

/// The registers of one block. A write takes effect, and read data appears, after two cycles.
pub struct RegMap {
    bus: CsrBusSig,
    /// Each word's address, and what it reads as.
    words: std::cell::RefCell<Vec<(u32, UInt)>>,
}

impl RegMap {
    /// An empty map on `bus`.
    #[track_caller]
    #[named]
    pub fn new(bus: CsrBusSig) -> Self {
        let (address, data) = (bus.address, bus.data).sample(bus.write | bus.read);
        let bus = CsrBusSig { write: bus.write.delayed(), read: bus.read.delayed(), address, data };
        Self { bus, words: Default::default() }
    }

    /// Adds a register that software sets, and gives its value.
    #[track_caller]
    pub fn rw<T: Bundle>(&self, register: Rw<T>) -> T::Sig {
        if T::field_notes().iter().any(|note| note.access != Access::ReadWrite) {
            fail(ErrorKind::Misuse, "a register whose fields have kinds of access is a `Mixed`");
        }
        let reset = register.reset.constant().pack();
        let value = self.store(register.offset, reset, self.bus.write);
        self.show(register.offset, value);
        T::unpack(value)
    }

    /// Adds a register that shows `value`.
    #[track_caller]
    pub fn ro<T: Bundle>(&self, register: Ro<T>, value: impl Operand<Sig = T::Sig>) {
        let value = T::unpack(value.into_signal(Some(T::zeros())).pack());
        self.show(register.offset, value.pack());
    }

    /// Adds a register that counts the cycles in which `event` holds.
    #[track_caller]
    pub fn count(&self, register: Ro<u64>, event: Bool) {
        let (happened, count) = (event.delayed(), reg(0_u64));
        hint(&count, &format!("count_{:x}", register.offset));
        count.set_when(happened, count + 1);
        self.ro(register, count);
    }

    /// Adds a register that grows by `amount`, of at most 64 bits, in every cycle.
    #[track_caller]
    pub fn count_by(&self, register: Ro<u64>, amount: UInt) {
        let (latest, count) = (reg(amount.zeroed()), reg(0_u64));
        hint(&count, &format!("count_{:x}", register.offset));
        latest.set(amount);
        count.set(count + latest.widen(64));
        self.ro(register, count);
    }

    /// Adds a command. Gives its requests, and a flow that the block must
    /// [`set`](Signal::set) to its answers, one for each request.
    #[track_caller]
    #[named]
    pub fn command<A: Bundle, R: Bundle>(
        &self,
        command: Command<A, R>,
    ) -> (Stream<A::Sig>, Flow<R::Sig>) {
        let (pending, offered) = (reg(false), reg(false));
        let may_write = self.bus.write & !pending;
        let arguments = self.store(command.offset + 4, A::zeros().pack(), may_write);
        self.show(command.offset + 4, arguments.zeroed());
        let request = Stream::new(offered, A::unpack(arguments));
        let answer = Flow::feedback::<R>();
        let result = reg(R::zeros());
        offered.set_when(request.ready, false);
        when(answer.valid, || (pending, result).set((false.constant(), answer.payload)));
        when(may_write & self.bus.address.eq(command.offset), || {
            pending.set(true);
            offered.set(true);
        });
        self.show(command.offset, pending.select(PENDING, result.pack().widen(32)));
        (request, answer)
    }

    /// The block's read data: zero for an address that is not in the map.
    #[track_caller]
    #[named]
    pub fn finish(self) -> UInt {
        let mut selected = uint(32, 0);
        for (address, word) in self.words.into_inner() {
            selected = selected | self.bus.address.eq(address).select(word, 0);
        }
        let read_data = selected.sample(self.bus.read);
        read_data
    }

    #[track_caller]
    fn store(&self, offset: u32, reset: UInt, may_write: Bool) -> UInt {
        let mut stored = Vec::new();
        for (address, reset) in words_of(offset, reset) {
            let word = reg(reset);
            hint(&word, &format!("word_{address:x}"));
            let data = self.bus.data.bits(..word.width());
            word.set_when(may_write & self.bus.address.eq(address), data);
            stored.push(word);
        }
        concat(stored)
    }

    #[track_caller]
    fn show(&self, offset: u32, value: UInt) {
        for (address, word) in words_of(offset, value) {
            let is_taken = self.words.borrow().iter().any(|other| other.0 == address);
            if is_taken || !address.is_multiple_of(4) {
                let message = format!("the register word at {address:#x} is taken or not aligned");
                fail(ErrorKind::Misuse, message);
            }
            self.words.borrow_mut().push((address, word.widen(32)));
        }
    }
}

fn words_of(offset: u32, value: UInt) -> Vec<(u32, UInt)> {
    let word = |low: usize| value.bits(low..value.width().min(low + 32));
    (offset..).step_by(4).zip((0..value.width()).step_by(32).map(word)).collect()
}
