//! A mesh of real stores, exchanges and queues, joined by queues of frames and driven by a seed.
//!
//! `ZYNK_SEEDS=200..5000 cargo test --release -p zynk-node simulation` runs more seeds, some with up to 200 nodes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use zynk_protocol::ids::{MessageId, NodeId, TerminalId};
use zynk_protocol::link::Sync;
use zynk_protocol::log::{Admission, Heads, Origin, Record, Role};
use zynk_protocol::message::{Envelope, Reason, Status, Step};
use zynk_protocol::quic::Identity;

use super::queue::{Action, Queue, Seat};
use crate::mesh::sync::{Exchange, Lost};
use crate::store::Log;
use crate::store::messages::{self, Order, Selection, Stored};
use crate::store::tests::{empty_log, entries_after, envelope, sure};

const TERMINAL: TerminalId = TerminalId(1);

/// How far the typing of one message has come. A crash may fall between any two steps.
enum Typing {
    Intended(MessageId),
    Typed(MessageId),
}

struct Node {
    key: Arc<Identity>,
    log: Log,
    queue: Queue,
    typing: Option<Typing>,
    lost: Lost,
    backup: Vec<(Origin, u64)>,
    /// What a restore took from it that it has not yet been told of. No node can guard against that.
    unaware_of: Heads,
    /// What its agent really got.
    typed: Vec<MessageId>,
}

/// One side of a link, and the frames on their way from it.
struct End {
    exchange: Exchange,
    wire: VecDeque<Sync>,
}

struct World {
    random: fastrand::Rng,
    nodes: Vec<Node>,
    ends: BTreeMap<(usize, usize), End>,
    /// Each message, with its sender and addressee.
    accepted: Vec<(MessageId, usize, usize)>,
    removed: Option<usize>,
    /// Breaks the sync, to show that the checks can fail.
    skips_a_log: bool,
}

impl Node {
    fn id(&self) -> NodeId {
        self.key.id()
    }

    fn write<T>(&mut self, job: impl FnOnce(&mut Log) -> crate::store::Outcome<T>) -> T {
        self.log.db.execute_batch("BEGIN").expect("a transaction");
        let outcome = sure(job(&mut self.log));
        sure(self.log.commit());
        outcome
    }

    fn heads(&self) -> Vec<(Origin, u64)> {
        self.log.heads().into_iter().filter(|(origin, _)| self.log.roster.shares_logs_of(origin.node)).collect()
    }

    fn advance(&mut self, id: MessageId, step: Step) -> bool {
        self.write(|log| Ok(messages::find(&log.db, id)?.is_some() && messages::advance(log, id, step)?.is_ok()))
    }

    /// Takes the bus one step on. Returns whether there was one to take.
    fn deliver(&mut self, is_ready: bool) -> bool {
        if !self.unaware_of.is_empty() || self.lost.update(self.log.origin, &Heads::new(), &self.log.heads()) {
            return false;
        }
        self.write(messages::recover);
        let queued = Selection::default().for_node(self.id()).status(Status::Queued);
        for message in sure(queued.envelopes(&self.log.db, Order::Arrival, None)).into_iter().filter(Stored::is_waiting)
        {
            self.queue.push(message.envelope.id, message.envelope.to.who);
            (!is_ready).then(|| self.advance(message.envelope.id, Step::Held(Reason::Busy)));
        }
        self.typing = match self.typing.take() {
            Some(Typing::Intended(id)) => {
                self.typed.push(id);
                Some(Typing::Typed(id))
            }
            Some(Typing::Typed(id)) => {
                self.advance(id, Step::Submitted);
                None
            }
            None => match self
                .queue
                .plan(|_| Seat::Pane { terminal: TERMINAL, hold: (!is_ready).then_some(Reason::Busy) })[..]
            {
                [Action::Type(id, _)] => self.advance(id, Step::Typing).then_some(Typing::Intended(id)),
                _ => return false,
            },
        };
        self.typing.is_none().then(|| self.queue.typing_ended(TERMINAL, false));
        true
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = match seed {
            200.. if seed.is_multiple_of(1000) => 200,
            200.. if seed.is_multiple_of(50) => random.usize(9..60),
            _ => random.usize(5..8),
        };
        let mut world = Self {
            random,
            nodes: Vec::new(),
            ends: BTreeMap::new(),
            accepted: Vec::new(),
            removed: None,
            skips_a_log: false,
        };
        for index in 0..size {
            let key = Arc::new(Identity::from_pkcs8(&Identity::generate()).expect("a key"));
            let (queue, typing, lost, backup, unaware_of, typed) = Default::default();
            world.nodes.push(Node { log: empty_log(key.clone()), key, queue, typing, lost, backup, unaware_of, typed });
            let issuer = world.random.usize(..index.max(1));
            for (by, whom) in [(issuer, index), (index, issuer)].into_iter().filter(|_| index > 0) {
                let admission =
                    Admission { node: world.nodes[whom].id(), role: Role::Member, profile: Default::default() };
                world.nodes[by].write(|log| log.append(&Record::Admission(admission), None));
            }
            world.connect(issuer, index);
        }
        world.drain();
        world.nodes.iter_mut().for_each(|node| node.backup = node.log.heads());
        world
    }

