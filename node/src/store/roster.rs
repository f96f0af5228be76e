//! Who is in the mesh, as the logs tell it.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use zynk_protocol::address::is_name;
use zynk_protocol::ids::{Incarnation, NodeId};
use zynk_protocol::log::{Admission, Origin, Profile, Record, Role};
use zynk_protocol::{Error, Result, ssh};

use super::Outcome;
use super::tickets::{self, Guest};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Member {
    pub(crate) profile: Profile,
    /// Its name, or `name~keyprefix` where names collide.
    pub(crate) address: String,
    /// Where to dial it: where it says it is, and where those who vouched for it found it.
    pub(crate) addresses: Vec<String>,
    pub(crate) role: Role,
    /// Whether it and this node may control each other's panes.
    pub(crate) control: bool,
    /// The agent names that are addresses there.
    pub(crate) names: BTreeSet<String>,
    /// Set if it is a guest of this node.
    pub(crate) guest: Option<Guest>,
}

/// For each removed node, how much of each of its logs counts.
pub(crate) type Cuts = BTreeMap<NodeId, BTreeMap<Incarnation, u64>>;

#[derive(Debug, Default)]
pub(crate) struct Roster {
    /// This node is one of them.
    pub(crate) members: BTreeMap<NodeId, Member>,
    pub(crate) cuts: Cuts,
    /// The names of nodes that have written to the store and are no members.
    former: BTreeMap<NodeId, String>,
    /// The issuer, if this node is a guest.
    pub(crate) host: Option<NodeId>,
    /// The keys of remote clients, and when each expires.
    pub(crate) passes: BTreeMap<NodeId, jiff::Timestamp>,
}

struct Said {
    origin: Origin,
    seq: u64,
    record: Record,
}

pub(super) fn is_void(cuts: &Cuts, origin: Origin, seq: u64) -> bool {
    cuts.get(&origin.node).is_some_and(|heads| heads.get(&origin.incarnation).is_none_or(|length| seq > *length))
}

/// The nodes that `start` vouches for, directly or through others that pass the test, with their admissions.
fn vouched_for<'a>(
    start: NodeId,
    said: &'a [Said],
    cuts: &Cuts,
    passes: impl Fn(NodeId) -> bool,
) -> BTreeMap<NodeId, Vec<(NodeId, &'a Admission)>> {
    let mut by_author = BTreeMap::<_, Vec<_>>::new();
    for Said { origin, seq, record } in said {
        if let (Record::Admission(admission), false) = (record, is_void(cuts, *origin, *seq)) {
            by_author.entry(origin.node).or_default().push(admission);
        }
    }
    let (mut reached, mut open) = (BTreeMap::from([(start, Vec::new())]), vec![start]);
    while let Some(node) = open.pop() {
        for admission in
            by_author.remove(&node).into_iter().flatten().filter(|admission| passes(node) && passes(admission.node))
        {
            reached.entry(admission.node).or_default().push((node, admission));
            open.push(admission.node);
        }
    }
    reached
}

fn role(admissions: &[(NodeId, &Admission)]) -> Role {
    admissions.iter().map(|(_, admission)| admission.role).max().unwrap_or(Role::Member)
}

/// Removals count in logical order, so of two members that remove each other, the same one stays on every node.
fn cuts(me: NodeId, said: &[Said]) -> Cuts {
    let mut cuts = Cuts::new();
    for Said { origin, seq, record } in said {
        let Record::Removal(removal) = record else { continue };
        let may = |admissions: &Vec<_>| removal.node == origin.node || role(admissions) == Role::Member;
        if !is_void(&cuts, *origin, *seq) && vouched_for(me, said, &cuts, |_| true).get(&origin.node).is_some_and(may) {
            cuts.entry(removal.node).or_insert_with(|| removal.heads.clone());
        }
    }
    cuts
}

impl Roster {
    pub(super) fn load(db: &Connection, me: NodeId) -> Outcome<Self> {
        let mut statement = db.prepare_cached(
            "SELECT author, incarnation, e.seq, kind, payload FROM roster r JOIN entries e ON e.id = entry
             JOIN origins ON origins.id = origin ORDER BY r.clock, author",
        )?;
        let mut said = Vec::new();
        for row in statement.query_map([], |row| row.try_into())? {
            let (node, incarnation, seq, kind, payload): (_, i64, i64, u16, Vec<u8>) = row?;
            let origin = Origin { node: NodeId(node), incarnation: Incarnation(incarnation as u64) };
            said.extend(Record::decode(kind, &payload).map(|record| Said { origin, seq: seq as u64, record }));
        }
        Ok(Self { passes: tickets::passes(db)?, ..Self::from_records(me, &said, tickets::guests(db)?) })
    }

