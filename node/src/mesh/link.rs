//! The traffic on one link: logs and gossip in both directions, probes, and the peer's calls and tunnels.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};

use quinn::{Connection, RecvStream, SendStream};
use tokio::sync::watch;
use zynk_protocol::frame::{self, MAX_FRAME};
use zynk_protocol::ids::NodeId;
use zynk_protocol::link::{Gossip, MAX_HELLO, Purpose, Route, Sync};

use super::handshake::Greeted;
use super::sync::Exchange;
use super::{Linked, Mesh, Visit};
use crate::store::Durability;

const MAX_GUEST_FRAME: usize = 256 << 10;

/// Each part of a link runs until it fails. `InvalidData` is a breach of the protocol.
type Ended = io::Result<Infallible>;

fn breach(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

struct Link<'a> {
    mesh: &'a Arc<Mesh>,
    node: NodeId,
    connection: Connection,
    route: Route,
    /// Between a guest and its issuer there are only views and calls.
    is_full: bool,
    /// Gone once another link speaks for the peer.
    current: Weak<()>,
    /// The newest beacon of each node that the peer is known to have.
    beacons: watch::Sender<HashMap<NodeId, u64>>,
}

/// Returns why the link ended. The connection itself stays for as long as calls are using it, unless the peer is at fault.
pub(super) async fn run(
    mesh: &Arc<Mesh>,
    node: NodeId,
    Greeted { connection, send, receive, .. }: Greeted,
    current: Weak<()>,
) -> io::Error {
    let ((route, tunnel_ended), roster) = (mesh.switch.route(connection.remote_address()), mesh.store.roster());
    let is_full = roster.guest(node).is_none() && roster.host.is_none();
    let link =
        Link { mesh, node, connection: connection.clone(), route, is_full, current, beacons: Default::default() };
    let exchange = watch::Sender::new(Exchange::open(node, if is_full { mesh.store.heads() } else { Vec::new() }));
    let Err(cause) = tokio::select! {
        ended = link.send_entries(send, &exchange), if is_full => ended,
        ended = link.receive_entries(receive, &exchange), if is_full => ended,
        ended = link.take_probes(), if is_full => ended,
        ended = link.tell() => ended,
        ended = link.listen() => ended,
        ended = link.take_streams() => ended,
        () = tunnel_ended => Err(io::Error::new(ErrorKind::ConnectionAborted, "its tunnel ended")),
    };
    let reason = connection.close_reason().map(io::Error::other);
    if matches!(cause.kind(), ErrorKind::InvalidData | ErrorKind::ConnectionAborted) {
        connection.close(0_u8.into(), b"");
    }
    reason.unwrap_or(cause)
}

