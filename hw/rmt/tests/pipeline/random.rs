//! Random programs on random frames.

use std::collections::BTreeMap;

use dpu_abi::rmt::*;
use dpu_rmt_program::{Fate, Image, Pipeline, StageImage};
use hdl_gen::prelude::*;
use hdl_testbench::Result;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::frames::{Frame, any_frame};
use crate::programs::{blank, parsing, small};
use crate::rig::{Rig, SIZES};

struct Dice {
    random: ChaCha8Rng,
    sizes: RmtSizes,
}

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.random.random_bool(chance)
    }

    fn one_of<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.random).unwrap()
    }

    /// Any value of a type, with every bit random.
    fn any<T: Bundle>(&mut self) -> T {
        loop {
            let bytes: Vec<u8> = (0..T::BYTES).map(|_| self.random.random()).collect();
            if let Some(value) = T::from_bytes(&bytes) {
                return value;
            }
        }
    }

    /// A set of a few of the first headers, and often of none.
    fn few_headers(&mut self, chance: f64) -> u16 {
        let count = if self.chance(chance) { 1 + self.below(2) } else { 0 };
        (0..count).fold(0, |set, _| set | 1 << self.below(7))
    }

    fn image(&mut self) -> Image {
        let (ingress, egress) =
            (self.pipeline(self.sizes.ingress), self.pipeline(self.sizes.egress));
        Image { sizes: self.sizes, ingress: Some(ingress), egress: Some(egress) }
    }

    fn pipeline(&mut self, shape: Shape) -> Pipeline {
        let mut pipeline = if self.chance(0.25) { self.made_up_parser() } else { parsing() };
        for slot in &mut pipeline.slots[2..] {
            if self.chance(0.3) {
                slot.second = Extract { headers: self.few_headers(1.0), at: self.any() };
            }
        }
        pipeline.stages = (0..=self.below(shape.stages.into())).map(|_| self.stage()).collect();
        pipeline.templates = (0..TEMPLATES).map(|_| self.template()).collect();
        pipeline
    }

    fn made_up_parser(&mut self) -> Pipeline {
        let mut header = || Header {
            base_words: small(self.one_of(&[0, 1, 2, 4, 7, 10, 15, 33])),
            least_words: small(self.below(4)),
            length_mask: self.one_of(&[0, 0, 1, 3, 6, 0xff]),
            ..self.any()
        };
        let headers = (0..HEADERS).map(|_| header()).collect();
        let mut rule = || Rule { mask: 1 << self.below(32) | 1 << self.below(32), ..self.any() };
        let rules = (0..RULES).map(|_| rule()).collect();
        Pipeline { headers, rules, slots: std::array::from_fn(|_| self.any()), ..parsing() }
    }

    /// Keys have few bits, so that frames do match entries.
    fn stage(&mut self) -> StageImage {
        let mask = Key {
            containers: (0..3).fold(0, |mask, _| mask | 1 << self.below(128)),
            headers: self.few_headers(0.8) | u16::from(self.chance(0.3)) << MALFORMED,
            source: self.any(),
        };
        let containers = std::array::from_fn(|_| self.below(CONTAINERS + 2) as u8);
        let stage = Stage { containers, mask, continues: self.chance(0.3) };
        let mut entries = BTreeMap::new();
        for _ in 0..12 {
            let key = both(self.any(), mask);
            let entry = Entry { key, valid: self.chance(0.9), is_live: false, ..self.any() };
            entries.insert(self.sizes.exact_index(key, self.below(WAYS)), entry);
        }
        for _ in 0..4 {
            let rank = self.below(usize::from(self.sizes.ternary_entries));
            let entry = Entry { mask: both(self.any(), mask), is_live: false, ..self.any() };
            entries.insert(self.sizes.ternary_index(rank), entry);
        }
        let default = Entry { valid: self.chance(0.7), is_live: false, ..self.any() };
        entries.insert(self.sizes.default_index(), default);
        StageImage { stage, actions: (0..ACTIONS).map(|_| self.action()).collect(), entries }
    }

    fn action(&mut self) -> Action {
        use Destination::*;
        let mut operation = || {
            let any_mask = self.any();
            let mask = self.one_of(&[0, 0, 0, u32::MAX, 0xffff, 0xffff_0000, any_mask]);
            let pairs = self.one_of(&[3, 5, 12]);
            Operation { mask, pair: small(self.below(pairs)), ..self.any() }
        };
        let [even_a, even_b, odd_a, odd_b] = [(); 4].map(|()| operation());
        Action {
            even_a,
            even_b,
            odd_a,
            odd_b,
            transfer_a: self.any(),
            transfer_b: Transfer {
                from: small(self.one_of(&[HASH, FLOW_HASH, 3, 5])),
                ..self.any()
            },
            pop: self.few_headers(0.25),
            push_after: self.few_headers(0.5),
            template: self.any(),
            pushes: self.chance(0.25),
            verifies: self.chance(0.1),
            destination: if self.chance(0.2) {
                self.one_of(&[Drop, Engine, Host, Wire])
            } else {
                Normal
            },
        }
    }

    fn template(&mut self) -> Template {
        let any_words = self.below(36);
        Template { words: small(self.one_of(&[2, 4, 25, 32, any_words, any_words])), ..self.any() }
    }

    fn frames(&mut self, count: usize) -> Vec<(Source, Frame)> {
        (0..count).map(|_| (self.any(), any_frame(&mut self.random))).collect()
    }
}

