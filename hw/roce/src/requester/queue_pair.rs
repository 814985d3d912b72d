//! The requester's state of one QP, and the steps by which it changes.
//!
//! ```text
//!  head                     cursor          tail        entries, linked in PSN order
//!   │ acknowledged │ on the wire │ to be sent │
//!                oldest        unsent        next       PSNs; going back moves only the cursor
//! ```

use dpu_abi::engine::{HURRIED_PROBES, LivenessSig, WindowSig};
use dpu_abi::registers::{Deadline, QpCommandSig, QpPolicy, QpState};
use hdl_gen::prelude::*;

use super::{Page, PostSig, Psn};

#[derive(Bundle, Clone, Copy)]
pub struct QueuePair {
    pub state: QpState,
    pub number: U<24>,
    pub peer_ip: u32,
    pub is_datagram: bool,
    pub policy: QpPolicy,
    /// The oldest PSN that is not complete, the first never sent, and the next to give out.
    pub oldest_psn: Psn,
    pub unsent_psn: Psn,
    pub next_psn: Psn,
    pub work: WorkList,
    pub reads: ReadList,
    pub recovery: Recovery,
    pub timer: Deadline,
    /// Whether it waits in the tracker's queue of QPs with something to send, and to retire.
    pub awaits_send: bool,
    pub awaits_retire: bool,
}

/// All its entries that are not retired.
#[derive(Bundle, Clone, Copy)]
pub struct WorkList {
    pub any: bool,
    pub head: Page,
    pub tail: Page,
    pub any_to_send: bool,
    pub cursor: Page,
}

/// Its incomplete READs. They have links of their own, so that a response is judged at once,
/// however many WRITEs before it are still to be retired.
#[derive(Bundle, Clone, Copy)]
pub struct ReadList {
    pub any: bool,
    pub current: PendingRead,
    /// The bytes of the current READ that have arrived.
    pub received: u16,
    pub tail: Page,
}

/// What a READ still lacks.
#[derive(Bundle, Clone, Copy)]
pub struct PendingRead {
    pub entry: Page,
    pub psn: Psn,
    pub bytes: u16,
}

#[derive(Bundle, Clone, Copy)]
pub struct Recovery {
    /// It has gone back and seen no progress since, so more news of the same gap means nothing.
    pub is_stuck: bool,
    /// Packets before `repeats_until` may be on the wire more than once.
    pub is_repeating: bool,
    pub repeats_until: Psn,
    /// WRITEs and SENDs before this are taken to have arrived, and the cursor passes over them.
    pub trusted_until: Psn,
    /// It has gone back for all its packets, and not only for its READs.
    pub repeats_all: bool,
    /// It went back at this time, too recently for the peer to have answered what it repeated.
    pub went_back_at: u8,
    pub is_recent: bool,
    /// READ data has been late and not lost, so responses that follow a gap wait in the siding.
    pub expects_reordering: bool,
    /// It sends nothing until its timer ends the wait that an RNR NAK asked for.
    pub is_waiting: bool,
    /// After its timer has run out it sends only its oldest packet, a *probe*, until the peer
    /// answers. So a dead peer costs the link next to nothing.
    pub is_probing: bool,
    pub has_probed: bool,
    pub retries: U<5>,
    pub rnr_retries: U<3>,
    /// Its timer runs without back-off, because others need its room.
    pub is_hurried: bool,
    /// The hurried probes that went unanswered. They use up no retries.
    pub missed_probes: U<5>,
}

impl RecoverySig {
    /// Whether it must send nothing for now.
    pub fn is_held(self) -> Bool {
        self.is_waiting | self.has_probed
    }

    /// The ticks that are added to the time-out. They double the default one with each retry, up to
    /// 67 ms, so that 31 retries last 1.5 s.
    pub fn back_off(self) -> UInt {
        const FIRST_TICKS: u128 = 64;
        const DOUBLINGS: u32 = 10;
        let ticks = |retries: u32| U::<16>::new(FIRST_TICKS * ((1 << retries.min(DOUBLINGS)) - 1));
        Rom::new((0..32).map(ticks)).at(self.retries)
    }

    /// Notes that the peer has answered.
    pub fn end_silence(self) {
        self.retries.set(0);
        self.is_hurried.set(false);
        self.missed_probes.set(0);
    }
}

impl QueuePairSig {
    pub fn liveness(self, window: WindowSig) -> LivenessSig {
        let (is_ready, recovery) = (self.state.eq(QpState::Ready), self.recovery);
        let is_silent = is_ready & recovery.retries.any();
        let is_overdue = is_silent & recovery.missed_probes.eq(HURRIED_PROBES);
        LivenessSig {
            is_ready,
            awaits_answer: self.timer.armed,
            timeouts: is_ready.select(recovery.retries, 0),
            may_hurry: is_silent & self.timer.armed & !recovery.is_hurried & !is_overdue,
            is_overdue,
            window,
        }
    }
}

/// What the tracker keeps of each entry.
#[derive(Bundle, Clone, Copy)]
pub struct Entry {
    pub psn: Psn,
    /// The PSN after its last.
    pub end_psn: Psn,
    pub is_read: bool,
    pub payload_bytes: U<13>,
}

/// A QP's state in one stage of the tracker, and what that stage makes of it.
#[derive(Clone, Copy, Interface)]
pub struct Update {
    pub old: QueuePairSig,
    pub new: QueuePairSig,
}

