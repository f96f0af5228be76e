//! Input that a node has not yet taken, and what becomes of it when a link returns. It does no IO.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use zynk_protocol::attach::{Entry, ToNode};
use zynk_protocol::ids::TerminalId;
use zynk_protocol::input::Input;

/// A link that returns within this time gets the keys that it missed.
const SHORT_BREAK: Duration = Duration::from_secs(10);
/// It takes up to ten seconds to notice that a link has gone.
const MAX_AGE: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 64 << 20;

/// The steady clock stands still while the machine sleeps, and the wall clock does not.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) steady: Instant,
    wall: SystemTime,
}

impl Moment {
    pub(crate) fn now() -> Self {
        Self { steady: Instant::now(), wall: SystemTime::now() }
    }

    fn slept_since(self, earlier: Self) -> Duration {
        self.wall.duration_since(earlier.wall).unwrap_or_default().saturating_sub(self.steady - earlier.steady)
    }
}

struct Waiting {
    message: ToNode,
    bytes: usize,
    at: Instant,
}

#[derive(Default)]
pub(crate) struct Outbox {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    /// The numbers of the last input, of the last one ever written, and of the last written to this connection.
    pub(crate) made: u64,
    pub(crate) sent: u64,
    written: u64,
    heard: Option<Moment>,
    lost: Option<Instant>,
    /// From an input to the word that it was taken.
    pub(crate) round_trip: Duration,
}

impl Outbox {
    /// Returns whether there was room.
    pub(crate) fn push(&mut self, terminal: TerminalId, entry: Entry, now: Instant) -> bool {
        let bytes = size_of::<Waiting>()
            + match &entry {
                Entry::Image(bytes) | Entry::Input(Input::Bytes(bytes)) => bytes.len(),
                Entry::Input(Input::Paste(text)) => text.len(),
                Entry::Input(_) => 0,
            };
        let has_room = self.bytes + bytes <= MAX_BYTES && bytes < zynk_protocol::frame::MAX_FRAME;
        if has_room {
            (self.made, self.bytes) = (self.made + 1, self.bytes + bytes);
            self.waiting.push_back(Waiting { message: ToNode::Input(self.made, terminal, entry), bytes, at: now });
        }
        has_room
    }

    /// The number of the last input that no longer waits.
    pub(crate) fn settled(&self) -> u64 {
        self.made - self.waiting.len() as u64
    }

    pub(crate) fn unwritten(&mut self) -> impl Iterator<Item = &ToNode> {
        let written = std::mem::replace(&mut self.written, self.made).saturating_sub(self.settled());
        self.sent = self.made;
        self.waiting.range(written as usize..).map(|waiting| &waiting.message)
    }

    pub(crate) fn heard(&mut self, now: Moment) {
        self.heard = Some(now);
    }

    pub(crate) fn taken(&mut self, number: u64, now: Instant) {
        while self.settled() < number
            && let Some(taken) = self.waiting.pop_front()
        {
            (self.bytes, self.round_trip) = (self.bytes - taken.bytes, now - taken.at);
        }
    }

    /// Since when the oldest input has waited.
    pub(crate) fn waiting_since(&self) -> Option<Instant> {
        self.waiting.front().map(|waiting| waiting.at)
    }

    pub(crate) fn lost(&mut self, now: Instant) {
        self.lost.get_or_insert(now);
    }

    /// A new connection is up. Returns whether input was dropped, since the user typed it at a screen long gone.
    pub(crate) fn resume(&mut self, now: Moment) -> bool {
        let is_stale = self.lost.take().is_some_and(|lost| now.steady - lost > SHORT_BREAK)
            || self.heard.is_some_and(|heard| now.slept_since(heard) > SHORT_BREAK)
            || self.waiting_since().is_some_and(|oldest| now.steady - oldest > MAX_AGE);
        let is_typed =
            |waiting: &Waiting| !matches!(waiting.message, ToNode::Input(_, _, Entry::Input(Input::Focus(_))));
        let drops = is_stale && self.waiting.iter().any(is_typed);
        if is_stale {
            (self.waiting, self.bytes) = Default::default();
        }
        (self.written, self.heard) = (0, Some(now));
        drops
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(outbox: &mut Outbox) -> Vec<u64> {
        outbox.unwritten().map(|message| if let ToNode::Input(number, ..) = message { *number } else { 0 }).collect()
    }

    /// Three keys are sent and one is taken. The link goes, a fourth is typed, and the link returns.
    fn after_break(awake: u64, asleep: u64) -> (bool, Vec<u64>) {
        let (mut outbox, start) = (Outbox::default(), Moment::now());
        let key =
            |outbox: &mut Outbox| outbox.push(TerminalId(1), Entry::Input(Input::Bytes(b"x".into())), start.steady);
        assert!((0..3).all(|_| key(&mut outbox)));
        assert_eq!((numbers(&mut outbox), numbers(&mut outbox)), (vec![1, 2, 3], vec![]));
        outbox.heard(start);
        outbox.taken(1, start.steady);
        outbox.lost(start.steady);
        key(&mut outbox);
        let [steady, wall] = [awake, awake + asleep].map(Duration::from_secs);
        let dropped = outbox.resume(Moment { steady: start.steady + steady, wall: start.wall + wall });
        key(&mut outbox);
        (dropped, numbers(&mut outbox))
    }

    #[test]
    fn after_a_short_break_what_was_not_taken_is_sent_again_in_order() {
        assert_eq!(after_break(3, 0), (false, vec![2, 3, 4, 5]));
    }

    #[test]
    fn after_a_long_break_or_a_night_of_sleep_it_is_dropped_and_new_keys_go_on() {
        assert_eq!([after_break(60, 0), after_break(1, 12 * 3600)], [(true, vec![5]), (true, vec![5])]);
    }
}
