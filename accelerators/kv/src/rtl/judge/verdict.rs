//! The rules of the cache's operations, as logic without state.

use dpu_abi::raap::Status;
use dpu_kv_host::abi::{Capacity, Record, RecordSig, Unmet};
use hdl_gen::packet::{COUNT_BITS, LastBeat};
use hdl_gen::prelude::*;

use super::facts::{Case, endless_if};
use crate::rtl::item::Value;
use crate::rtl::messages::{Action, EffectSig, HoldingSig};
use crate::rtl::replies::Outcome;
use crate::rtl::walker::Walk;

#[derive(Clone, Copy, Signal)]
pub struct Verdict {
    /// The memory has failed it.
    pub has_failed: Bool,
    /// The key has a value.
    is_held: Bool,
    /// It needs that, and has not found it.
    is_miss: Bool,
    is_unmet: Bool,
    unmet: Enum<Unmet>,
    succeeds: Bool,
    /// It writes the head.
    pub rewrites: Bool,
    /// The old value follows in its result.
    pub gives_value: Bool,
}

impl Verdict {
    /// `room` is what a batch's result has left.
    #[named]
    pub fn new(case: Case, is_number: Bool, room: UInt, is_broken: Bool) -> Self {
        let (action, finding, errand) = (case.ruling.action, case.found.finding, case.order.errand);
        let is_refused = action.eq(Action::Refuse);
        let has_failed = (finding.failed | case.found.failed | is_broken) & !is_refused;
        let is_sound = !has_failed & !is_refused;
        let is_held = finding.is_occupied & case.is_same_key & !case.is_flushed & !case.is_expired;
        let needs_item = !case.ruling.has_spare & action.ne(Action::Flush);

        let exists = action.eq(Action::Add);
        let is_changed = errand.options.if_version & !case.has_version;
        let is_unmet = is_held & (exists | is_changed | (case.counts & !is_number));
        let unmet =
            exists.select(Unmet::Exists, is_changed.select(Unmet::Changed, Unmet::NotANumber));
        let succeeds = is_sound & (is_held | !needs_item) & !is_unmet;
        let has_room = !case.order.batching.is_batched | case.lanes.le(room);
        Self {
            has_failed,
            is_held,
            is_miss: is_sound & needs_item & !is_held,
            is_unmet: is_sound & is_unmet,
            unmet,
            succeeds,
            rewrites: succeeds & finding.may_write,
            gives_value: succeeds & action.eq(Action::Get) & has_room,
        }
    }

    /// Whether the old item's value leaves the cache.
    fn drops_old(self, case: Case) -> Bool {
        let finding = case.found.finding;
        let is_replaced = self.rewrites & finding.is_occupied & (case.stores | case.empties);
        (is_replaced | finding.is_removed) & !self.has_failed
    }

    /// Whether the order brought pages, and the cache does not keep them.
    fn drops_new(self, case: Case) -> Bool {
        case.order.item.value().is_paged & !self.rewrites
    }

    #[named]
    pub fn walk(self, capacity: &Capacity, case: Case) -> Walk {
        let [old, new] = [case.found.head.item, case.order.item].map(|item| {
            let value = item.value();
            Walk { list: value.list(capacity), length: value.length, frees: !self.gives_value }
        });
        self.drops_new(case).select(new, old)
    }

    #[named]
    pub fn outcome(self, case: Case, counted: Value) -> Outcome {
        let (errand, batching, head) =
            (case.order.errand, case.order.batching, case.rewritten(counted));
        let old = case.found.head.item.value();
        let status = wire(case.ruling.status);
        status.set_when(self.succeeds, Status::Ok);
        status.set_when(self.is_miss, batching.is_batched.select(Status::Ok, Status::NotFound));
        status.set_when(self.is_unmet, Status::CoreError);
        status.set_when(self.has_failed, Status::AcceleratorFault);

        let gives_count = self.succeeds & case.counts;
        let given = endless_if(!errand.options.has_lifetime, errand.terms.lifetime);
        let record = RecordSig {
            version: head.version,
            lifetime: case.renews.select(given, case.time_left),
            flags: head.flags,
            length: head.item.value().length.widen(16),
            is_found: true.constant(),
            has_value: self.gives_value | gives_count,
            ..Record::zeros()
        };
        let has_record =
            errand.options.wants_record & (self.succeeds | (self.is_miss & batching.is_batched));

        let record_bytes = has_record.select(uint(COUNT_BITS, Record::BYTES as u128), 0);
        let with_count =
            errand.options.wants_record.select(counted.length + Record::BYTES, counted.length);
        let short = gives_count.select(with_count.resize(COUNT_BITS), record_bytes);
        let only_part = LastBeat { index: case.last_part.index.zeroed(), bytes: short };
        let (last_part, length) = self.gives_value.select(
            (case.last_part, case.result_bytes),
            (only_part, short.widen(old.length.width())),
        );
        let with_digits = concat([counted.bytes, old.bytes.bits(counted.bytes.width()..)]);
        Outcome {
            has_caller: case.has_caller,
            caller: errand.caller,
            goes_on: batching.goes_on,
            status,
            unmet: self.is_unmet.select(self.unmet.pack(), 0),
            has_record: errand.options.wants_record,
            record: self.succeeds.select(record, Record::zeros()),
            bytes: case.counts.select(with_digits, old.bytes),
            length,
            last_part,
            sends_pages: self.gives_value & old.is_paged,
            frees_pages: self.drops_new(case) | (self.drops_old(case) & old.is_paged),
        }
    }

    #[named]
    pub fn effect(self, case: Case) -> EffectSig {
        let (ruling, finding) = (case.ruling, case.found.finding);
        let [is_get, is_evict] = [Action::Get, Action::Evict].map(|it| ruling.action.eq(it));
        let (drops_old, drops_new) = (self.drops_old(case), self.drops_new(case));
        let is_stored = self.rewrites & case.stores;
        let is_taken_out =
            finding.is_occupied & !self.has_failed & (finding.is_removed | self.succeeds);
        let before = HoldingSig {
            pages: is_taken_out.select(case.old_pages, 0),
            is_counted: !case.is_flushed,
        };
        let stays = (is_taken_out & !finding.is_removed) | is_stored;
        let pages = case.stores.select(case.new_pages, case.empties.select(1, case.old_pages));
        let after = HoldingSig { pages: stays.select(pages, 0), is_counted: !case.empties };

        // The head of an item that is replaced stays, and so does the spare page of one that is not.
        let frees_head = finding.is_removed | (ruling.has_spare & !finding.is_inserted);
        let tail = drops_new.select(case.new_pages, drops_old.select(case.old_pages, 1)) - 1;
        let was_alive = !case.is_flushed & !case.is_expired;
        let is_displaced =
            drops_old & was_alive & is_evict.select(!ruling.is_wipe, !case.is_same_key);
        let finds_no_place = self.succeeds & case.stores & !finding.may_write;
        EffectSig {
            namespace: ruling.namespace,
            place: finding.place,
            before,
            after,
            freed_pages: tail.increment_if(frees_head),
            is_used: stays & !case.empties,
            // A value that a batch has no room for is asked for again, and counts then.
            is_hit: self.gives_value,
            is_miss: is_get & self.is_miss,
            is_store: self.succeeds & case.stores,
            is_eviction: is_displaced | finds_no_place,
            flushes: ruling.action.is_any(&[Action::Flush, Action::Open]),
            opens: ruling.action.eq(Action::Open),
            ends_eviction: is_evict,
        }
    }
}
