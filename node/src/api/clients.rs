//! The attached clients, and which of them is in use.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{mpsc, watch};
use zynk_protocol::attach::{Notice, ToClient};
use zynk_protocol::ids::TerminalId;

use zynk_protocol::message::Participant;

use super::Node;
use crate::pane::{ClientId, Surroundings};
use crate::store::Happening;

struct Client {
    id: ClientId,
    session: String,
    watching: Vec<TerminalId>,
    /// Bounded: a client that has stalled misses notices.
    outbox: mpsc::Sender<ToClient>,
}

#[derive(Default)]
pub(crate) struct Clients {
    /// The one that was used last comes last.
    all: watch::Sender<Vec<Client>>,
    made: AtomicU64,
    /// The source of the agent view, and the view as JSON.
    view: watch::Sender<Option<(String, String)>>,
}

impl Clients {
    /// Attaching does not make a client the one in use. Using it does.
    pub(super) fn add(&self, session: String) -> (ClientId, mpsc::Receiver<ToClient>) {
        let (id, (outbox, notices)) = (ClientId(self.made.fetch_add(1, Ordering::Relaxed)), mpsc::channel(32));
        if let Some((_, view)) = &*self.view.borrow() {
            let _ = outbox.try_send(ToClient::Notice(Notice::AgentView(Some(view.clone()))));
        }
        self.all.send_modify(|all| all.insert(0, Client { id, session, watching: Vec::new(), outbox }));
        (id, notices)
    }

    pub(super) fn set_view(&self, view: Option<(String, String)>) {
        self.tell_all(None, || ToClient::Notice(Notice::AgentView(view.clone().map(|(_, whole)| whole))));
        self.view.send_replace(view);
    }

    pub(super) fn view_source(&self) -> Option<String> {
        self.view.borrow().as_ref().map(|(source, _)| source.clone())
    }

    pub(super) fn remove(&self, id: ClientId) {
        self.all.send_modify(|all| all.retain(|client| client.id != id));
    }

    pub(crate) fn any(&self) -> bool {
        !self.all.borrow().is_empty()
    }

    pub(super) fn show(&self, terminal: TerminalId) -> bool {
        self.all.borrow().iter().any(|client| client.watching.contains(&terminal))
    }

    pub(super) fn is_in_use(&self, id: ClientId) -> bool {
        self.all.borrow().last().is_some_and(|client| client.id == id)
    }

    pub(super) fn used(&self, id: ClientId) {
        self.all.send_modify(|all| all.sort_by_key(|client| client.id == id));
    }

    pub(super) fn set_watching(&self, id: ClientId, terminals: Vec<TerminalId>) {
        self.all.send_modify(|all| {
            all.iter_mut().find(|client| client.id == id).map_or((), |client| client.watching = terminals)
        });
    }

    /// Tells that client, or else the one in use in the session. Returns whether there is one.
    pub(super) fn tell(&self, id: Option<ClientId>, session: &str, notice: Notice) -> bool {
        let all = self.all.borrow();
        let client = all.iter().rfind(|client| id.map_or(client.session == session, |id| client.id == id));
        client.is_some_and(|client| client.outbox.try_send(ToClient::Notice(notice)).is_ok())
    }

    pub(super) fn tell_all(&self, session: Option<&str>, message: impl Fn() -> ToClient) {
        for client in self.all.borrow().iter().filter(|client| session.is_none_or(|session| client.session == session))
        {
            let _ = client.outbox.try_send(message());
        }
    }

    /// A pane's bells and copies go to the client last used of those that show it, or else to the one in use.
    pub(crate) async fn pass_on_notices(&self, around: &Surroundings) {
        let mut notices = around.notices.subscribe();
        loop {
            let (terminal, notice) = match notices.recv().await {
                Ok(received) => received,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            let all = self.all.borrow();
            let showing =
                all.iter().rfind(|client| terminal.is_some_and(|terminal| client.watching.contains(&terminal)));
            showing.or(all.last()).map(|client| client.outbox.try_send(ToClient::Notice(notice)));
        }
    }
}

impl Node {
    /// Tells every client of mail for the user. Of several that come at once, it names the last.
    pub(crate) async fn announce_mail(&self) {
        let mut happenings = self.store.news.happenings.subscribe();
        loop {
            let mail = happenings.recv().await.unwrap_or_default().iter().rev().find_map(|happening| match happening {
                Happening::Sent(sent) if (sent.to.node, &sent.to.who) == (self.mesh.id(), &Participant::User) => {
                    Some(sent.id)
                }
                _ => None,
            });
            mail.inspect(|id| self.clients.tell_all(None, || ToClient::Notice(Notice::Mail(*id))));
        }
    }
}
