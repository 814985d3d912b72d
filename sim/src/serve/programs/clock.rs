//! How simulated time passes beside programs that live by the wall clock.
//!
//! While a node works, time passes cycle by cycle, however slow that is: so a slow simulator causes
//! no time-out. While all nodes only wait, it follows the wall clock: so a deadline is as long as on
//! a card. And a process can hold it for a moment, so that its own slowness is not measured.
//!
//! A node that is always busy would thus let nothing expire. So a process can also tie the time to the
//! wall clock, which it then catches up with in jumps. The node finishes what it has at the start of each.

use std::collections::BTreeSet;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::Line;
use crate::time::Picos;

/// The longest that a process can hold the time. After that, all of its pause counts.
pub const LONGEST_HOLD: Duration = Duration::from_millis(250);
/// A jump lets the node fall asleep, which takes cycles, so it is not made for less.
const LEAST_LAG: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Gait {
    /// No time may pass before then, unless the holder lets go.
    Held(Instant),
    /// This much is to be simulated at once.
    Busy(Picos),
    /// Nothing happens by itself for this long, or ever.
    Idle(Option<Picos>),
}

#[derive(Default)]
pub struct Clock {
    /// How long the present hold has lasted.
    held: Duration,
    /// Wall time that will pass in the simulation as soon as that is idle.
    owed: Duration,
    /// Those who have tied it to the wall clock, and both times when the first did.
    tie: Option<(BTreeSet<Line>, Instant, Picos)>,
}

impl Clock {
    /// Waits for an event as long as `gait` and `limit` allow, and tells how much time is to pass
    /// before it.
    pub fn wait<T>(
        &mut self,
        gait: Gait,
        limit: Option<Instant>,
        events: &Receiver<T>,
    ) -> (Option<T>, Picos) {
        let start = Instant::now();
        let end = match gait {
            Gait::Held(until) => Some(until),
            Gait::Busy(_) => Some(start),
            Gait::Idle(span) => span.map(|it| start + Duration::from(it).saturating_sub(self.owed)),
        };
        let event = match end.into_iter().chain(limit).min() {
            None => events.recv().ok(),
            Some(end) if end <= start => events.try_recv().ok(),
            Some(end) => events.recv_timeout(end - start).ok(),
        };
        (event, self.count(gait, start, Instant::now()))
    }

    /// Accounts for a wait from `start` until `now`.
    fn count(&mut self, gait: Gait, start: Instant, now: Instant) -> Picos {
        let held = std::mem::take(&mut self.held) + (now - start);
        match gait {
            Gait::Held(until) if now < until => self.held = held,
            Gait::Held(_) => self.owed += held,
            Gait::Busy(span) => return span,
            Gait::Idle(span) => {
                self.owed += now - start;
                let span = span.unwrap_or(Picos::NEVER).min(self.owed.into());
                self.owed -= Duration::from(span);
                return span;
            }
        }
        Picos::ZERO
    }

    pub fn tie_to_wall(&mut self, line: Line, now: Picos) {
        self.tie.get_or_insert_with(|| (BTreeSet::new(), Instant::now(), now)).0.insert(line);
    }

    pub fn untie(&mut self, line: Line) {
        self.tie.take_if(|(lines, ..)| lines.remove(&line) && lines.is_empty());
    }

    /// The jump that is due, if the time is tied and is `now`.
    pub fn lag(&mut self, now: Picos) -> Option<Picos> {
        let &(_, wall, simulated) = self.tie.as_ref()?;
        self.forgive();
        let lag = (Duration::from(simulated) + wall.elapsed()).saturating_sub(now.into());
        (lag >= LEAST_LAG).then(|| lag.into())
    }

    /// Whether a pause has yet to pass in the simulation.
    pub fn is_behind(&self) -> bool {
        self.owed >= LONGEST_HOLD / 2
    }

    /// Drops what is owed, which would otherwise be taken from a new request's deadline.
    pub fn forgive(&mut self) {
        self.owed = Duration::ZERO;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    #[test]
    fn only_idle_time_and_a_hold_that_ran_out_follow_the_wall_clock() {
        let (mut clock, start) = (Clock::default(), Instant::now());
        let mut pass = |gait, from: u32, to: u32| {
            let [from, to] = [from, to].map(|it| start + MILLISECOND * it);
            Duration::from(clock.count(gait, from, to)).as_millis()
        };
        let (idle, held) = (Gait::Idle(None), |until| Gait::Held(start + MILLISECOND * until));
        assert_eq!([pass(Gait::Busy(Picos::CYCLE), 0, 900), pass(idle, 900, 907)], [0, 7]);
        assert_eq!([pass(held(1250), 1000, 1200), pass(idle, 1200, 1203)], [0, 3]);
        assert_eq!([pass(held(2250), 2000, 2200), pass(held(2250), 2200, 2250)], [0, 0]);
        let until_event = Gait::Idle(Some((100 * MILLISECOND).into()));
        assert_eq!([pass(until_event, 2250, 2250), pass(idle, 2250, 2251)], [100, 151]);
    }
}