    fn admits(&self, a: usize, b: usize) -> bool {
        a != b
            && [(a, b), (b, a)]
                .iter()
                .all(|&(own, other)| self.nodes[own].log.roster.members.contains_key(&self.nodes[other].id()))
    }

    fn connect(&mut self, a: usize, b: usize) {
        for (own, other) in [(a, b), (b, a)].into_iter().take(if self.admits(a, b) { 2 } else { 0 }) {
            let exchange = Exchange::open(self.nodes[other].id(), self.nodes[own].heads());
            self.ends.insert((own, other), End { exchange, wire: VecDeque::new() });
        }
    }

    /// Lets `from` write, and `to` read one frame. Returns whether there was one.
    fn carry(&mut self, from: usize, to: usize) -> bool {
        if !self.admits(from, to) {
            self.ends.retain(|ends, _| *ends != (from, to) && *ends != (to, from));
        }
        let (Some(end), mut heads) = (self.ends.get_mut(&(from, to)), self.nodes[from].heads()) else { return false };
        heads.truncate(heads.len() - usize::from(self.skips_a_log && !self.accepted.is_empty()));
        end.wire.extend(end.exchange.take_replies());
        if let Some((origin, held)) = end.exchange.next(&heads) {
            let entries = entries_after(&self.nodes[from].log, origin, held);
            end.exchange.sending(&entries);
            end.wire.extend(std::iter::repeat_n(Sync::Entries(entries), if self.random.u8(..) < 20 { 2 } else { 1 }));
        }
        let (Some(frame), node) = (end.wire.pop_front(), &mut self.nodes[to]) else { return false };
        let exchange = &mut self.ends.get_mut(&(to, from)).expect("both ends").exchange;
        let entries = exchange.hear(frame).expect("a frame in turn");
        if let Some(last) = entries.last() {
            assert!(node.write(|log| log.ingest(&entries)), "a genuine entry was refused");
            exchange.stored(last.origin, last.seq);
        }
        node.lost.update(node.log.origin, &exchange.held, &node.log.heads());
        node.unaware_of.retain(|origin, length| exchange.held.get(origin) < Some(length));
        true
    }

    fn drain(&mut self) {
        while self
            .ends
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .filter(|&(from, to)| self.carry(from, to))
            .count()
            > 0
        {}
    }

    /// With `backup`, the store goes back to those heads.
    fn restart(&mut self, index: usize, backup: Option<Vec<(Origin, u64)>>) {
        self.ends.retain(|(a, b), _| *a != index && *b != index);
        let node = &mut self.nodes[index];
        let old = std::mem::replace(&mut node.log, empty_log(node.key.clone()));
        // The new run knows nothing of what the old one had been told was missing.
        let own = self
            .nodes
            .iter()
            .flat_map(|node| node.log.heads())
            .chain(old.heads())
            .filter(|(origin, _)| origin.node == old.origin.node);
        let own: BTreeSet<_> = own.collect();
        let node = &mut self.nodes[index];
        match backup {
            None => node.log = sure(Log::load(old.db, node.key.clone())),
            Some(heads) => {
                for (origin, length) in heads {
                    let entries: Vec<_> =
                        entries_after(&old, origin, 0).into_iter().filter(|entry| entry.seq <= length).collect();
                    assert!(node.write(|log| log.ingest(&entries)));
                }
            }
        }
        let held: Heads = node.log.heads().into_iter().collect();
        node.unaware_of = own.into_iter().filter(|(origin, length)| held.get(origin) < Some(length)).collect();
        (node.queue, node.typing, node.lost, node.backup) = (Queue::default(), None, Lost::default(), node.log.heads());
    }

    fn send(&mut self, from: usize, to: usize) {
        let id = MessageId(self.random.u64(..));
        let created_at = jiff::Timestamp::constant(self.random.i64(0..2_000_000_000), 0);
        let message = Envelope { created_at, ..envelope(id.0, self.nodes[from].id(), self.nodes[to].id()) };
        self.nodes[from].write(|log| log.append(&Record::Message(message.into()), Some(id.to_string())));
        self.accepted.push((id, from, to));
    }

