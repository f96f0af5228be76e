//! What two nodes say on a QUIC connection.
//!
//! The caller opens a stream and sends [`Hello`]; the other answers [`Welcome`]. From then on each side sends
//! [`Sync`] on that stream, [`Gossip`] on a one-way stream, and [`Probe`]s as datagrams. Every further two-way
//! stream starts with its [`Purpose`].

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::{Incarnation, NodeId};
use crate::log::{Entry, Heads, Origin, Profile, Role};
use crate::quic::{Identity, verify};
use crate::ticket::Secret;
use crate::topology::{NodeView, Topology};
use crate::{Error, Result, frame, words};

/// The most that a node reads from a caller that it has not yet admitted.
pub const MAX_HELLO: usize = 8 << 10;
pub const MAX_BEACON: usize = 128 << 10;

#[derive(Debug, Clone, Copy, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Versions {
    pub oldest: u32,
    pub newest: u32,
}

impl Versions {
    /// The newest version that both speak. `names` says what to call this side and the other.
    pub fn agree(self, theirs: Self, names: [&str; 2]) -> Result<u32> {
        Some(self.newest.min(theirs.newest)).filter(|shared| *shared >= self.oldest.max(theirs.oldest)).ok_or_else(
            || {
                let older = names[usize::from(theirs.newest < self.newest)];
                Error::new("protocol_mismatch", format!("{} and {} run versions too far apart", names[0], names[1]))
                    .next(format!("upgrade zynk on {older}; a node then takes `zynk node upgrade`"))
            },
        )
    }
}

words! {
    /// How a node is reached, from best to worst.
    Route {
        Local = "local",
        Direct = "direct",
        /// Inside a stream that other members pass on and cannot read.
        Relay = "relay",
        Ssh = "ssh",
    }
}

/// Sent as JSON inside its frame, so that any two versions can tell each other which they are.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub wire: Versions,
    pub incarnation: Incarnation,
    pub profile: Profile,
    pub join: Option<Join>,
}

#[derive(Serialize, Deserialize)]
pub struct Join {
    pub secret: Secret,
    pub role: Role,
}

/// Sent like [`Hello`], as a `Result` with the reason for a refusal.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub wire: u32,
    pub incarnation: Incarnation,
    pub profile: Profile,
    /// What the caller has become, if it came with a ticket.
    pub joined_as: Option<Role>,
}

/// One node's logs in a fixed size, however often it has run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// A hash of all its runs, and of the length of each but the last.
    pub runs: u64,
    pub last_length: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Sync {
    /// What the sender holds. It comes first, and once.
    Summary(BTreeMap<NodeId, Digest>),
    /// In full, for the nodes on whose runs the two summaries differ. It comes once, if any do.
    Heads(Heads),
    /// Entries of one log that the receiver lacks, in order. The last is signed, which proves the others.
    Entries(Vec<Entry>),
    /// The sender has stored this much of a log.
    Holds(Origin, u64),
}

/// What a node tells the whole mesh of itself. The newest replaces all before it, and none is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Beacon {
    pub origin: Origin,
    pub version: u64,
    /// The members that it has a link to, other than by relay, and whether it wants that link for its own sake.
    pub links: BTreeMap<NodeId, bool>,
    /// Its agents' names and states.
    pub agents: Arc<Topology>,
}

/// The origin and version stand outside too, so that a copy that is already known costs no check.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SignedBeacon {
    pub origin: Origin,
    pub version: u64,
    bytes: Vec<u8>,
    signature: Vec<u8>,
}

impl SignedBeacon {
    const CONTEXT: &[u8] = b"zynk beacon";

    pub fn sign(key: &Identity, beacon: &Beacon) -> Self {
        let bytes = frame::encode(beacon);
        Self {
            origin: beacon.origin,
            version: beacon.version,
            signature: key.sign(&[Self::CONTEXT, &bytes].concat()),
            bytes,
        }
    }

    pub fn open(&self) -> Option<Beacon> {
        let is_signed = self.bytes.len() <= MAX_BEACON
            && verify(self.origin.node, &[Self::CONTEXT, &self.bytes].concat(), &self.signature);
        let beacon: Beacon = frame::decode(is_signed.then_some(&self.bytes)?).ok()?;
        ((beacon.origin, beacon.version) == (self.origin, self.version)).then_some(beacon)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Gossip {
    /// The sender, then its guests, with as much of their panes as the receiver may see.
    Views(Vec<NodeView>),
    Beacon(Arc<SignedBeacon>),
}

/// A packet of the failure detector, which members pass on to those that it cannot reach itself.
#[derive(Debug, Serialize, Deserialize)]
pub struct Probe {
    pub from: NodeId,
    pub to: NodeId,
    pub hops_left: u8,
    pub packet: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// Requests, exactly as on the node's socket.
    Calls,
    /// QUIC packets, each after its 16-bit length, for the last of these nodes, or for the receiver if there is none.
    Tunnel(Vec<NodeId>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_versions_agree_and_others_name_the_side_to_upgrade() {
        let release = |newest: u32| Versions { oldest: newest - 1, newest };
        let agree = |ours, theirs| release(ours).agree(release(theirs), ["gpu", "laptop"]).map_err(|error| error.next);
        assert_eq!([agree(2, 3), agree(3, 2)], [Ok(2), Ok(2)]);
        assert_eq!(
            [agree(2, 4), agree(4, 2)],
            ["gpu", "laptop"]
                .map(|older| Err(Some(format!("upgrade zynk on {older}; a node then takes `zynk node upgrade`"))))
        );
    }
}
