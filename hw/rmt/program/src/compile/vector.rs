//! Where in the header vector each field is.

use std::collections::BTreeSet;
use std::ops::Range;

use dpu_abi::rmt::{Extract, METADATA, NETWORK, SLOTS, Slot, TRANSPORT};
use hdl_gen::U;

use super::graph::Graph;
use super::pins::Pin;
use crate::image::blank;
use crate::language::Scope;
use crate::language::headers::*;

/// The slots that are free for any header, the smallest first.
const FREE_SLOTS: [usize; 3] = [4, 3, 2];
const UDP_WORDS: usize = 4;

/// A container, and a bit of it.
pub type Bit = (usize, usize);

pub struct Vector {
    windows: Vec<Window>,
    pub slots: [Slot; SLOTS.len()],
}

/// The words of a header from `first` on, and which words of the vector hold them.
struct Window {
    header: usize,
    first: usize,
    words: Range<usize>,
}

fn words_of(containers: Range<usize>) -> Range<usize> {
    2 * containers.start..2 * containers.end
}

impl Vector {
    /// Finds room for `fields`, around `pins`.
    pub fn new(
        scope: &Scope,
        graph: &Graph,
        fields: &BTreeSet<Field>,
        pins: &[Pin],
    ) -> Result<Self, String> {
        let types = &scope.headers;
        let [network, transport] = [NETWORK, TRANSPORT].map(|slot| words_of(SLOTS[slot].clone()));
        let whole =
            |header, words: &Range<usize>| Window { header, first: 0, words: words.clone() };
        let mut vector =
            Self { windows: vec![whole(META, &words_of(METADATA))], slots: SLOTS.map(|_| blank()) };
        vector.windows.extend([IPV4, IPV6].map(|header| whole(header, &network)));
        vector.windows.extend([UDP, TCP, PORTS].map(|header| whole(header, &transport)));
        let payload = transport.start + UDP_WORDS..transport.end;
        vector.windows.extend(members(graph.udp_payloads(types)).map(|it| whole(it, &payload)));
        vector.slots[NETWORK].first.headers = graph.set(1 << IPV4 | 1 << IPV6);
        vector.slots[TRANSPORT].first.headers = graph.set(1 << UDP | 1 << TCP);
        for &Pin { header, first, slot, purpose, .. } in pins {
            if ![false, true]
                .into_iter()
                .any(|shares| vector.give(graph, slot, shares, header, first))
            {
                let other = pins.iter().find(|it| it.slot == slot).map_or("", |it| it.purpose);
                return Err(format!(
                    "{purpose} needs the same room in the header vector as {other}"
                ));
            }
        }

        let is_homeless =
            |it: &&Field| it.places().any(|at| vector.word(it.header, at / 16).is_none());
        let homeless = Vec::from_iter(fields.iter().filter(is_homeless));
        let words = homeless.iter().flat_map(|it| it.places().map(|at| (it.header, at / 16)));
        let words = words.collect();
        // A field in two containers takes both of a key's. But a hash depends on where its fields lie,
        // so version 1 keeps the first layout that fits.
        let is_tidy = |it: &Self| homeless.iter().all(|&&field| !it.splits(field));
        if (scope.version > 1 && vector.cover(graph, &words, &is_tidy))
            || vector.cover(graph, &words, &|_| true)
        {
            return Ok(vector);
        }
        let names = Vec::from_iter(homeless.iter().map(|&&it| types.name_of(it))).join("`, `");
        let [c, b, a] = FREE_SLOTS.map(|slot| 4 * SLOTS[slot].len());
        Err(format!(
            "the header vector has no room for `{names}`. Beside IP, UDP and TCP it holds runs of \
             {a}, {b} and {c} bytes, each from the first 64 of one header"
        ))
    }

    /// The bits of `field`, the least significant first.
    pub fn bits(&self, field: Field) -> impl Iterator<Item = Bit> {
        field.places().map(move |at| {
            let word = self.word(field.header, at / 16).expect("every field has been given room");
            (word / 2, 31 - (16 * (word % 2) + at % 16))
        })
    }

    fn word(&self, header: usize, word: usize) -> Option<usize> {
        let mut windows = self.windows.iter().filter(|it| it.header == header);
        windows.find_map(|it| it.words.clone().nth(word.checked_sub(it.first)?))
    }

    /// Whether `field` lies in more containers than its width needs.
    fn splits(&self, field: Field) -> bool {
        BTreeSet::from_iter(self.bits(field).map(|it| it.0)).len() > field.width.div_ceil(32)
    }

    /// Tries every way to give slots to these words of these headers, until one `is_good`.
    fn cover(
        &mut self,
        graph: &Graph,
        words: &BTreeSet<(usize, usize)>,
        is_good: &dyn Fn(&Self) -> bool,
    ) -> bool {
        let Some(&(header, first)) = words.iter().find(|it| self.word(it.0, it.1).is_none()) else {
            return is_good(self);
        };
        for (shares, slot) in
            [false, true].into_iter().flat_map(|it| FREE_SLOTS.map(|slot| (it, slot)))
        {
            let before = self.slots[slot];
            if self.give(graph, slot, shares, header, first) {
                if self.cover(graph, words, is_good) {
                    return true;
                }
                self.windows.pop();
                self.slots[slot] = before;
            }
        }
        false
    }

    /// Gives `slot` to `header` from word `first` on, if it can. A slot is empty, or it `shares` with one
    /// header that is never in the same frame.
    fn give(
        &mut self,
        graph: &Graph,
        slot: usize,
        shares: bool,
        header: usize,
        first: usize,
    ) -> bool {
        let Some(at) = U::checked(first as u128) else { return false };
        let extract = Extract { headers: graph.set(1 << header), at };
        let (rivals, place) = (graph.set(graph.rivals(header)), &mut self.slots[slot]);
        match shares {
            false if place.first.headers == 0 => place.first = extract,
            true if place.first.headers & rivals != 0 && place.second.headers == 0 => {
                place.second = extract
            }
            _ => return false,
        }
        self.windows.push(Window { header, first, words: words_of(SLOTS[slot].clone()) });
        true
    }
}