impl Link<'_> {
    /// The peer may move while the link is up. If this side then moves too, quinn falls back to the old address and forgets the new.
    fn note_address(&self) {
        let address = Some(self.connection.remote_address()).filter(|_| self.route == Route::Direct);
        self.mesh.peers.send_if_modified(|peers| {
            let peer = peers.entry(self.node).or_default();
            address.is_some() && std::mem::replace(&mut peer.seen_at, address) != address
        });
    }

    async fn send_entries(&self, mut send: SendStream, exchange: &watch::Sender<Exchange>) -> Ended {
        // Keys and calls go ahead of a catch-up.
        let _ = send.set_priority(-1);
        let (store, mut heard) = (&self.mesh.store, exchange.subscribe());
        let mut heads = store.news.heads.subscribe();
        let change = |edit: &mut dyn FnMut(&mut Exchange)| {
            exchange.send_if_modified(|exchange| {
                edit(exchange);
                false
            })
        };
        loop {
            heads.mark_unchanged();
            heard.mark_unchanged();
            let mut bytes = Vec::new();
            change(&mut |exchange| exchange.take_replies().iter().for_each(|reply| frame::append(reply, &mut bytes)));
            let next = exchange.borrow().next(&store.heads());
            if let Some((origin, held)) = next {
                let entries = store.entries_after(origin, held).await.map_err(io::Error::other)?;
                if entries.is_empty() {
                    return Err(io::Error::other("the store lacks entries that it lists"));
                }
                change(&mut |exchange| exchange.sending(&entries));
                frame::append(&Sync::Entries(entries), &mut bytes);
            }
            match bytes.is_empty() {
                false => send.write_all(&bytes).await?,
                true => tokio::select! { changed = heads.changed() => changed, changed = heard.changed() => changed }
                    .map_err(io::Error::other)?,
            }
        }
    }

    /// One batch is stored before the next is read, so a long catch-up takes little memory.
    async fn receive_entries(&self, mut receive: RecvStream, exchange: &watch::Sender<Exchange>) -> Ended {
        let (mesh, store) = (self.mesh, &self.mesh.store);
        let held =
            |origin| store.news.heads.borrow().iter().find_map(|(own, length)| (*own == origin).then_some(*length));
        loop {
            let (frame, was_following) =
                (frame::read(&mut receive, MAX_FRAME).await?, exchange.borrow().is_following());
            self.note_address();
            let mut heard = Ok(Vec::new());
            exchange.send_modify(|exchange| heard = exchange.hear(frame));
            let entries = heard.map_err(breach)?;
            let last = entries.last().map(|last| (last.origin, last.seq));
            if let Some((origin, length)) = last {
                let is_genuine = held(origin) >= Some(length)
                    || store
                        .write(Durability::Written, move |log| log.ingest(&entries))
                        .await
                        .map_err(io::Error::other)?;
                if !is_genuine {
                    return Err(breach("it sent an entry that its origin did not sign"));
                }
                exchange.send_modify(|exchange| exchange.stored(origin, held(origin).unwrap_or(length)));
            }
            if !was_following && self.current.strong_count() > 0 {
                mesh.peers
                    .send_modify(|peers| peers.entry(self.node).or_default().exchange = Some(exchange.subscribe()));
            }
            if !was_following || last.is_some_and(|(origin, _)| origin.node == mesh.id()) {
                mesh.doubt(|doubts| {
                    doubts.has_lost = doubts.lost.update(store.origin, &exchange.borrow().held, &store.heads())
                });
            }
        }
    }

    async fn tell(&self) -> Ended {
        let (mesh, mut send, mut told) = (self.mesh, self.connection.open_uni().await?, Vec::new());
        let (mut topology, mut config) = (mesh.ports.topology.clone(), mesh.ports.config.clone());
        let (mut roster, mut guests, mut beacons) =
            (mesh.store.news.roster.subscribe(), mesh.guests_changed.subscribe(), mesh.beacons.subscribe());
        let mut only_beacons = false;
        loop {
            let mut bytes = Vec::new();
            if let Some(views) = (!only_beacons).then(|| mesh.views_for(self.node)).filter(|views| *views != told) {
                frame::append(&Gossip::Views(views.clone()), &mut bytes);
                told = views;
            }
            self.beacons.send_modify(|known| {
                for (node, beacon) in beacons.borrow_and_update().iter().filter(|_| self.is_full) {
                    if known.get(node).is_none_or(|known| *known < beacon.version) {
                        known.insert(*node, beacon.version);
                        frame::append(&Gossip::Beacon(beacon.clone()), &mut bytes);
                    }
                }
            });
            send.write_all(&bytes).await?;
            only_beacons = tokio::select! {
                changed = topology.changed() => changed.map(|()| false),
                changed = config.changed() => changed.map(|()| false),
                changed = roster.changed() => changed.map(|()| false),
                changed = guests.changed() => changed.map(|()| false),
                changed = beacons.changed(), if self.is_full => changed.map(|()| true),
            }
            .map_err(io::Error::other)?;
        }
    }

    /// A peer counts as linked from its first view on, so that its agents are known by then.
    async fn listen(&self) -> Ended {
        let (mesh, mut receive) = (self.mesh, self.connection.accept_uni().await?);
        let is_guest = mesh.store.roster().guest(self.node).is_some();
        loop {
            match frame::read(&mut receive, if is_guest { MAX_GUEST_FRAME } else { MAX_FRAME }).await? {
                Gossip::Views(_) if self.current.strong_count() == 0 => {}
                Gossip::Views(views) => {
                    let (own, guests) = views.split_first().ok_or_else(|| breach("it sent no view of itself"))?;
                    mesh.update_peer(self.node, |peer| {
                        peer.link = Some(Linked { connection: self.connection.clone(), route: self.route });
                        (peer.topology, peer.withholds_control, peer.problem) =
                            (own.topology.clone(), !own.control, None);
                        peer.guests = if self.is_full { guests.to_vec() } else { Vec::new() };
                    });
                }
                Gossip::Beacon(beacon) if self.is_full => {
                    let (node, version) = (beacon.origin.node, beacon.version);
                    if mesh.membership().call(|membership| membership.hear(beacon)).await == Ok(false) {
                        return Err(breach("it sent a beacon that its origin did not sign"));
                    }
                    let is_kept = mesh.beacons.borrow().contains_key(&node);
                    self.beacons.send_modify(|known| {
                        known.extend(Some((node, version)).filter(|_| is_kept && known.get(&node) < Some(&version)))
                    });
                }
                Gossip::Beacon(_) => return Err(breach("it sent a beacon, and is no member")),
            }
        }
    }

    async fn take_probes(&self) -> Ended {
        loop {
            let probe = frame::decode(&self.connection.read_datagram().await?)?;
            self.note_address();
            let _ = self.mesh.membership().call(|membership| membership.probe(probe)).await;
        }
    }

    /// QUIC bounds how many streams the peer has open.
    async fn take_streams(&self) -> Ended {
        loop {
            let ((send, mut receive), mesh, from, is_full) =
                (self.connection.accept_bi().await?, self.mesh.clone(), self.node, self.is_full);
            tokio::spawn(async move {
                match frame::read(&mut receive, MAX_HELLO).await {
                    Ok(Purpose::Calls) => drop(mesh.ports.visits.send(Visit { from: Some(from), send, receive }).await),
                    Ok(Purpose::Tunnel(path)) if is_full => mesh.relay(path, send, receive).await,
                    _ => {}
                }
            });
        }
    }
}
