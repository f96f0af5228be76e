//! Failure detection by SWIM, on foca. It notices a node that has hung sooner than its links time out. It does no IO.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use foca::{
    AccumulatingRuntime, Config, Foca, NoCustomBroadcast, OwnedNotification, PeriodicParams, PostcardCodec, Timer,
};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde::{Deserialize, Serialize};
use zynk_protocol::ids::NodeId;

/// A node that was declared down comes back under a later generation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Life {
    node: NodeId,
    generation: u64,
}

impl foca::Identity for Life {
    type Addr = NodeId;

    fn renew(&self) -> Option<Self> {
        Some(Self { node: self.node, generation: self.generation.checked_add(1)? })
    }

    fn addr(&self) -> NodeId {
        self.node
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self.generation > other.generation
    }
}

pub(super) struct Liveness {
    foca: Foca<Life, PostcardCodec, SmallRng, NoCustomBroadcast>,
    runtime: AccumulatingRuntime<Life>,
    timers: BTreeMap<(Instant, u64), Timer<Life>>,
    timers_made: u64,
    /// Declared down, and not heard from since.
    pub(super) down: BTreeSet<NodeId>,
}

impl Liveness {
    pub(super) fn new(node: NodeId, seed: u64) -> Self {
        let every =
            |seconds| Some(PeriodicParams { frequency: Duration::from_secs(seconds), num_members: NonZeroUsize::MIN });
        let config = Config {
            probe_period: Duration::from_secs(2),
            // A third of the period, which leaves time for the probes through others.
            probe_rtt: Duration::from_millis(660),
            suspect_to_down_after: Duration::from_secs(3),
            // With its own header, it fits the smallest QUIC datagram.
            max_packet_size: NonZeroUsize::MIN.saturating_add(999),
            periodic_announce: every(60),
            periodic_announce_to_down_members: every(5),
            periodic_gossip: None,
            ..Config::new_wan(NonZeroU32::MIN.saturating_add(49))
        };
        let foca = Foca::new(Life { node, generation: 0 }, config, SmallRng::seed_from_u64(seed), PostcardCodec);
        Self {
            foca,
            runtime: AccumulatingRuntime::new(),
            timers: BTreeMap::new(),
            timers_made: 0,
            down: BTreeSet::new(),
        }
    }

    /// A link to the node has come up.
    pub(super) fn meet(&mut self, node: NodeId) {
        self.down.remove(&node);
        let _ = self.foca.announce(Life { node, generation: 0 }, &mut self.runtime);
    }

    /// The beacons of a run are numbered above those of the one before, which makes them fit for a generation.
    pub(super) fn live_as(&mut self, generation: u64) {
        let life = Life { generation, ..*self.foca.identity() };
        if generation > self.foca.identity().generation {
            let _ = self.foca.change_identity(life, &mut self.runtime);
        }
    }

    pub(super) fn hear(&mut self, from: NodeId, packet: &[u8]) {
        self.down.remove(&from);
        let _ = self.foca.handle_data(packet, &mut self.runtime);
    }

    /// Does what is due, and returns when to come again.
    pub(super) fn run(&mut self, now: Instant, mut send: impl FnMut(NodeId, &[u8])) -> Option<Instant> {
        while let Some(due) = self.timers.first_entry().filter(|first| first.key().0 <= now) {
            let _ = self.foca.handle_timer(due.remove(), &mut self.runtime);
        }
        while let Some((to, packet)) = self.runtime.to_send() {
            send(to.node, &packet);
        }
        while let Some((after, timer)) = self.runtime.to_schedule() {
            self.timers_made += 1;
            self.timers.insert((now + after, self.timers_made), timer);
        }
        while let Some(notification) = self.runtime.to_notify() {
            match notification {
                OwnedNotification::MemberDown(life) => _ = self.down.insert(life.node),
                OwnedNotification::MemberUp(life) | OwnedNotification::Rename(_, life) => {
                    _ = self.down.remove(&life.node)
                }
                _ => {}
            }
        }
        self.timers.keys().next().map(|(due, _)| *due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_hangs_is_down_within_ten_seconds_and_up_when_it_speaks_again() {
        let ids = [0, 1, 2].map(|number| NodeId([number; 32]));
        let (mut nodes, mut now) = (ids.map(|id| Liveness::new(id, 7)), Instant::now());
        nodes[1..].iter_mut().for_each(|node| node.meet(ids[0]));
        let mut pass = |seconds: u32, awake: usize| {
            for _ in 0..seconds * 20 {
                now += Duration::from_millis(50);
                let mut packets = Vec::new();
                for (from, node) in ids.iter().zip(&mut nodes).take(awake) {
                    node.run(now, |to, packet| packets.push((*from, usize::from(to.0[0]), packet.to_vec())));
                }
                packets
                    .iter()
                    .filter(|(_, to, _)| *to < awake)
                    .for_each(|(from, to, packet)| nodes[*to].hear(*from, packet));
            }
            nodes.each_ref().map(|node| node.down.len())
        };
        assert_eq!([pass(60, 3), pass(10, 2), pass(600, 2), pass(8, 3)], [[0; 3], [1, 1, 0], [1, 1, 0], [0; 3]]);
    }
}
