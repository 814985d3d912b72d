//! DCQCN for one queue pair, after Zhu et al., "Congestion Control for Large-Scale RDMA
//! Deployments" (SIGCOMM 2015).
//!
//! The paper's parameters are for 40 Gb/s, so here its times are 2.5 times shorter and its rates 2.5
//! times higher. Timers are worked out when they matter, so that an idle queue pair has no events.

use crate::network::wire_bytes;
use crate::time::Picos;
use crate::wire::{Body, Frame, Host, Ipv4, Opcode, Packet, Psn};

/// Rates are in Gb/s, which is bits a nanosecond.
const LINE_RATE: f64 = 100.0;
/// That of a ConnectX NIC, at which full frames are further apart than the node's first time-outs.
const MIN_RATE: f64 = 0.001;
const ADDITIVE_STEP: f64 = 0.1;
const HYPER_STEP: f64 = 1.0;
/// How near its rate must come to the line rate for a queue pair to be no longer limited.
const RECOVERED: f64 = 0.01;
const GAIN: f64 = 1.0 / 256.0;
const FAST_RECOVERY_STEPS: u32 = 5;
const STEP_BYTES: u64 = 10_000_000;
/// Without a cut in this time, alpha decays and the rate takes a step.
const TIMER: Picos = Picos::from_nanos(22_000);
/// CNPs that come sooner after a cut are ignored. The paper leaves that to the CNPs' sender.
const CUT_INTERVAL: Picos = Picos::from_nanos(4_000);

const ECN_CAPABLE: u8 = 0b10;
const CNP_DSCP: u8 = 48;
const BECN: u8 = 0x40;

/// A frame that a switch may mark.
pub(super) fn markable(from: Host, to: Host, packet: Packet) -> Vec<u8> {
    frame(from, to, ECN_CAPABLE, packet)
}

/// A CNP for the peer's queue pair `qpn`.
pub(super) fn cnp(from: Host, to: Host, qpn: u32) -> Vec<u8> {
    let mut packet = Packet { payload: &[0; 16], ..Packet::new(Opcode::CNP, qpn, Psn::default()) };
    packet.bth.congestion = BECN;
    frame(from, to, CNP_DSCP << 2 | ECN_CAPABLE, packet)
}

fn frame(from: Host, to: Host, tos: u8, packet: Packet) -> Vec<u8> {
    let body = Body::Roce(Ipv4 { tos, ..Ipv4::new(from.ip, to.ip) }, packet);
    Frame { destination: to.mac, source: from.mac, body }.to_bytes()
}

/// A queue pair's notification point and reaction point.
#[derive(Default)]
pub(super) struct Dcqcn {
    /// No CNP is sent before this.
    quiet_until: Picos,
    /// `None` at the line rate.
    limiter: Option<Limiter>,
    next_send: Picos,
}

#[derive(Clone, Copy)]
struct Limiter {
    rate: f64,
    target: f64,
    alpha: f64,
    next_cut: Picos,
    next_timer: Picos,
    timer_steps: u32,
    byte_steps: u32,
    bytes: u64,
    /// The bits that have been sent ahead of the rate, as of `updated_at`.
    debt: f64,
    updated_at: Picos,
}

impl Dcqcn {
    /// Notes a packet with a congestion mark, and tells whether to answer it with a CNP, after
    /// which there is none for `interval`.
    pub fn answers_mark(&mut self, now: Picos, interval: Picos) -> bool {
        let is_due = now >= self.quiet_until;
        if is_due {
            self.quiet_until = now + interval;
        }
        is_due
    }

    pub fn receive_cnp(&mut self, now: Picos) {
        self.catch_up(now);
        let limiter = self.limiter.get_or_insert_with(|| Limiter::at_line_rate(now));
        if now >= limiter.next_cut {
            limiter.cut(now);
            self.next_send = limiter.repaid_at();
        }
    }

    /// The earliest time for its next frame.
    pub fn next_send(&self) -> Picos {
        self.next_send
    }

    /// Charges a frame of `length` bytes that starts to leave now.
    pub fn send(&mut self, now: Picos, length: usize) {
        self.catch_up(now);
        let Some(limiter) = &mut self.limiter else { return };
        limiter.charge(wire_bytes(length));
        self.next_send = limiter.repaid_at();
    }

