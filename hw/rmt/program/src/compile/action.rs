//! From an entry's statements to the operations of one stage.

use dpu_abi::rmt::{Action, Destination, FLOW_HASH, Operation, Transfer, Value};
use hdl_gen::U;

use super::Frame;
use super::vector::Bit;
use crate::image::blank;
use crate::language::action::{Change, Effect, Operand};

/// Where one bit comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    Number(bool),
    Copy(Bit),
}

impl Origin {
    /// The transfer that brings it to this bit of a container, if it needs one.
    pub fn transfer(self, to: usize) -> Option<Transfer> {
        let Self::Copy((from, bit)) = self else { return None };
        Some(Transfer {
            from: U::new(from as u128),
            rotation: U::wrapping((32 + to - bit) as u128),
        })
    }
}

/// What an action does to each container that it changes.
#[derive(Default)]
pub struct Writes(Vec<Write>);

struct Write {
    container: usize,
    mask: u32,
    number: u32,
    transfer: Option<Transfer>,
    adds: bool,
}

impl Frame<'_> {
    /// The origins of `width` bits, the least significant first. `hash` is the container that has it.
    pub fn origins(&self, operand: Operand, width: usize, hash: usize) -> Vec<Origin> {
        let of = |number: u128, bit: usize| Origin::Number(number >> bit & 1 == 1);
        match operand {
            Operand::Number(it) | Operand::Argument(it) => {
                (0..width).map(|bit| of(it, bit)).collect()
            }
            Operand::Field(field) => self.vector.bits(field).map(Origin::Copy).collect(),
            Operand::Hash { bits, base, is_of_flow } => {
                let hash = if is_of_flow { FLOW_HASH } else { hash };
                let hashed = (0..bits).map(|bit| Origin::Copy((hash, bit)));
                hashed.chain((bits..width).map(|bit| of(base, bit))).collect()
            }
        }
    }
}

impl Writes {
    /// `false` if the container is being changed in another way.
    pub fn set(&mut self, (container, bit): Bit, origin: Origin) -> bool {
        let transfer = origin.transfer(bit);
        let at = self.0.iter().position(|it| it.container == container).unwrap_or_else(|| {
            self.0.push(Write { container, mask: 0, number: 0, transfer, adds: false });
            self.0.len() - 1
        });
        let write = &mut self.0[at];
        let is_alike = write.transfer == transfer && !write.adds && write.mask >> bit & 1 == 0;
        write.mask |= 1 << bit;
        write.number |= u32::from(matches!(origin, Origin::Number(true))) << bit;
        is_alike
    }

    pub fn change(&mut self, frame: &Frame<'_>, change: Change, hash: usize) -> Result<(), String> {
        let Change { field, operand, adds } = change;
        let (name, earlier) = (|| frame.types.name_of(field), self.0.len());
        let mut bits = frame.vector.bits(field).zip(frame.origins(operand, field.width, hash));
        let is_alike = bits.all(|(bit, origin)| self.set(bit, origin));
        match &mut self.0[earlier..] {
            [_, _, ..] if adds => {
                Err(format!("`{}` is in two containers, so nothing can be added", name()))
            }
            [own] if adds && is_alike && own.mask.count_ones() as usize == field.width => {
                own.adds = true;
                Ok(())
            }
            _ if is_alike && !adds => Ok(()),
            _ => Err(format!(
                "`{}` needs a second operation on a 4-byte container that this action changes \
                 already; do part of it in another table",
                name()
            )),
        }
    }

    /// The action, but for its template, and its entry's data. Numbers go into the data while there is
    /// room, so that entries which differ only in them share an action.
    pub fn finish(self, frame: &Frame<'_>, effect: &Effect) -> Result<(Action, u64), String> {
        let (mut operations, mut transfers, mut data) = ([vec![], vec![]], Vec::new(), Vec::new());
        for Write { container, mask, number, transfer, adds } in self.0 {
            let (value, constant) = match transfer {
                Some(transfer) if super::intern(&mut transfers, transfer) == 0 => {
                    (Value::TransferA, 0)
                }
                Some(_) => (Value::TransferB, 0),
                None if data.len() == 2 => (Value::Constant, number),
                None => {
                    data.push(number);
                    (if data.len() == 1 { Value::DataLow } else { Value::DataHigh }, 0)
                }
            };
            let pair = U::new(container as u128 / 2);
            operations[container % 2].push(Operation { mask, constant, pair, value, adds });
        }
        let advice = "do part of it in another table";
        let [even, odd] = operations;
        if even.len().max(odd.len()) > 2 {
            let (even, odd) = (even.len(), odd.len());
            return Err(format!(
                "the action changes {even} even and {odd} odd containers of 4 bytes, and a stage \
                 changes 2 of each; {advice}"
            ));
        }
        if let count @ 3.. = transfers.len() {
            return Err(format!("the action copies {count} containers, and a stage 2; {advice}"));
        }
        let ([even_a, even_b], [odd_a, odd_b]) = (pair(&even), pair(&odd));
        let ([transfer_a, transfer_b], [low, high]) = (pair(&transfers), pair(&data));
        let action = Action {
            even_a,
            even_b,
            odd_a,
            odd_b,
            transfer_a,
            transfer_b,
            pop: frame.graph.set(effect.pop.map_or(0, |(first, last)| 1 << first | 1 << last)),
            push_after: frame.graph.set(effect.after.map_or(0, |header| 1 << header)),
            template: U::ZERO,
            pushes: !effect.pushes.is_empty(),
            verifies: effect.verifies,
            destination: effect.destination.unwrap_or(Destination::Normal),
        };
        Ok((action, u64::from(high) << 32 | u64::from(low)))
    }
}

fn pair<T: hdl_gen::Bundle>(some: &[T]) -> [T; 2] {
    [0, 1].map(|at| some.get(at).copied().unwrap_or_else(blank))
}
