//! A node's registers, without the node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use dpu_abi::mailbox::{MAIL_DATA, MAIL_STATUS, MailBeat, MailStatus, NEXT_MAIL, SEND_MAIL};
use dpu_abi::registers::{self as map, ConnectionCommand, QpCommand, QpState, QpStatus};
use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::LoadKey;
use dpu_driver::{BusError, HostHalves, RegisterBus};
use dpu_reduce_host::abi::{self as reduce, Capacity, Change, GroupCommand, Seat};
use hdl_gen::regmap::{PENDING, Ro, from_words, to_words};
use hdl_gen::{Bundle, U};

/// AES is the second accelerator.
pub const LOAD_KEY: u32 = map::accelerator_window(1);
const REDUCER: u32 = map::accelerator_window(2);

/// Those of the accelerators that it can have.
pub fn host_halves() -> HostHalves {
    let mut halves = HostHalves::default();
    halves.add("aes", dpu_aes_host::driver::host_half()).unwrap();
    halves.add("kv", dpu_kv_host::driver::host_half()).unwrap();
    halves.add("reduce", dpu_reduce_host::driver::host_half()).unwrap();
    halves
}

#[derive(Clone, Copy)]
pub enum Given {
    ResetSlot(u16),
    Connection(ConnectionCommand),
    QueuePair(QpCommand),
    Whitelist(map::WhitelistCommand),
    LoadKey(LoadKey),
}

#[derive(Default)]
pub struct MockNode {
    pub words: BTreeMap<u32, u32>,
    /// What a word reads as, before it reads as `words` says.
    pub script: BTreeMap<u32, VecDeque<u32>>,
    pub given: Vec<Given>,
    pub busy_slots: BTreeSet<u16>,
    pub holds_pages: bool,
    pub holds_work: bool,
    /// The queue pairs that have failed, by number.
    pub failed: BTreeMap<u32, QpState>,
    /// A command that never ends.
    pub stuck: Option<u32>,
    /// The group and the rank of each connection that has a seat.
    pub seats: BTreeMap<u16, (u8, u8)>,
    /// The size of each group that is formed and not broken.
    pub whole_groups: BTreeMap<u8, usize>,
    /// Groups that still hold requests.
    pub busy_groups: BTreeSet<u8>,
    /// What is left of the frames in the mailbox, and those that have been sent through it.
    pub mail: VecDeque<Vec<u8>>,
    pub sent: Vec<Vec<u8>>,
    /// How many more moments the agent lives for. There is one before and one after each command, and
    /// each entry of its ledger.
    pub fuse: Option<usize>,
    outgoing: Vec<u8>,
}

impl MockNode {
    pub fn new(queue_pairs: u32, slots: u32) -> Self {
        let mut node = Self::default();
        node.show(map::ID, map::MAGIC);
        node.show(map::VERSION, map::MAP_VERSION);
        node.show(map::READY, true);
        node.show(map::SIZES, Sizes { queue_pairs, slots, ..Sizes::DEFAULT });
        node.name_accelerators(&["upper", "aes"]);
        node
    }

    pub fn with_reducer(mut self) -> Self {
        self.name_accelerators(&["upper", "aes", reduce::NAME]);
        let capacity = Capacity { groups: 16, slots: 64, pairs: 4096 };
        self.show(Ro::at(REDUCER + reduce::CAPACITY.offset), capacity);
        self
    }

