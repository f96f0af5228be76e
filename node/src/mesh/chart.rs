//! The mesh as a graph of links: who can be reached and how, and which links to keep. It does no IO.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use zynk_protocol::ids::NodeId;

/// A mesh of at most this many members links every pair.
pub(crate) const SMALL: usize = 8;
/// In a larger one, each node chooses this many, and is chosen by as many on average.
const NEIGHBORS: usize = 3;

/// What is to be done about the link to one member.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Dial it, by any route.
    Keep,
    /// No path leads to it: dial it now and then.
    Seek,
    /// Neither dial nor hang up.
    Hold,
    /// The mesh stays whole without this link.
    Spare,
}

/// Each node's links, and whether it wants each for its own sake.
pub(crate) type Links = BTreeMap<NodeId, BTreeMap<NodeId, bool>>;

pub(crate) struct Chart<'a> {
    pub(crate) me: NodeId,
    pub(crate) members: &'a BTreeSet<NodeId>,
    pub(crate) links: &'a Links,
}

fn number(node: NodeId) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| node.0[index]))
}

fn mixed(value: u64) -> u64 {
    (value ^ (value >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Chart<'_> {
    /// Whether either end wants the link, if both tell of it. This node need not wait for the other end's word.
    fn link(&self, a: NodeId, b: NodeId) -> Option<bool> {
        let told = |from: NodeId, to: NodeId| self.links.get(&from)?.get(&to).copied();
        Some(told(a, b)? | told(b, a).or((a == self.me).then_some(true))?).filter(|_| self.members.contains(&b))
    }

    /// For each node that can be reached over the links that pass the test, the one before it on a shortest path.
    fn search(&self, passes: impl Fn(NodeId, NodeId, bool) -> bool) -> BTreeMap<NodeId, NodeId> {
        let (mut before, mut open) = (BTreeMap::new(), VecDeque::from([self.me]));
        while let Some(from) = open.pop_front() {
            for &to in self.links.get(&from).into_iter().flat_map(BTreeMap::keys) {
                if to != self.me
                    && !before.contains_key(&to)
                    && self.link(from, to).is_some_and(|wanted| passes(from, to, wanted))
                {
                    before.insert(to, from);
                    open.push_back(to);
                }
            }
        }
        before
    }

    /// The way to each node that can be reached, ending in that node.
    pub(crate) fn paths(&self) -> BTreeMap<NodeId, Vec<NodeId>> {
        let before = self.search(|_, _, _| true);
        let path = |to: NodeId| {
            let mut path: Vec<_> =
                std::iter::successors(Some(to), |node| before.get(node).copied().filter(|node| *node != self.me))
                    .collect();
            path.reverse();
            (to, path)
        };
        before.keys().copied().map(path).collect()
    }

    /// Each node ranks the others by a hash of its own. So the choices make a random graph, whose paths are short,
    /// and a node that comes or goes changes few of them.
    pub(crate) fn neighbors(&self, reachable: impl Iterator<Item = NodeId>) -> BTreeSet<NodeId> {
        if self.members.len() <= SMALL {
            return self.members.clone();
        }
        let mut ranked: Vec<_> = reachable.collect();
        ranked.sort_by_key(|node| mixed(mixed(number(self.me)) ^ number(*node)));
        ranked.into_iter().take(NEIGHBORS).collect()
    }

    /// Whether the link to `node` can go. All nodes rank the links that nobody wants alike, and one goes only if
    /// it is the last in rank of some cycle. So any number can go at once, and the mesh stays whole.
    pub(crate) fn is_spare(&self, node: NodeId) -> bool {
        let rank = |a, b| mixed(number(a) ^ number(b));
        self.link(self.me, node) == Some(false)
            && self.search(|a, b, wanted| wanted || rank(a, b) < rank(self.me, node)).contains_key(&node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets a star around the first node settle. Only the first `public` nodes can be dialled.
    fn settled(size: usize, public: usize) -> (BTreeSet<NodeId>, Links) {
        let mut random = fastrand::Rng::with_seed(size as u64);
        let nodes: Vec<_> = (0..size).map(|_| NodeId(std::array::from_fn(|_| random.u8(..)))).collect();
        let (members, mut links) = (nodes.iter().copied().collect(), Links::new());
        let mut join = |a: NodeId, b: NodeId, wanted: bool| {
            *links.entry(a).or_default().entry(b).or_default() |= wanted;
            links.entry(b).or_default().entry(a).or_default();
        };
        for &me in &nodes {
            let chart = Chart { me, members: &members, links: &Links::new() };
            for other in chart.neighbors(nodes.iter().copied().filter(|node| *node != me)) {
                nodes[..public].iter().any(|node| [me, other].contains(node)).then(|| join(me, other, true));
            }
            (me != nodes[0]).then(|| join(me, nodes[0], false));
        }
        let before = links.clone();
        for (&me, own) in &mut links {
            own.retain(|other, _| !Chart { me, members: &members, links: &before }.is_spare(*other));
        }
        (members, links)
    }

    #[test]
    fn hundreds_of_members_stay_whole_on_a_few_links_each() {
        for (public, most_links) in [(200, 16), (1, 199), (10, 199)] {
            let (members, links) = settled(200, public);
            assert!(
                links.values().all(|own| own.len() <= most_links)
                    && links.values().map(BTreeMap::len).sum::<usize>() <= 6 * 200
            );
            for &me in members.iter().step_by(20) {
                let paths = Chart { me, members: &members, links: &links }.paths();
                assert_eq!(paths.len(), 199);
                assert!(paths.values().all(|path| path.len() <= if public == 200 { 6 } else { 12 }));
            }
        }
    }

    #[test]
    fn a_link_that_only_its_dead_end_still_tells_of_leads_nowhere() {
        let [a, b, c] = [1, 2, 3].map(|number| NodeId([number; 32]));
        let mut links =
            Links::from([(a, [(b, true)].into()), (b, [(a, true), (c, true)].into()), (c, [(b, true)].into())]);
        let paths = |links: &Links| Chart { me: a, members: &[a, b, c].into(), links }.paths();
        assert_eq!(paths(&links)[&c], [b, c]);
        links.insert(b, [(a, true)].into());
        assert!(!paths(&links).contains_key(&c));
    }
}
