//! Notices two agents that keep answering each other with no person involved. It does no IO.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use zynk_protocol::ids::NodeId;
use zynk_protocol::message::{Envelope, Participant};

pub(super) const LIMIT: usize = 20;
const WINDOW: Duration = Duration::from_secs(120);

/// From one participant to another.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Way([(NodeId, Participant); 2]);

impl Way {
    pub(super) fn of(envelope: &Envelope) -> Self {
        Self([&envelope.from, &envelope.to].map(|party| (party.node, party.who.clone())))
    }

    pub(super) fn back(&self) -> Self {
        Self([self.0[1].clone(), self.0[0].clone()])
    }
}

#[derive(Default)]
pub(super) struct LoopGuard {
    /// When the latest messages passed each way.
    traffic: HashMap<Way, VecDeque<Instant>>,
    paused: HashSet<Way>,
}

impl LoopGuard {
    pub(super) fn record(&mut self, way: Way, now: Instant) {
        if way.0.iter().any(|(_, who)| *who == Participant::User) {
            return;
        }
        if !self.traffic.contains_key(&way) {
            self.traffic.retain(|_, times| times.back().is_some_and(|last| now - *last < WINDOW));
        }
        let times = self.traffic.entry(way).or_default();
        times.push_back(now);
        times.drain(..times.len().saturating_sub(LIMIT));
    }

    /// Whether the next message this way makes a loop. `person` is when one last prompted either agent.
    pub(super) fn is_loop(&self, way: &Way, person: Option<Instant>, now: Instant) -> bool {
        let is_full = |way: &Way| {
            let oldest = self.traffic.get(way).filter(|times| times.len() == LIMIT).and_then(VecDeque::front);
            oldest.is_some_and(|&oldest| now - oldest < WINDOW && person.is_none_or(|person| person < oldest))
        };
        self.paused.contains(way) || is_full(way) && is_full(&way.back())
    }

    /// Returns whether this begins the pause.
    pub(super) fn pause(&mut self, way: Way) -> bool {
        self.paused.insert(way)
    }

    pub(super) fn release(&mut self, way: &Way) {
        for way in [way, &way.back()] {
            self.paused.remove(way);
            self.traffic.remove(way);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn way(from: &str, to: &str) -> Way {
        Way([(NodeId([1; 32]), from.into()), (NodeId([2; 32]), to.into())])
    }

    /// The guard after twenty rounds, and the time then.
    fn exchange(way: &Way, answered: bool, seconds_each: u64) -> (LoopGuard, Instant) {
        let (mut guard, mut now) = (LoopGuard::default(), Instant::now());
        for _ in 0..LIMIT {
            assert!(!guard.is_loop(way, None, now));
            now += Duration::from_secs(seconds_each);
            guard.record(way.clone(), now);
            answered.then(|| guard.record(way.back(), now));
        }
        (guard, now)
    }

    #[test]
    fn twenty_quick_rounds_are_a_loop_until_released() {
        let way = way("a", "b");
        let (mut guard, now) = exchange(&way, true, 1);
        assert!(guard.is_loop(&way, None, now) && guard.pause(way.clone()));
        assert!(guard.is_loop(&way, None, now + WINDOW * 9));
        guard.release(&way.back());
        assert!(!guard.is_loop(&way, None, now));
    }

    #[test]
    fn slow_one_sided_or_attended_talk_is_no_loop() {
        for (way, answered, seconds) in
            [(way("a", "b"), true, 7), (way("a", "b"), false, 1), (way("user", "b"), true, 1)]
        {
            let (guard, now) = exchange(&way, answered, seconds);
            assert!(!guard.is_loop(&way, None, now));
        }
        let (guard, now) = exchange(&way("a", "b"), true, 1);
        assert!(!guard.is_loop(&way("a", "b"), Some(now - Duration::from_secs(5)), now));
    }
}
