//! Typed access to a node's registers.

use hdl_gen::Bundle;
use hdl_gen::regmap::{Command, PENDING, Ro, Rw, from_words, to_words};
use zeroize::Zeroizing;

use crate::{BusError, RegisterBus};

/// A read takes ten cycles or more, so this outlasts the sweep of the largest table many times.
const MAX_POLLS: u32 = 50_000;
/// The high word of a counter changes once in many seconds.
const MAX_COUNTER_READS: u32 = 4;

/// The registers of [`dpu_abi::registers`], on any bus. Every wait is bounded.
pub trait Registers: RegisterBus {
    /// Reads a register, word by word.
    fn get<T: Bundle>(&mut self, register: Ro<T>) -> Result<T, BusError> {
        let offsets = word_offsets(register.offset).take(T::WIDTH.div_ceil(32));
        let words = offsets.map(|offset| self.read(offset)).collect::<Result<Vec<_>, _>>()?;
        from_words(&words).ok_or(BusError::BadValue(register.offset))
    }

    /// Writes a register, lowest word first.
    fn set<T: Bundle>(&mut self, register: Rw<T>, value: T) -> Result<(), BusError> {
        write_words(self, register.offset, &to_words(&value))
    }

    /// Reads a counter, even while it carries from one word into the other.
    fn count(&mut self, counter: Ro<u64>) -> Result<u64, BusError> {
        for _ in 0..MAX_COUNTER_READS {
            let (high, low) = (self.read(counter.offset + 4)?, self.read(counter.offset)?);
            if self.read(counter.offset + 4)? == high {
                return Ok(u64::from(high) << 32 | u64::from(low));
            }
        }
        Err(BusError::BadValue(counter.offset))
    }

    /// Gives a command, and waits for its answer.
    fn command<A: Bundle, R: Bundle>(
        &mut self,
        command: Command<A, R>,
        arguments: A,
    ) -> Result<R, BusError> {
        let answer = give(self, command.offset, &Zeroizing::new(to_words(&arguments)))?;
        from_words(&[answer]).ok_or(BusError::BadValue(command.offset))
    }

    /// Gives a command whose arguments are secret, and wipes them from the node's staging words,
    /// whether or not it succeeded.
    fn secret_command<A: Bundle, R: Bundle>(
        &mut self,
        command: Command<A, R>,
        arguments: A,
    ) -> Result<R, BusError> {
        let answer = self.command(command, arguments);
        let wiped = write_words(self, command.offset + 4, &vec![0; A::WIDTH.div_ceil(32)]);
        answer.and_then(|answer| wiped.map(|()| answer))
    }

    /// Reads a word until it is `wanted`; `None` if it never is.
    fn wait_for(
        &mut self,
        offset: u32,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Option<u32>, BusError> {
        for _ in 0..MAX_POLLS {
            let word = self.read(offset)?;
            if wanted(word) {
                return Ok(Some(word));
            }
        }
        Ok(None)
    }
}

impl<B: RegisterBus + ?Sized> Registers for B {}

/// Gives the command at `offset`, and waits for the word that answers it.
pub fn give<B>(bus: &mut B, offset: u32, arguments: &[u32]) -> Result<u32, BusError>
where
    B: Registers + ?Sized,
{
    let is_over = |word| word & PENDING == 0;
    let stuck = BusError::CommandStuck(offset);
    // A command left pending would make the node ignore this one, and its answer pass for ours.
    bus.wait_for(offset, is_over)?.ok_or(stuck)?;
    write_words(bus, offset + 4, arguments)?;
    bus.write(offset, 1)?;
    bus.wait_for(offset, is_over)?.ok_or(stuck)
}

fn word_offsets(first: u32) -> impl Iterator<Item = u32> {
    (first..).step_by(4)
}

fn write_words<B>(bus: &mut B, first: u32, words: &[u32]) -> Result<(), BusError>
where
    B: RegisterBus + ?Sized,
{
    word_offsets(first).zip(words).try_for_each(|(offset, &word)| bus.write(offset, word))
}
