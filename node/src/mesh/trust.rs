//! Who is let in and put out, and what each node may ask of this one.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;
use zynk_protocol::calls::Right;
use zynk_protocol::config::AllowControl;
use zynk_protocol::ids::{NodeId, random};
use zynk_protocol::link::Join;
use zynk_protocol::log::{Admission, Profile, Record, Role};
use zynk_protocol::message::{Status, Step};
use zynk_protocol::ticket::Ticket;
use zynk_protocol::{Error, Result};

use super::handshake::DEADLINE;
use super::ways::Way;
use super::{Mesh, address, settings};
use crate::store::messages::{self, Order, Selection};
use crate::store::tickets::{self, Terms};
use crate::store::{Durability, Log};

/// What another node is to this one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Stranger,
    Guest,
    Messages,
    Control,
}

pub(crate) fn removed() -> Error {
    Error::new("node_removed", "this node was removed from the mesh")
        .next("run `zynk node leave`, and join again with a new ticket")
}

impl Access {
    pub(crate) fn has(self, right: Right) -> bool {
        match self {
            Self::Stranger => false,
            Self::Guest => right.admits_guests(),
            Self::Messages => matches!(right, Right::Reader | Right::Member),
            Self::Control => matches!(right, Right::Reader | Right::Member | Right::Control),
        }
    }
}

impl Mesh {
    pub(crate) fn access(&self, node: NodeId) -> Access {
        let roster = self.store.roster();
        let is_allowed = || match &self.ports.config.borrow().mesh.allow_control {
            AllowControl::All(all) => *all,
            AllowControl::Only(names) => names.iter().any(|name| roster.find(name) == Ok(node)),
        };
        match roster.members.get(&node) {
            None => Access::Stranger,
            Some(member) if member.guest.is_some() => Access::Guest,
            Some(member) if member.control && is_allowed() => Access::Control,
            Some(_) => Access::Messages,
        }
    }

    /// Waits until a node may do more or less than `access`.
    pub(crate) async fn access_changed(&self, node: NodeId, access: Access) {
        let (mut roster, mut config) = (self.store.news.roster.subscribe(), self.ports.config.clone());
        while self.access(node) == access {
            let _ = tokio::select! { changed = roster.changed() => changed, changed = config.changed() => changed };
        }
    }

    fn check_not_a_guest(&self) -> Result<()> {
        self.store.roster().host.map_or(Ok(()), |_| {
            Err(Error::new("forbidden", "this node is a guest").next("end that with `zynk node leave`"))
        })
    }

    /// Returns the ticket and its id.
    pub(crate) async fn invite(self: &Arc<Self>, terms: Terms, addresses: Vec<String>) -> Result<(Ticket, String)> {
        self.check_not_a_guest()?;
        addresses.iter().try_for_each(|address| address::check(address))?;
        self.ensure_listening(&address::DEFAULTS).await?;
        let (secret, role) = (random(), terms.role);
        let id = self
            .store
            .write(Durability::Synced, move |log| tickets::issue(log, &secret, &terms, Timestamp::now()))
            .await?;
        let addresses = if addresses.is_empty() { self.profile().addresses } else { addresses };
        Ok((Ticket { issuer: self.id(), secret, role, addresses }, id))
    }

    /// Returns once the two nodes know each other's agents. `role` may give up what the ticket would allow.
    pub(crate) async fn join(self: &Arc<Self>, ticket: Ticket, role: Role) -> Result<Role> {
        let (issuer, roster, is_guest) = (ticket.issuer, self.store.roster(), ticket.role == Role::Guest);
        if issuer == self.id() {
            return Err(Error::new("invalid_ticket", "this node issued that ticket")
                .next("run `zynk node join` on the other machine"));
        } else if !(is_guest && roster.host == Some(issuer)) {
            self.check_not_a_guest()?;
            if is_guest && roster.members.len() > 1 {
                return Err(Error::new("forbidden", "a member of a mesh cannot also be a guest")
                    .next("give the job a ZYNK_HOME of its own"));
            }
        }
        // Nobody dials a guest, so it takes any port.
        self.ensure_listening(&address::DEFAULTS[if is_guest { 2.. } else { 0.. }]).await?;
        let (greeted, welcome) =
            self.dial(issuer, Way::to(&ticket.addresses), Some(Join { secret: ticket.secret, role })).await?;
        let joined_as = welcome.joined_as.unwrap_or(role).max(role).max(ticket.role);
        let profile = Profile { addresses: ticket.addresses, ..welcome.profile };
        let admissions = [
            Admission { node: issuer, role: if is_guest { role } else { Role::Member }, profile },
            Admission { node: self.id(), role: joined_as, profile: self.profile() },
        ];
        let record = move |log: &mut Log| {
            admissions.into_iter().try_for_each(|admission| log.append(&Record::Admission(admission), None))
        };
        let joining = self.joining.lock().await;
        self.store.write(Durability::Synced, record).await?;
        self.peer(issuer).await.call(|peer| peer.connected(greeted)).await?;
        drop(joining);
        timeout(DEADLINE, self.linked(issuer)).await.map(|_| joined_as).map_err(|_| self.unreachable(issuer))
    }

    pub(crate) async fn remove(&self, node: NodeId) -> Result<()> {
        let roster = self.store.roster();
        if roster.guest(node).is_some() {
            return self.store.write(Durability::Synced, move |log| tickets::expel(log, node)).await;
        } else if node == self.id() {
            return Err(Error::invalid_params("that is this node").next("use `zynk node leave`"));
        } else if roster.members[&self.id()].role != Role::Member {
            return Err(
                Error::new("forbidden", "only a node with control may remove another").next("run this on such a node")
            );
        }
        tracing::info!("{} is removed", roster.name_of(node));
        self.store.write(Durability::Synced, move |log| log.remove(node)).await
    }

    /// Takes a new key, which holds from the next start. Returns whether a member has heard that the old one is out.
    ///
    /// A copy of a running node leaves without a word, since that would remove the original too.
    pub(crate) async fn leave(&self) -> Result<bool> {
        let (me, roster) = (self.id(), self.store.roster());
        if roster.members.values().filter(|member| member.guest.is_none()).count() == 1 {
            return Err(Error::new("not_a_member", "this node is in no mesh"));
        }
        let tells = roster.host.is_none() && !self.doubts.borrow().twin;
        let part = self.store.write(Durability::Synced, move |log| {
            tickets::revoke(log, None)?;
            if !tells {
                return Ok(());
            }
            for message in
                Selection::default().for_node(me).status(Status::Queued).envelopes(&log.db, Order::Arrival, None)?
            {
                let _ = messages::advance(log, message.envelope.id, Step::Failed("its node left the mesh".to_owned()))?;
            }
            log.remove(me)
        });
        part.await?;
        let own: Vec<_> = self.store.heads().into_iter().filter(|(origin, _)| origin.node == me).collect();
        let mut confirmations = tokio::task::JoinSet::new();
        for mut exchange in self
            .peers
            .borrow()
            .values()
            .filter(|peer| tells && peer.link.is_some())
            .filter_map(|peer| peer.exchange.clone())
        {
            let own = own.clone();
            confirmations.spawn(async move { exchange.wait_for(|exchange| exchange.behind(&own) == 0).await.is_ok() });
        }
        // A member that has stored the removal may hang up before it has said so.
        let told = timeout(Duration::from_secs(5), confirmations.join_next()).await.is_ok_and(|ended| ended.is_some());
        settings::replace_identity(&self.folder).map(|_| told || !tells)
    }
}
