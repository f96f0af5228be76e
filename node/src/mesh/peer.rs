//! One actor for each other node. It keeps the best link to it that can be had, for as long as one is needed.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::{Connection, ConnectionError};
use zynk_protocol::Error;
use zynk_protocol::ids::{Incarnation, NodeId};
use zynk_protocol::link::Route;

use super::chart::{Need, SMALL};
use super::handshake::Greeted;
use super::ways::broken;
use super::{Mesh, STOPPING, link};
use crate::actor::{Handle, State, Task};
use crate::store::{Durability, tickets};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(20);
/// Two links made within this time are taken as both sides dialling at once.
const CROSSING: Duration = Duration::from_secs(3);
/// A link is dropped only when it has been spare this long, by which time the chart has settled.
const SPARE: Duration = Duration::from_secs(10);
/// How long a guest may be without a link.
const GUEST_GRACE: Duration = Duration::from_secs(20);
/// A node that breaks the protocol is not heard for this long.
const PENALTY: Duration = Duration::from_secs(30);

struct Link {
    connection: Connection,
    incarnation: Incarnation,
    /// Less is better. Both sides rank two links alike, so both keep the same one when their dials cross.
    rank: (Route, bool),
    since: Instant,
    /// Dropped when the link is replaced.
    current: Arc<()>,
    _running: Task,
}

pub(super) struct Peer {
    me: Handle<Self>,
    mesh: Arc<Mesh>,
    node: NodeId,
    link: Option<Link>,
    need: (Need, Instant),
    dialling: Option<Task>,
    failures: u32,
    retry_at: Instant,
    shunned_until: Instant,
    /// When it is forgotten, if it is a guest and has no link by then.
    grace_ends: Instant,
    _watching: Task,
}

/// Doubles with each failure. `jitter`, from 0 to 1, keeps nodes from all coming back at once. In a large mesh many
/// seek the same node, so each does it more rarely.
fn backoff(failures: u32, members: usize, jitter: f32) -> Duration {
    (FIRST_RETRY * (1 << failures.min(16))).min(LAST_RETRY * members.div_ceil(SMALL) as u32).mul_f32(0.5 + jitter / 2.0)
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.link.iter().for_each(|link| link.connection.close(0_u8.into(), b"no longer in the mesh"));
    }
}

impl Peer {
    pub(super) fn new(me: Handle<Self>, mesh: Arc<Mesh>, node: NodeId) -> Self {
        let (mut needs, actor, now) = (mesh.needs.subscribe(), me.clone(), Instant::now());
        let watching = Task::spawn(async move {
            let mut last = None;
            while let Ok(next) =
                needs.wait_for(|needs| needs.get(&node).copied() != last).await.map(|needs| needs.get(&node).copied())
            {
                last = next;
                next.inspect(|&(need, has_path)| actor.cast(move |peer| peer.set_need(need, has_path)));
            }
        });
        mesh.update_peer(node, |peer| peer.link = None);
        let (need, grace_ends) = ((Need::Hold, now), now + GUEST_GRACE);
        Self {
            me,
            mesh,
            node,
            link: None,
            need,
            dialling: None,
            failures: 0,
            retry_at: now,
            shunned_until: now,
            grace_ends,
            _watching: watching,
        }
    }

    fn set_need(&mut self, need: Need, has_path: bool) {
        self.need = (need, Instant::now());
        // A dial that is under way knows nothing of the new path.
        if has_path && self.link.is_none() {
            (self.dialling, self.failures, self.retry_at) = (None, 0, self.shunned_until);
        }
    }

    pub(super) fn connected(&mut self, greeted: Greeted) {
        let (connection, incarnation, now) = (greeted.connection.clone(), greeted.incarnation, Instant::now());
        let address = connection.remote_address();
        let rank = (self.mesh.switch.route(address).0, greeted.dialled != (self.mesh.id() < self.node));
        let outranks = |link: &Link| link.rank < rank && link.incarnation == incarnation && now < link.since + CROSSING;
        if self.link.as_ref().is_some_and(outranks) || now < self.shunned_until {
            return connection.close(0_u8.into(), b"");
        }
        self.link.take_if(|old| old.incarnation != incarnation).inspect(|old| old.connection.close(0_u8.into(), b""));
        // A link that is merely replaced keeps the calls that it has, and takes more until the other side has moved too.
        if let Some(Link { current, _running: running, .. }) = self.link.take() {
            drop(current);
            tokio::spawn(async move {
                tokio::time::sleep(CROSSING).await;
                drop(running);
            });
        }
        let current = Arc::new(());
        let standing = Arc::downgrade(&current);
        let (me, mesh, node, id) = (self.me.clone(), self.mesh.clone(), self.node, connection.stable_id());
        let running = Task::spawn(async move {
            // A link comes up after this machine's own address has changed, too.
            let _ = mesh.record_profile().await;
            let cause = link::run(&mesh, node, greeted, standing).await;
            me.cast(move |peer| peer.dropped(id, &cause));
        });
        if rank.0 == Route::Direct {
            self.mesh.update_peer(node, |peer| peer.seen_at = Some(address));
        }
        self.link = Some(Link { connection, incarnation, rank, since: now, current, _running: running });
        self.retry_at = now + CROSSING;
    }