    fn from_records(me: NodeId, said: &[Said], guests: Vec<(NodeId, Guest)>) -> Self {
        let (mut profiles, mut names) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for Said { origin, record, .. } in said {
            match record {
                Record::Profile(profile) => drop(profiles.insert(origin.node, profile)),
                Record::Name(change) if change.held && is_name(&change.name) => {
                    names.entry(origin.node).or_default().insert(change.name.clone());
                }
                _ => {}
            }
        }
        let cuts = cuts(me, said);
        let all = vouched_for(me, said, &cuts, |_| true);
        // A node without control cannot hand it on. A guest gives its issuer control, and gets none.
        let passes = |node| role(&all[&node]) == Role::Member || node == me && role(&all[&me]) == Role::Guest;
        let controlling = vouched_for(me, said, &cuts, passes);
        let mut members = BTreeMap::new();
        for (&node, admissions) in all.iter().filter(|(node, _)| **node == me || !cuts.contains_key(node)) {
            let own = profiles.get(&node).copied();
            let profile =
                own.or(admissions.first().map(|(_, admission)| &admission.profile)).cloned().unwrap_or_default();
            let address = if is_name(&profile.name) { profile.name.clone() } else { node.short() };
            let told = admissions.iter().map(|(by, admission)| (*by, &admission.profile)).chain([(node, &profile)]);
            // Only this node's own user decides where it logs in.
            let told = told.flat_map(|(by, told)| {
                told.addresses.iter().filter(move |address| by == me || !address.starts_with(ssh::SCHEME))
            });
            let addresses = told.cloned().collect::<BTreeSet<_>>().into_iter().collect();
            let (control, names) = (controlling.contains_key(&node), names.remove(&node).unwrap_or_default());
            members.insert(
                node,
                Member { profile, address, addresses, role: role(admissions), control, names, guest: None },
            );
        }
        let host = members.keys().copied().find(|node| *node != me && members[&me].role == Role::Guest);
        for (node, guest) in guests {
            let address = guest.name.split('~').next().unwrap_or_default().to_owned();
            let profile = Profile { name: address.clone(), version: guest.version.clone(), addresses: Vec::new() };
            let (addresses, names) = Default::default();
            members.insert(
                node,
                Member { profile, address, addresses, role: Role::Guest, control: false, names, guest: Some(guest) },
            );
        }
        // How many members and how many guests have each name. A guest never displaces a member.
        let mut taken = BTreeMap::<_, [usize; 2]>::new();
        members.values().for_each(|member| {
            taken.entry(member.address.clone()).or_default()[usize::from(member.guest.is_some())] += 1
        });
        for (node, member) in &mut members {
            match (&member.guest, taken[&member.address]) {
                (Some(guest), [members, guests]) if members + guests > 1 => member.address.clone_from(&guest.name),
                (None, [members, _]) if members > 1 => member.address = format!("{}~{}", member.address, node.short()),
                _ => {}
            }
        }
        let former = profiles.iter().filter(|(node, profile)| !members.contains_key(node) && is_name(&profile.name));
        let former = former.map(|(node, profile)| (*node, format!("{}~{}", profile.name, node.short()))).collect();
        Self { members, cuts, former, host, passes: BTreeMap::new() }
    }

    /// Whether its logs belong to this mesh. Those of a mesh that this node has left do not.
    pub(crate) fn shares_logs_of(&self, node: NodeId) -> bool {
        self.members.contains_key(&node) || self.cuts.contains_key(&node)
    }

    pub(crate) fn guest(&self, node: NodeId) -> Option<&Guest> {
        self.members.get(&node)?.guest.as_ref()
    }

    pub(crate) fn has_guest(&self, name: &str) -> bool {
        self.members.values().flat_map(|member| &member.guest).any(|guest| guest.name == name)
    }

    pub(crate) fn name_of(&self, node: NodeId) -> String {
        let name = self.members.get(&node).map(|member| &member.address).or(self.former.get(&node));
        name.map_or_else(|| node.short(), String::clone)
    }

