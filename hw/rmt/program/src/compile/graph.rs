//! The part of the parse graph that one direction needs, as the parser's headers and rules.

use dpu_abi::rmt::{self, HEADERS, Header, Kind, RULES, Rule};
use hdl_gen::U;

use super::pins::Pin;
use crate::language::Scope;
use crate::language::headers::*;

pub struct Graph {
    /// The program's number of each of the parser's headers.
    kept: Vec<usize>,
    /// For each of the program's headers: itself, and all that can follow it.
    reach: Vec<Set>,
    pub headers: Vec<Header>,
    pub rules: Vec<Rule>,
}

impl Graph {
    /// Finds the `used` headers. It also finds the program's own, and UDP, TCP and those of `pins`, which
    /// the deparser must know of to mend them.
    pub fn new(scope: &Scope, used: Set, pins: &[Pin]) -> Result<Self, String> {
        let types = &scope.headers;
        let reach = Vec::from_iter((0..types.0.len()).map(|header| types.reach(header)));
        let own = (0..types.0.len()).filter(|&header| !types.0[header].is_standard);
        let wanted = own.chain([UDP, TCP]).chain(pins.iter().map(|pin| pin.header));
        let wanted = wanted.fold(used, |set, header| set | 1 << header);
        let kept = Vec::from_iter(members(reach[ETHERNET]).filter(|&it| reach[it] & wanted != 0));
        let headers = kept.iter().map(|&number| header(scope, number, pins)).collect();
        let mut graph = Self { kept, reach, headers, rules: Vec::new() };
        let names = Vec::from_iter(graph.kept.iter().map(|&it| types.0[it].name.as_str()));
        let too_many = |count: usize, what: &str, most: usize| {
            let names = names.join("`, `");
            format!("the parser needs {count} {what} for `{names}`, and has {most}")
        };
        if names.len() > HEADERS {
            return Err(too_many(names.len(), "headers", HEADERS));
        }
        for from in graph.kept.clone() {
            types.0[from].edges.iter().for_each(|edge| graph.add_rule(from, edge));
        }
        match graph.rules.len() {
            ..=RULES => Ok(graph),
            count => Err(too_many(count, "rules", RULES)),
        }
    }

    /// A set of the program's headers, as the pipeline numbers them.
    pub fn set(&self, headers: Set) -> u16 {
        let malformed = u16::from(headers >> MALFORMED & 1 == 1) << rmt::MALFORMED;
        members(headers).filter_map(|it| self.number(it)).fold(malformed, |set, it| set | 1 << it)
    }

    /// The headers that are never in a frame with `header`.
    pub fn rivals(&self, header: usize) -> Set {
        let Some(reach) = self.reach.get(header) else { return 0 };
        let is_rival =
            |&&other: &&usize| reach >> other & 1 == 0 && self.reach[other] >> header & 1 == 0;
        self.kept.iter().filter(is_rival).fold(0, |set, other| set | 1 << other)
    }

    /// The headers that come only straight after UDP.
    pub fn udp_payloads(&self, types: &Headers) -> Set {
        let next = |set: Set, &from: &usize| {
            types.0[from].edges.iter().fold(set, |set, it| set | 1 << it.next)
        };
        next(0, &UDP) & !self.kept.iter().filter(|&&from| from != UDP).fold(0, next)
    }

    fn number(&self, header: usize) -> Option<usize> {
        self.kept.iter().position(|&it| it == header)
    }

    /// Headers share a rule, unless that would let it overtake another of the same header.
    fn add_rule(&mut self, from: usize, edge: &Edge) {
        let (Some(from), Some(next)) = (self.number(from), self.number(edge.next)) else { return };
        let key_end = 16 * self.headers[from].key_at.get() as usize + 32;
        let mut rule = Rule { value: 0, mask: 0, from: 1 << from, next: U::new(next as u128) };
        for Test { field, value, mask } in &edge.tests {
            let shift = key_end - field.offset - field.width;
            rule.value |= (*value as u32) << shift;
            rule.mask |= (*mask as u32) << shift;
        }
        let comes_first = |it: &Rule| {
            it.from & rule.from != 0 && (it.value ^ rule.value) & it.mask & rule.mask == 0
        };
        let mut later = self.rules.iter_mut().rev().take_while(|it| !comes_first(it));
        match later.find(|it| (it.value, it.mask, it.next) == (rule.value, rule.mask, rule.next)) {
            Some(same) => same.from |= rule.from,
            None => self.rules.push(rule),
        }
    }
}

fn header(scope: &Scope, number: usize, pins: &[Pin]) -> Header {
    let header = &scope.headers.0[number];
    let fixed = Length { base: header.bytes, byte: 0, mask: 0, shift: 0 };
    let length = header.length.unwrap_or(fixed);
    Header {
        base_words: U::new(length.base as u128 / 2),
        least_words: U::new(header.bytes as u128 / 2),
        length_mask: length.mask,
        length_shift: U::new(length.shift.into()),
        length_in_second_byte: length.byte == 1,
        key_at: U::new(header.key_word().unwrap_or(0) as u128),
        kind: match number {
            IPV4 => Kind::Ipv4,
            IPV6 => Kind::Ipv6,
            UDP => Kind::Udp,
            TCP => Kind::Tcp,
            _ => pins.iter().find(|pin| pin.header == number).map_or(Kind::Other, |pin| pin.kind),
        },
        may_run_on: scope.version > 1 && header.length.is_some() && number != IPV4,
    }
}