    fn dropped(&mut self, id: usize, cause: &io::Error) {
        let Some(link) = self.link.take_if(|link| link.connection.stable_id() == id) else { return };
        let now = Instant::now();
        self.failures = if now > link.since + CROSSING { 0 } else { self.failures };
        let has_stopped = matches!(link.connection.close_reason(), Some(ConnectionError::ApplicationClosed(close)) if close.reason == STOPPING);
        self.grace_ends = if has_stopped { now } else { now + GUEST_GRACE };
        self.mesh.update_peer(self.node, |peer| peer.link = None);
        if cause.kind() == io::ErrorKind::InvalidData {
            (self.shunned_until, self.failures) = (now + PENALTY, 0);
        }
        self.failed(broken(format!("the link dropped: {cause}")));
    }

    fn failed(&mut self, error: Error) {
        let roster = self.mesh.store.roster();
        let is_news = self
            .mesh
            .peers
            .borrow()
            .get(&self.node)
            .and_then(|peer| peer.problem.as_ref())
            .is_none_or(|last| last.code != error.code);
        if self.link.is_none() {
            if is_news && self.need.0 != Need::Spare {
                tracing::info!("{}: {error}", roster.name_of(self.node));
            }
            self.mesh.update_peer(self.node, |peer| peer.problem = Some(error));
        }
        let seekers = if self.need.0 == Need::Seek { roster.members.len() } else { 1 };
        self.retry_at = (Instant::now() + backoff(self.failures, seekers, fastrand::f32())).max(self.shunned_until);
        self.failures += 1;
    }

    fn dial(&mut self) {
        let (me, mesh, node, is_seeking) = (self.me.clone(), self.mesh.clone(), self.node, self.need.0 == Need::Seek);
        // A link that works is replaced only by a direct one.
        let is_upgrade = self.link.is_some();
        self.dialling = Some(Task::spawn(async move {
            let _turn = if is_seeking { mesh.seeking.acquire().await.ok() } else { None };
            drop(mesh.joining.lock().await);
            if !is_upgrade && me.call(|peer| peer.link.is_some()).await == Ok(true) {
                return me.cast(|peer| peer.dialling = None);
            }
            let ways = mesh.ways(node).into_iter().filter(|way| !is_upgrade || way.route() == Route::Direct).collect();
            let dialled = mesh.dial(node, ways, None).await;
            me.cast(|peer| {
                peer.dialling = None;
                match dialled {
                    Ok((greeted, _)) => peer.connected(greeted),
                    Err(error) => peer.failed(error),
                }
            });
        }));
    }
}

impl State for Peer {
    fn settle(&mut self) -> Option<Instant> {
        let (now, node) = (Instant::now(), self.node);
        if let Some(guest) = self.mesh.store.roster().guest(node) {
            let left = guest.expires.duration_since(jiff::Timestamp::now()).try_into().unwrap_or(Duration::ZERO);
            let ends = if self.link.is_some() { now + left } else { self.grace_ends.min(now + left) };
            if ends <= now {
                drop(self.mesh.store.write(Durability::Synced, move |log| tickets::expel(log, node)));
            }
            // The timer does not run while the machine sleeps, and a write may fail.
            return Some(if ends <= now { now + GUEST_GRACE } else { ends.min(now + GUEST_GRACE) });
        }
        match (self.link.as_ref().map(|link| link.rank.0), self.need) {
            (Some(_), (Need::Spare, since)) if now < since + SPARE => return Some(since + SPARE),
            (Some(_), (Need::Spare, _)) => {
                self.link = None;
                self.mesh.update_peer(node, |peer| peer.link = None);
            }
            (Some(Route::Direct), _) | (None, (Need::Hold | Need::Spare, _)) => {}
            _ if self.dialling.is_some() => {}
            _ if now < self.retry_at => return Some(self.retry_at),
            _ => self.dial(),
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_to_a_ceiling_and_is_spread() {
        let millis =
            |failures, members, jitter| (backoff(failures, members, jitter).as_secs_f64() * 1000.0).round() as u32;
        assert_eq!([millis(0, 2, 1.0), millis(3, 2, 1.0), millis(3, 2, 0.0)], [100, 800, 400]);
        assert_eq!([millis(u32::MAX, 2, 1.0), millis(u32::MAX, 80, 1.0)], [20_000, 200_000]);
    }
}