    /// The node with this name, `name~keyprefix` or whole key.
    pub(crate) fn find(&self, wanted: &str) -> Result<NodeId> {
        let (name, key) = wanted.split_once('~').unwrap_or((wanted, ""));
        let fits = |(node, member): &(&NodeId, &Member)| {
            let id = node.to_string();
            let by_key = || member.profile.name == name && id.starts_with(key);
            member.address == wanted
                || id == wanted
                || member.guest.as_ref().map_or_else(by_key, |guest| guest.name == wanted)
        };
        let list = |nodes: &mut dyn Iterator<Item = (&NodeId, &Member)>| {
            nodes.map(|(_, member)| member.address.as_str()).take(20).collect::<Vec<_>>().join(", ")
        };
        match self.members.iter().filter(fits).collect::<Vec<_>>()[..] {
            [(node, _)] => Ok(*node),
            [] => Err(Error::new(
                "node_not_found",
                format!("there is no node {wanted:?}; the mesh has: {}", list(&mut self.members.iter())),
            )
            .next("use one of those, or add the node with `zynk node invite`")),
            ref many => Err(Error::new("node_ambiguous", format!("several nodes are called {wanted}"))
                .next(format!("use one of: {}", list(&mut many.iter().copied())))),
        }
    }
}

#[cfg(test)]
mod tests {
    use zynk_protocol::log::Removal;

    use super::*;

    fn node(number: u8) -> NodeId {
        NodeId([number; 32])
    }

    fn admits(by: u8, whom: u8, name: &str, role: Role) -> (u8, Record) {
        let profile = Profile { name: name.into(), addresses: vec!["ssh://there".into()], ..Profile::default() };
        (by, Record::Admission(Admission { node: node(whom), role, profile }))
    }

    /// The removed node's first `kept` entries count.
    fn removes(by: u8, whom: u8, kept: u64) -> (u8, Record) {
        (by, Record::Removal(Removal { node: node(whom), heads: [(Incarnation(0), kept)].into() }))
    }

    fn roster(records: &[(u8, Record)], guests: &[(u8, &str)]) -> Roster {
        let said = records.iter().enumerate().map(|(at, (by, record))| Said {
            origin: Origin { node: node(*by), incarnation: Incarnation(0) },
            seq: records[..=at].iter().filter(|(author, _)| author == by).count() as u64,
            record: record.clone(),
        });
        let guest = |name: &str| Guest {
            name: name.into(),
            version: String::new(),
            addressees: Vec::new(),
            expires: Default::default(),
        };
        Roster::from_records(
            node(1),
            &said.collect::<Vec<_>>(),
            guests.iter().map(|(id, name)| (node(*id), guest(name))).collect(),
        )
    }

    fn members(roster: &Roster) -> Vec<(u8, bool)> {
        roster.members.iter().map(|(node, member)| (node.0[0], member.control)).collect()
    }

    #[test]
    fn membership_passes_on_but_control_stops_at_a_messages_only_node() {
        let records = [
            admits(1, 2, "b", Role::Member),
            admits(2, 3, "c", Role::MessagesOnly),
            admits(3, 4, "d", Role::Member),
            admits(9, 8, "stranger", Role::Member),
            removes(3, 2, 9),
        ];
        let roster = roster(&records, &[]);
        assert_eq!(members(&roster), [(1, true), (2, true), (3, false), (4, false)]);
        assert_eq!([2, 3].map(|number| roster.members[&node(number)].addresses.len()), [1, 0]);
    }

    #[test]
    fn a_removed_node_keeps_its_earlier_admissions_and_loses_all_that_follows() {
        let records = [
            admits(1, 2, "b", Role::Member),
            admits(2, 3, "early", Role::Member),
            removes(1, 2, 1),
            admits(2, 4, "late", Role::Member),
            admits(4, 5, "later", Role::Member),
            removes(2, 3, 0),
            removes(4, 3, 0),
        ];
        assert_eq!(members(&roster(&records, &[])), [(1, true), (3, true)]);
    }

    #[test]
    fn colliding_names_get_addresses_that_resolve_and_a_guest_shadows_nobody() {
        let records =
            [admits(1, 2, "ci", Role::Member), admits(1, 3, "ci", Role::Member), admits(1, 4, "gpu", Role::Member)];
        let roster = roster(&records, &[(5, "gpu~aa"), (6, "job~bb")]);
        assert_eq!([3, 4, 5, 6].map(|number| roster.name_of(node(number))), ["ci~03030303", "gpu", "gpu~aa", "job"]);
        assert_eq!(["ci~03", "gpu", "gpu~aa"].map(|name| roster.find(name)), [3, 4, 5].map(|number| Ok(node(number))));
        assert!(roster.find("ci").is_err_and(|error| error.code == "node_ambiguous"));
    }
}