    fn step(&mut self) {
        // Few nodes do the talking, so that their messages meet.
        let [a, b, talker, listener] =
            [self.nodes.len(), self.nodes.len(), 4, 3].map(|among| self.random.usize(..among));
        let link = self.ends.keys().copied().nth(self.random.usize(..self.ends.len().max(1)));
        match (self.random.u8(..100), link) {
            (..5, _) if self.nodes[talker].unaware_of.is_empty() => {
                let node = &mut self.nodes[talker];
                let is_whole = !node.lost.update(node.log.origin, &Heads::new(), &node.log.heads());
                is_whole.then(|| self.send(talker, listener));
            }
            (5..15, _) => self.connect(a, b),
            (15..19, Some((a, b))) => self.ends.retain(|ends, _| *ends != (a, b) && *ends != (b, a)),
            (19, _) => self.ends.retain(|(from, to), _| (*from <= a) == (*to <= a)),
            (20..23, _) => self.restart(talker, None),
            (23, _) => self.nodes[talker].backup = self.nodes[talker].log.heads(),
            (24, _) if self.admits(talker, b) && self.removed.is_none_or(|removed| ![talker, b].contains(&removed)) => {
                // Only what some other member holds can come back.
                self.connect(talker, b);
                while self.carry(talker, b) | self.carry(b, talker) {}
                let backup = self.admits(talker, b).then(|| self.nodes[talker].backup.clone());
                self.restart(talker, backup);
            }
            (25, _) if self.removed.is_none() && self.random.u8(..4) == 0 && b != 3 => {
                // What only the removed node holds of others would go with it.
                self.connect(3, b);
                while self.carry(3, b) | self.carry(b, 3) {}
                let node = self.nodes[3].id();
                self.nodes[b].write(|log| log.remove(node));
                self.removed = Some(3);
            }
            (26..45, _) => drop(self.nodes[listener].deliver(a % 4 != 0)),
            (45..48, _) => drop(
                self.nodes[listener]
                    .typed
                    .last()
                    .copied()
                    .filter(|_| self.nodes[listener].unaware_of.is_empty())
                    .map(|id| self.nodes[listener].advance(id, Step::Received)),
            ),
            (_, Some((from, to))) => drop(self.carry(from, to)),
            _ => {}
        }
    }

    fn run(mut self) {
        (0..300).for_each(|_| self.step());
        let members: Vec<_> = (0..self.nodes.len()).filter(|index| Some(*index) != self.removed).collect();
        self.ends.retain(|(a, b), _| members.contains(a) && members.contains(b));
        for at in 1..members.len() {
            let earlier = members[self.random.usize(..at)];
            self.connect(members[at], earlier);
        }
        self.drain();
        while (0..3).filter(|index| self.nodes[*index].deliver(true)).count() > 0 {}
        self.drain();
        self.check(&members);
    }

    fn check(&self, members: &[usize]) {
        let thread = |index: usize| -> Vec<_> {
            let all = sure(Selection::default().with_bodies(&self.nodes[index].log.db, Order::Oldest, None));
            all.iter().map(|message| (message.envelope.id, message.body.clone(), message.status())).collect()
        };
        let agreed = thread(members[0]);
        assert!(members.iter().all(|index| thread(*index) == agreed), "threads differ");
        for (at, &(id, from, to)) in self.accepted.iter().enumerate() {
            let (typed, status) =
                (&self.nodes[to].typed, agreed.iter().find(|(own, ..)| *own == id).map(|(.., status)| *status));
            let times = typed.iter().filter(|own| **own == id).count();
            match status {
                None => assert_eq!(Some(from), self.removed, "an accepted message is lost"),
                Some(Status::Submitted | Status::Received) => assert_eq!(times, 1, "a status is false"),
                Some(status) => assert_eq!(status, Status::Unconfirmed, "a message is stuck"),
            }
            assert!(times <= 1, "a message was typed twice");
            let place = |id| typed.iter().position(|own| *own == id);
            let mut earlier =
                self.accepted[..at].iter().filter(|(_, sender, addressee)| (*sender, *addressee) == (from, to));
            assert!(
                earlier.all(|(before, ..)| place(id).zip(place(*before)).is_none_or(|(own, other)| other < own)),
                "out of order"
            );
        }
    }
}

#[test]
fn every_accepted_message_reaches_every_member_and_is_typed_at_most_once_in_order() {
    let asked = std::env::var("ZYNK_SEEDS").unwrap_or_else(|_| "0..200".to_owned());
    let [first, end] =
        asked.split_once("..").map(<[_; 2]>::from).expect("FIRST..END").map(|seed| seed.parse().expect("a seed"));
    for seed in first..end {
        assert!(std::panic::catch_unwind(|| World::new(seed).run()).is_ok(), "seed {seed}");
    }
}

#[test]
#[should_panic(expected = "threads differ")]
fn a_sync_that_skips_a_log_is_caught() {
    World { skips_a_log: true, ..World::new(1) }.run();
}
