//! One side of keeping two nodes' logs in step. It does no IO.

use std::collections::BTreeMap;

use zynk_protocol::frame;
use zynk_protocol::ids::{NodeId, sha256};
use zynk_protocol::link::{Digest, Sync};
use zynk_protocol::log::{Entry, Heads, Origin};

/// Each log's length, in the order in which a node met them. So a node's earlier run goes before its later one.
type Logs = [(Origin, u64)];

fn by_node(logs: &Logs) -> BTreeMap<NodeId, Vec<(Origin, u64)>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    logs.iter().for_each(|log| grouped.entry(log.0.node).or_default().push(*log));
    grouped
}

fn digest(runs: &Logs) -> Option<Digest> {
    let (&(last, last_length), ended) = runs.split_last()?;
    let hash = sha256(&[&frame::encode(&(ended.iter().copied().collect::<Heads>(), last))]);
    Some(Digest { runs: u64::from_le_bytes(*hash.first_chunk()?), last_length })
}

fn raise(heads: &mut Heads, origin: Origin, length: u64) {
    let known = heads.entry(origin).or_default();
    *known = length.max(*known);
}

enum Phase {
    /// Holds what this side's summary was made from.
    AwaitingSummary(Vec<(Origin, u64)>),
    AwaitingHeads,
    Following,
}

pub(crate) struct Exchange {
    peer: NodeId,
    phase: Phase,
    /// What the peer has said or shown that it holds.
    pub(crate) held: Heads,
    /// What is on its way there.
    sent: Heads,
    greetings: Vec<Sync>,
    acknowledgements: Heads,
}

impl Exchange {
    pub(crate) fn open(peer: NodeId, ours: Vec<(Origin, u64)>) -> Self {
        let summary = by_node(&ours).into_iter().filter_map(|(node, runs)| Some((node, digest(&runs)?))).collect();
        let (held, sent, acknowledgements) = Default::default();
        Self {
            peer,
            phase: Phase::AwaitingSummary(ours),
            held,
            sent,
            greetings: vec![Sync::Summary(summary)],
            acknowledgements,
        }
    }

    pub(crate) fn is_following(&self) -> bool {
        matches!(self.phase, Phase::Following)
    }

    /// Takes a frame, and gives the entries in it. An error is a breach of the protocol.
    pub(crate) fn hear(&mut self, frame: Sync) -> Result<Vec<Entry>, &'static str> {
        match (std::mem::replace(&mut self.phase, Phase::Following), frame) {
            (Phase::AwaitingSummary(ours), Sync::Summary(theirs)) => {
                let mut differing = Heads::new();
                for (node, runs) in by_node(&ours) {
                    match theirs.get(&node).zip(digest(&runs)) {
                        Some((theirs, ours)) if theirs.runs == ours.runs => {
                            self.held.extend(
                                runs.iter().copied().chain(runs.last().map(|(last, _)| (*last, theirs.last_length))),
                            );
                        }
                        _ => differing.extend(runs),
                    }
                }
                let matched =
                    self.held.keys().map(|origin| origin.node).collect::<std::collections::BTreeSet<_>>().len();
                if !differing.is_empty() || matched < theirs.len() {
                    self.greetings.push(Sync::Heads(differing));
                    self.phase = Phase::AwaitingHeads;
                }
            }
            (Phase::AwaitingHeads, Sync::Heads(theirs)) => self.held.extend(theirs),
            // Only what was sent can be acknowledged, so a peer cannot make this grow.
            (Phase::Following, Sync::Holds(origin, length)) if self.sent.contains_key(&origin) => {
                raise(&mut self.held, origin, length)
            }
            (Phase::Following, Sync::Entries(entries)) if !entries.is_empty() => {
                entries.last().inspect(|last| raise(&mut self.held, last.origin, last.seq));
                return Ok(entries);
            }
            _ => return Err("it sent a frame out of turn"),
        }
        Ok(Vec::new())
    }

    /// Notes how much of a log is now held here, which may be more than this peer brought.
    pub(crate) fn stored(&mut self, origin: Origin, length: u64) {
        raise(&mut self.acknowledgements, origin, length);
    }

    /// What is to be said ahead of any more entries.
    pub(crate) fn take_replies(&mut self) -> Vec<Sync> {
        let holds =
            std::mem::take(&mut self.acknowledgements).into_iter().map(|(origin, length)| Sync::Holds(origin, length));
        self.greetings.drain(..).chain(holds).collect()
    }

    /// A log of which the peer lacks part, and how much of it the peer has.
    ///
    /// Entries of its own that it has lost go first. Then comes the node with the least to send, so that a live
    /// message does not wait for another node's backlog.
    pub(crate) fn next(&self, ours: &Logs) -> Option<(Origin, u64)> {
        let mut lacking = BTreeMap::<_, (u64, _)>::new();
        for &(origin, length) in ours.iter().filter(|_| self.is_following()) {
            let has = self.held.get(&origin).max(self.sent.get(&origin)).copied().unwrap_or(0);
            if has < length {
                lacking.entry(origin.node).or_insert((0, (origin, has))).0 += length - has;
            }
        }
        lacking.into_iter().min_by_key(|(node, (count, _))| (*node != self.peer, *count)).map(|(_, (_, first))| first)
    }

    pub(crate) fn sending(&mut self, entries: &[Entry]) {
        entries.last().inspect(|last| raise(&mut self.sent, last.origin, last.seq));
    }

    /// How many of these entries the peer has not confirmed.
    pub(crate) fn behind(&self, ours: &Logs) -> u64 {
        ours.iter().map(|(origin, length)| length.saturating_sub(self.held.get(origin).copied().unwrap_or(0))).sum()
    }
}