impl Update {
    #[track_caller]
    pub fn of(old: QueuePairSig) -> Self {
        Self { old, new: wire(old) }
    }

    /// Starts afresh with the settings of `command`.
    pub fn open(self, command: QpCommandSig) {
        self.new.set(QueuePairSig {
            state: QpState::Ready.constant(),
            number: command.path.number,
            peer_ip: command.path.peer_ip,
            is_datagram: command.path.is_datagram,
            policy: command.policy,
            oldest_psn: command.send_psn,
            unsent_psn: command.send_psn,
            next_psn: command.send_psn,
            recovery: RecoverySig { trusted_until: command.send_psn, ..Recovery::zeros() },
            timer: Deadline::zeros(),
            ..self.old
        });
    }

    /// Leaves the ready state, after which every entry is retired as failed.
    pub fn stop(self, state: impl Operand<Sig = Enum<QpState>>) {
        self.new.state.set(state);
        self.new.timer.armed.set(false);
    }

    /// Adds an entry, whose PSNs end before `end_psn`. The caller links it to the old tails.
    pub fn append(self, post: PostSig, end_psn: UInt) {
        let Self { old, new } = self;
        // Work that fails at once takes no PSNs, so that it never seems to be acknowledged.
        new.next_psn.set_when(old.state.eq(QpState::Ready), end_psn);
        new.work.set(WorkListSig {
            any: true.constant(),
            head: old.work.any.select(old.work.head, post.entry),
            tail: post.entry,
            any_to_send: true.constant(),
            cursor: old.work.any_to_send.select(old.work.cursor, post.entry),
        });
        when(post.is_read, || {
            new.reads.any.set(true);
            new.reads.tail.set(post.entry);
            when(!old.reads.any, || self.begin_read(self.pending_read(post)));
        });
    }

    /// All of the READ that `post` appends.
    pub fn pending_read(self, post: PostSig) -> PendingReadSig {
        PendingReadSig { entry: post.entry, psn: self.old.next_psn, bytes: post.length }
    }

    /// Drops the head entry, which `following` follows unless it is the tail.
    pub fn retire_head(self, following: UInt) {
        let (old, new) = (self.old.work, self.new.work);
        new.head.set(following);
        new.any.set(old.head.ne(old.tail));
        when(old.cursor.eq(old.head), || self.advance_cursor(following));
    }

    /// Moves the cursor on to `following`, unless it is at the tail.
    pub fn advance_cursor(self, following: UInt) {
        let (old, new) = (self.old.work, self.new.work);
        new.cursor.set(following);
        new.any_to_send.set(old.any_to_send & old.cursor.ne(old.tail));
    }

    /// Drops the current READ, which `following` follows unless it is the last.
    pub fn end_read(self, following: PendingReadSig) {
        self.new.reads.any.set(self.old.reads.current.entry.ne(self.old.reads.tail));
        self.begin_read(following);
    }

    fn begin_read(self, read: PendingReadSig) {
        self.new.reads.current.set(read);
        self.new.reads.received.set(0);
    }

    /// Sends every incomplete READ again. The timer rests until the first packet has left, so a QP
    /// that only waits for its turn at the port uses up no retries.
    pub fn go_back(self, now: UInt) {
        let Self { old, new } = self;
        new.work.cursor.set(old.work.head);
        new.work.any_to_send.set(old.work.any);
        new.recovery.is_stuck.set(true);
        new.recovery.is_repeating.set(true);
        new.recovery.repeats_until.set(old.unsent_psn);
        new.recovery.repeats_all.set(false);
        new.recovery.went_back_at.set(now.resize(8));
        new.recovery.is_recent.set(true);
        new.timer.armed.set(false);
    }

    /// Having gone back, also sends the WRITEs and SENDs from `psn` on again.
    pub fn distrust(self, psn: UInt) {
        self.new.recovery.trusted_until.set(psn);
        self.new.recovery.repeats_all.set(true);
    }

    pub fn arm_timer(self, deadline: UInt) {
        self.new.timer.time.set(deadline);
        self.new.timer.armed.set(true);
    }

    /// The timer has run out: on an RNR wait, or on the peer. An early probe uses up no retry.
    pub fn time_out(self, is_early: Bool, now: UInt) {
        let (old, new) = (self.old.recovery, self.new.recovery);
        self.go_back(now);
        self.distrust(self.old.oldest_psn);
        new.is_probing.set(true);
        new.has_probed.set(false);
        new.is_hurried.set(false);
        when(old.is_waiting | is_early, || new.is_waiting.set(false))
            .else_when(old.is_hurried, || new.missed_probes.set(old.missed_probes + 1))
            .else_when(old.retries.eq(self.old.policy.retry_limit), || {
                self.stop(QpState::RetriesExceeded);
            })
            .otherwise(|| {
                new.retries.set(old.retries + 1);
                // The peer may be back by the time that its room is needed again.
                new.missed_probes.set(old.missed_probes.decrement_if(old.missed_probes.any()));
            });
    }

    /// Others need the room that it holds. `deadline` is a time-out from now, without back-off.
    pub fn urge(self, liveness: LivenessSig, deadline: UInt) {
        when(liveness.is_overdue, || self.stop(QpState::Displaced));
        when(liveness.may_hurry, || {
            self.new.recovery.is_hurried.set(true);
            self.arm_timer(deadline);
        });
    }
}