fn both(a: Key, b: Key) -> Key {
    let bytes: Vec<_> = a.to_bytes().iter().zip(b.to_bytes()).map(|(a, b)| a & b).collect();
    Key::from_bytes(&bytes).unwrap_or_else(blank)
}

/// Loads one program after another into the same pipeline.
fn agrees_with_the_interpreter(sizes: RmtSizes, seeds: std::ops::Range<u64>) -> Result {
    let mut rig = Rig::new(sizes)?;
    let (mut changed, mut dropped, mut unmendable) = (0, 0, 0);
    for seed in seeds {
        println!("seed {seed}");
        let mut dice = Dice { random: ChaCha8Rng::seed_from_u64(seed), sizes };
        let (image, frames) = (dice.image(), dice.frames(300));
        rig.load(&image)?;
        // Ingress needs gaps for the beats that it pushes.
        rig.bench.set_idle(rig.ports.from_wire, 0.6);
        rig.bench.set_idle(rig.ports.outward, dice.one_of(&[0.0, 0.0, 0.5]));
        rig.bench.set_backpressure(rig.ports.to_wire, dice.one_of(&[0.0, 0.5]));
        for (fate, (_, frame)) in rig.check(&image, &frames)?.iter().zip(frames.iter().cycle()) {
            match fate {
                Fate::Forward(_, bytes) => changed += usize::from(bytes != frame),
                Fate::Drop => dropped += 1,
                Fate::Unmendable => unmendable += 1,
            }
        }
    }
    println!("{changed} frames were changed, {dropped} dropped and {unmendable} beyond mending");
    assert!(changed > 1000 && dropped > 50 && unmendable > 200);
    Ok(())
}

#[test]
fn random_programs_do_what_the_interpreter_does() -> Result {
    agrees_with_the_interpreter(SIZES, 0..12)
}

#[test]
#[ignore = "a soak of some minutes"]
fn many_more_random_programs_do() -> Result {
    agrees_with_the_interpreter(SIZES, 12..300)
}

#[test]
#[ignore = "it builds a model of its own"]
fn they_do_at_the_extreme_sizes() -> Result {
    let (ingress, egress) = (Shape { depth: 12, stages: 8 }, Shape { depth: 4, stages: 1 });
    let sizes = RmtSizes { ingress, egress, exact_entries: 128, ternary_entries: 1 };
    agrees_with_the_interpreter(sizes, 0..20)
}

#[test]
#[ignore = "it builds a model of its own"]
fn they_do_if_egress_is_the_longer_and_the_parser_has_no_detour() -> Result {
    let (ingress, egress) = (Shape { depth: 4, stages: 1 }, Shape { depth: 4, stages: 2 });
    let sizes = RmtSizes { ingress, egress, exact_entries: 128, ternary_entries: 64 };
    agrees_with_the_interpreter(sizes, 0..20)
}