    fn catch_up(&mut self, now: Picos) {
        while let Some(limiter) = &mut self.limiter {
            if now < limiter.next_timer {
                return limiter.repay(now);
            }
            limiter.meet_timer();
            if limiter.rate > LINE_RATE - RECOVERED {
                self.limiter = None;
            }
        }
    }
}

impl Limiter {
    fn at_line_rate(now: Picos) -> Self {
        Self {
            rate: LINE_RATE,
            target: LINE_RATE,
            alpha: 1.0,
            next_cut: now,
            next_timer: now + TIMER,
            timer_steps: 0,
            byte_steps: 0,
            bytes: 0,
            debt: 0.0,
            updated_at: now,
        }
    }

    fn cut(&mut self, now: Picos) {
        self.target = self.rate;
        self.rate = (self.rate * (1.0 - self.alpha / 2.0)).max(MIN_RATE);
        self.alpha += GAIN * (1.0 - self.alpha);
        (self.next_cut, self.next_timer) = (now + CUT_INTERVAL, now + TIMER);
        (self.timer_steps, self.byte_steps, self.bytes) = (0, 0, 0);
    }

    fn charge(&mut self, bytes: u64) {
        self.debt += 8.0 * bytes as f64;
        self.bytes += bytes;
        if self.bytes >= STEP_BYTES {
            self.bytes = 0;
            self.byte_steps += 1;
            self.increase();
        }
    }

    fn meet_timer(&mut self) {
        self.repay(self.next_timer);
        self.next_timer = self.next_timer + TIMER;
        self.alpha *= 1.0 - GAIN;
        self.timer_steps += 1;
        self.increase();
    }

    /// When the debt will be gone, unless there is a cut before.
    fn repaid_at(mut self) -> Picos {
        loop {
            let end = self.updated_at + Picos((1000.0 * self.debt / self.rate).ceil() as u64);
            if end <= self.next_timer {
                return end;
            }
            self.meet_timer();
        }
    }

    fn increase(&mut self) {
        let has_ended = |steps: u32| steps > FAST_RECOVERY_STEPS;
        let raise = match (has_ended(self.timer_steps), has_ended(self.byte_steps)) {
            (false, false) => 0.0,
            (true, true) => HYPER_STEP,
            _ => ADDITIVE_STEP,
        };
        self.target = (self.target + raise).min(LINE_RATE);
        self.rate = self.rate.midpoint(self.target);
    }

    fn repay(&mut self, now: Picos) {
        let nanos = (now - self.updated_at).0 as f64 / 1000.0;
        self.debt = (self.debt - self.rate * nanos).max(0.0);
        self.updated_at = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(count: u64) -> Picos {
        Picos::from_nanos(1000 * count)
    }

    fn rate_at(dcqcn: &mut Dcqcn, now: Picos) -> Option<f64> {
        dcqcn.catch_up(now);
        dcqcn.limiter.as_ref().map(|limiter| limiter.rate)
    }

    #[test]
    fn marks_get_one_cnp_an_interval() {
        let mut dcqcn = Dcqcn::default();
        let answers = [0, 19, 20, 39, 70].map(|time| dcqcn.answers_mark(micros(time), micros(20)));
        assert_eq!(answers, [true, false, true, false, true]);
    }

    #[test]
    fn cnps_cut_the_rate_which_then_recovers() {
        let mut dcqcn = Dcqcn::default();
        [0, 1, 4].into_iter().for_each(|time| dcqcn.receive_cnp(micros(time)));
        let mut after = |timers: u64| rate_at(&mut dcqcn, micros(4) + TIMER * timers);
        assert_eq!([after(0), after(1), after(2)], [Some(25.0), Some(37.5), Some(43.75)]);
        assert!(after(105).is_some_and(|rate| (rate - 59.9).abs() < 0.01));
        assert_eq!(after(1_000_000_000), None);
    }

    #[test]
    fn frames_are_spaced_by_the_rate() {
        let mut dcqcn = Dcqcn::default();
        dcqcn.send(Picos::ZERO, 976);
        assert_eq!(dcqcn.next_send(), Picos::ZERO);
        dcqcn.receive_cnp(Picos::ZERO);
        dcqcn.send(Picos::ZERO, 976);
        assert_eq!(dcqcn.next_send(), Picos::from_nanos(160));
    }
}