    fn name_accelerators(&mut self, names: &[&str]) {
        self.show(map::ACCELERATORS, names.len() as u32);
        for (index, name) in (0..).zip(names) {
            let padded = std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(0));
            self.show(map::accelerator_name(index), padded);
        }
    }

    /// Obeys the reducer's command at `offset`, if there is one, and tells whether it declines.
    fn regroup(&mut self, offset: u32) -> Option<bool> {
        if offset == REDUCER + reduce::SEAT.offset {
            let Seat { connection, group, rank, is_member } = self.value(offset + 4);
            match is_member {
                true => self.seats.insert(connection, (group, rank.get() as u8)),
                false => self.seats.remove(&connection),
            };
            return Some(false);
        }
        let GroupCommand { group, last_rank, change } =
            (offset == REDUCER + reduce::GROUP.offset).then(|| self.value(offset + 4))?;
        match change {
            Change::Break => self.whole_groups.remove(&group),
            Change::Form if self.busy_groups.contains(&group) => return Some(true),
            Change::Form => self.whole_groups.insert(group, last_rank.get() as usize + 1),
        };
        Some(false)
    }

    fn show_mail(&mut self) {
        let rest = self.mail.front().cloned().unwrap_or_default();
        let (bytes, last) = (U::new(rest.len().min(64) as u128), rest.len() <= 64);
        self.show(MAIL_STATUS, MailStatus { bytes, last, is_waiting: !self.mail.is_empty() });
        self.show(MAIL_DATA, std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0xee)));
    }

    fn move_mail(&mut self, offset: u32) {
        if offset == NEXT_MAIL.offset {
            match self.mail[0].get(64..).filter(|rest| !rest.is_empty()) {
                Some(rest) => self.mail[0] = rest.to_vec(),
                None => drop(self.mail.pop_front()),
            }
        } else if offset == SEND_MAIL.offset {
            let MailBeat { data, bytes, last, index } = self.value(offset + 4);
            self.outgoing.resize(64 * index.get() as usize, 0);
            self.outgoing.extend(&data[..bytes.get() as usize]);
            self.sent.extend(last.then(|| self.outgoing.clone()));
        }
    }

    pub fn show<T: Bundle>(&mut self, register: Ro<T>, value: T) {
        self.words.extend((register.offset..).step_by(4).zip(to_words(&value)));
    }

    pub fn value<T: Bundle>(&self, offset: u32) -> T {
        let offsets = (offset..).step_by(4).take(T::WIDTH.div_ceil(32));
        from_words(&offsets.map(|offset| self.words[&offset]).collect::<Vec<_>>()).unwrap()
    }

    fn command(&self, offset: u32) -> Option<Given> {
        Some(match offset {
            _ if offset == map::RESET_SLOT.offset => Given::ResetSlot(self.value(offset + 4)),
            _ if offset == map::CONNECTION.offset => Given::Connection(self.value(offset + 4)),
            _ if offset == map::QUEUE_PAIR.offset => Given::QueuePair(self.value(offset + 4)),
            _ if offset == map::WHITELIST.offset => Given::Whitelist(self.value(offset + 4)),
            LOAD_KEY => Given::LoadKey(self.value(offset + 4)),
            _ => return None,
        })
    }

    fn answer(&self, command: Given) -> u32 {
        match command {
            Given::ResetSlot(slot) => self.busy_slots.contains(&slot).into(),
            Given::Connection(_) => self.holds_pages.into(),
            Given::QueuePair(command) => {
                let failure = self.failed.get(&(command.path.number.get() as u32));
                let (state, holds_work) = (*failure.unwrap_or(&QpState::Ready), self.holds_work);
                to_words(&QpStatus { oldest_psn: U::ZERO, state, holds_work })[0]
            }
            Given::Whitelist(_) | Given::LoadKey(_) => 0,
        }
    }
}

impl RegisterBus for MockNode {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        if offset == MAIL_STATUS.offset {
            self.show_mail();
        }
        let scripted = self.script.get_mut(&offset).and_then(VecDeque::pop_front);
        Ok(scripted.or(self.words.get(&offset).copied()).unwrap_or(0))
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        let regroups = [reduce::SEAT.offset, reduce::GROUP.offset].map(|it| REDUCER + it);
        let commands = [map::QUEUE_PAIR.offset, map::WHITELIST.offset, LOAD_KEY];
        let is_step = [&regroups[..], &commands, &[map::LEDGER.offset]].concat().contains(&offset);
        self.burn(is_step);
        self.store(offset, value)?;
        self.burn(is_step);
        Ok(())
    }
}

impl MockNode {
    /// Kills the agent if its time has come.
    fn burn(&mut self, is_step: bool) {
        if let Some(left) = self.fuse.take_if(|_| is_step) {
            self.fuse = left.checked_sub(1);
            self.fuse.unwrap_or_else(|| std::panic::resume_unwind(Box::new("killed")));
        }
    }

    fn store(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        if offset == map::tenant_mark(0).offset && self.read(offset)? != 0 {
            return Ok(());
        }
        let Some(command) = self.command(offset) else {
            self.move_mail(offset);
            let is_in_use = (offset == map::SET_STRIPES.offset).then_some(false);
            let word = self.regroup(offset).or(is_in_use).map_or(value, u32::from);
            self.words.insert(offset, word);
            return Ok(());
        };
        self.given.push(command);
        self.script.insert(offset, [PENDING; 2].into());
        let answer = if self.stuck == Some(offset) { PENDING } else { self.answer(command) };
        self.words.insert(offset, answer);
        Ok(())
    }
}
