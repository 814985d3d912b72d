//! The stages.

use dpu_abi::rmt::*;
use hdl_gen::U;

use super::parse::{Parsed, Vector};
use crate::image::blank;
use crate::{Pipeline, StageImage};

/// What the stages have decided.
pub struct Verdict {
    pub vector: Vector,
    pub destination: Destination,
    pub pop: u16,
    /// The template, and the headers after which it goes.
    pub push: Option<(usize, u16)>,
    pub verifies: bool,
}

impl Verdict {
    /// Also gives the stage and index of each hit.
    pub fn reach(
        pipeline: &Pipeline,
        sizes: RmtSizes,
        parsed: &Parsed,
        source: Source,
    ) -> (Self, Vec<(usize, usize)>) {
        let mut verdict = Self {
            vector: parsed.vector,
            destination: Destination::Normal,
            pop: 0,
            push: None,
            verifies: false,
        };
        let (mut hits, mut is_settled) = (Vec::new(), false);
        for (number, image) in pipeline.stages.iter().enumerate() {
            if image.stage.continues && is_settled {
                continue;
            }
            let container = |&it: &u8| verdict.vector.get(usize::from(it)).copied().unwrap_or(0);
            let chosen = image.stage.containers.iter().rev().map(container);
            let containers = chosen.fold(0, |all, one| all << 32 | u128::from(one));
            let key = Key { containers, headers: parsed.set, source: U::new(source as u128) };
            let key = masked(key, image.stage.mask);
            let hit = look_up(image, sizes, key);
            is_settled = hit.is_some_and(|index| index != sizes.default_index());
            if let Some(index) = hit {
                let entry = image.entries[&index];
                let action = image.actions.get(entry.action.get() as usize);
                verdict.apply(
                    action.copied().unwrap_or_else(blank),
                    entry.data,
                    [key.hash(), parsed.flow_hash()],
                );
                hits.push((number, index));
            }
        }
        (verdict, hits)
    }

    fn apply(&mut self, action: Action, data: u64, [hash, flow_hash]: [u32; 2]) {
        let before = self.vector;
        let transferred = |Transfer { from, rotation }| {
            let value = match from.get() as usize {
                HASH => hash,
                FLOW_HASH => flow_hash,
                container => before.get(container).copied().unwrap_or(0),
            };
            value.rotate_left(rotation.get() as u32)
        };
        let pairs = [(action.even_a, action.even_b), (action.odd_a, action.odd_b)];
        for (parity, (a, b)) in pairs.into_iter().enumerate() {
            let is_overruled = a.pair == b.pair && b.mask != 0;
            for operation in [a, b].into_iter().skip(is_overruled.into()) {
                let container = 2 * operation.pair.get() as usize + parity;
                let Some(changed) = self.vector.get_mut(container) else { continue };
                let Operation { mask, constant, adds, .. } = operation;
                let sum =
                    |it: u32| if adds { before[container].wrapping_add(it & mask) } else { it };
                let bits = match operation.value {
                    Value::Constant => sum(constant),
                    Value::DataLow => sum(data as u32),
                    Value::DataHigh => sum((data >> 32) as u32),
                    Value::TransferA => transferred(action.transfer_a),
                    Value::TransferB => transferred(action.transfer_b),
                };
                *changed = *changed & !mask | bits & mask;
            }
        }
        self.pop |= action.pop;
        self.verifies |= action.verifies;
        if action.pushes {
            self.push = Some((action.template.get() as usize, action.push_after));
        }
        if action.destination != Destination::Normal && self.destination != Destination::Drop {
            self.destination = action.destination;
        }
    }
}

fn masked(key: Key, mask: Key) -> Key {
    Key {
        containers: key.containers & mask.containers,
        headers: key.headers & mask.headers,
        source: U::new(key.source.get() & mask.source.get()),
    }
}

fn look_up(image: &StageImage, sizes: RmtSizes, key: Key) -> Option<usize> {
    let holds = |index: &usize, test: &dyn Fn(&Entry) -> bool| {
        image.entries.get(index).is_some_and(|entry| entry.valid && test(entry))
    };
    let mut exact = (0..WAYS).map(|way| sizes.exact_index(key, way));
    let mut ternary = sizes.ternary_index(0)..sizes.default_index();
    let agrees = |entry: &Entry| masked(key, entry.mask) == masked(entry.key, entry.mask);
    exact
        .find(|index| holds(index, &|entry| entry.key == key))
        .or_else(|| ternary.find(|index| holds(index, &agrees)))
        .or_else(|| Some(sizes.default_index()).filter(|index| holds(index, &|_| true)))
}