/// Entries that this node once wrote and no longer has, as after a restored backup. They may say that a message was typed.
#[derive(Default)]
pub(crate) struct Lost(Heads);

impl Lost {
    /// `me` is the present run. Returns whether any are still missing.
    pub(crate) fn update(&mut self, me: Origin, theirs: &Heads, ours: &Logs) -> bool {
        for (origin, length) in theirs.iter().filter(|(origin, _)| origin.node == me.node && **origin != me) {
            raise(&mut self.0, *origin, *length);
        }
        for (origin, length) in ours {
            self.0.extract_if(origin..=origin, |_, wanted| *wanted <= *length).for_each(drop);
        }
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use zynk_protocol::ids::Incarnation;

    use super::*;

    fn log(node: u8, run: u64, length: u64) -> (Origin, u64) {
        (Origin { node: NodeId([node; 32]), incarnation: Incarnation(run) }, length)
    }

    /// The first side once both have greeted, and how many bytes that took.
    fn greeted(ours: &Logs, theirs: &Logs) -> (Exchange, usize) {
        let (mut sides, mut bytes) =
            ([(2, ours), (1, theirs)].map(|(peer, logs)| Exchange::open(NodeId([peer; 32]), logs.to_vec())), 0);
        for turn in 0..4 {
            for reply in sides[turn % 2].take_replies() {
                bytes += frame::encode(&reply).len();
                sides[1 - turn % 2].hear(reply).expect("a frame in turn");
            }
        }
        let [first, _] = sides;
        (first, bytes)
    }

    #[test]
    fn ended_runs_do_not_make_the_greeting_grow() {
        let runs = |count: u64, last| {
            (0..count).map(|run| log(1, run, if run + 1 == count { last } else { 9 })).collect::<Vec<_>>()
        };
        let [(few, small), (many, large)] = [2, 2000].map(|count| greeted(&runs(count, 7), &runs(count, 3)));
        assert!(large <= small + 4);
        assert_eq!([few.next(&runs(2, 7)), many.next(&runs(2000, 7))], [Some(log(1, 1, 3)), Some(log(1, 1999, 3))]);
    }

    #[test]
    fn a_peers_own_lost_entries_go_first_and_a_backlog_last() {
        let ours = [log(3, 9, 50_000), log(3, 1, 1), log(1, 1, 8), log(2, 1, 900)];
        let (mut exchange, _) = greeted(&ours, &[log(1, 1, 7)]);
        for (expected, length) in [(log(2, 1, 0), 900), (log(1, 1, 7), 8), (log(3, 9, 0), 50_000), (log(3, 1, 0), 1)] {
            assert_eq!(exchange.next(&ours), Some(expected));
            raise(&mut exchange.sent, expected.0, length);
        }
        assert_eq!((exchange.next(&ours), exchange.behind(&ours)), (None, 50_902));
    }
}
