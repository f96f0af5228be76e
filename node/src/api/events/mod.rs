//! Numbers what happens, and keeps the latest of it for subscribers. Each reads at its own pace, and so costs no memory.

mod changes;
pub(super) mod subscriber;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use zynk_protocol::info::event::EventKind;
use zynk_protocol::topology::{AgentStatus, Topology};

use super::Node;
use super::context::Context;
use crate::store::Happening;

const MAX_BYTES: usize = 4 << 20;

/// Tens of thousands are kept, so none has room to spare.
#[derive(Default)]
pub(super) struct Event {
    /// `None` for a gap, which every subscriber is told of.
    pub(super) kind: Option<EventKind>,
    session: Option<Box<str>>,
    /// The ids that it is about, with a space between.
    about: Box<str>,
    status: Option<AgentStatus>,
    pub(super) line: Box<str>,
}

struct Recent {
    /// The number of the event before the first that is kept.
    before: u64,
    events: VecDeque<Arc<Event>>,
    bytes: usize,
}

impl Recent {
    fn last(&self) -> u64 {
        self.before + self.events.len() as u64
    }
}

pub(crate) struct Events {
    recent: watch::Sender<Recent>,
    /// What the events so far add up to.
    told: Mutex<Arc<Topology>>,
}

/// The event's line, less its number. Three kinds keep their dot and have no `type`, as in zynk 3.2.
fn shaped(kind: EventKind, mut data: Value) -> Value {
    use EventKind::*;
    if matches!(kind, PaneAgentStatusChanged | PaneOutputMatched | PaneScrollChanged) {
        return json!({ "event": kind, "data": data });
    }
    data["type"] = kind.as_str().replace('.', "_").into();
    json!({ "event": data["type"], "data": data })
}

fn gap(cause: &str) -> Value {
    json!({ "event": "events_gap", "data": { "type": "events_gap", "cause": cause } })
}

impl Events {
    /// Numbers start at the time in microseconds, so that one from an earlier run of the node shows as a gap.
    pub(crate) fn new(topology: Arc<Topology>) -> Self {
        let before = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        Self { recent: watch::Sender::new(Recent { before, events: VecDeque::new(), bytes: 0 }), told: topology.into() }
    }

    pub(super) fn last(&self) -> u64 {
        self.recent.borrow().last()
    }

    pub(super) fn emit(&self, kind: EventKind, session: Option<&str>, data: Value) {
        let holders = [&data, &data["workspace"], &data["tab"], &data["pane"], &data["layout"]];
        let ids = holders.iter().flat_map(|holder| {
            ["workspace_id", "tab_id", "pane_id", "previous_pane_id", "message_id"].map(|key| holder[key].as_str())
        });
        let (about, status) = (
            ids.flatten().collect::<Vec<_>>().join(" ").into(),
            data["agent_status"].as_str().and_then(|status| status.parse().ok()),
        );
        self.push(
            Event { kind: Some(kind), session: session.map(Box::from), about, status, line: Box::default() },
            shaped(kind, data),
        );
    }

    fn push(&self, event: Event, mut line: Value) {
        self.recent.send_modify(|recent| {
            line["seq"] = (recent.last() + 1).into();
            let line = Box::<str>::from(format!("{line}\n").as_str());
            recent.bytes += line.len();
            recent.events.push_back(Arc::new(Event { line, ..event }));
            while recent.bytes > MAX_BYTES
                && let Some(oldest) = recent.events.pop_front()
            {
                (recent.before, recent.bytes) = (recent.before + 1, recent.bytes - oldest.line.len());
            }
        });
    }
}

impl Context {
    /// Tells of what has changed in the workspaces since this was last called.
    pub(super) fn tell_changes(&self) {
        let (describe, events) = (self.describe(), &self.node.events);
        let before = std::mem::replace(
            &mut *events.told.lock().unwrap_or_else(PoisonError::into_inner),
            describe.topology.clone(),
        );
        if !Arc::ptr_eq(&before, &describe.topology) {
            changes::between(&before, &describe, &mut |kind, session, data| events.emit(kind, Some(session), data));
        }
    }

    /// Tells of something that a comparison of the workspaces would not show.
    pub(super) fn tell(&self, kind: EventKind, data: Value) {
        self.tell_changes();
        self.node.events.emit(kind, Some(self.session()), data);
    }

    /// A body is left out, so that one that is forgotten does not live on here.
    fn tell_of_message(&self, happening: &Happening) {
        let (kind, data) = match happening {
            Happening::Sent(sent) => {
                let (from, to) = (self.address_of(&sent.from), self.address_of(&sent.to));
                (
                    EventKind::MessageSent,
                    json!({ "message_id": sent.id, "conversation_id": sent.conversation, "from": from, "to": to, "message_type": sent.kind, "trace_id": sent.trace }),
                )
            }
            Happening::Stepped(id, status) => {
                (EventKind::MessageDelivery, json!({ "message_id": id, "delivery_status": status }))
            }
            Happening::Edited(id) => (EventKind::MessageEdited, json!({ "message_id": id })),
            Happening::Forgotten(id) => (EventKind::MessageForgotten, json!({ "message_id": id })),
        };
        self.node.events.emit(kind, None, data);
    }
}

/// Turns what the other modules publish into events.
pub(crate) fn keep_telling(node: &Arc<Node>) -> impl Future<Output = ()> + use<> {
    let (cx, mut changed) = (Context::of(node), node.workspaces.around.changed.subscribe());
    let (mut happenings, mut peers, mut online) =
        (node.store.news.happenings.subscribe(), node.mesh.peers.subscribe(), std::collections::BTreeSet::new());
    async move {
        loop {
            tokio::select! {
                _ = changed.changed() => cx.tell_changes(),
                received = happenings.recv() => match received {
                    Ok(all) => all.iter().for_each(|happening| cx.tell_of_message(happening)),
                    Err(RecvError::Lagged(_)) => {
                        cx.node.events.push(Event::default(), gap("messages came faster than they could be told"));
                    }
                    Err(RecvError::Closed) => return,
                },
                _ = peers.changed() => {
                    let known: Vec<_> = peers.borrow().keys().copied().collect();
                    let before = std::mem::replace(&mut online, known.into_iter().filter(|id| cx.node.mesh.is_online(*id)).collect());
                    for id in before.symmetric_difference(&online) {
                        let kind = if online.contains(id) { EventKind::NodeOnline } else { EventKind::NodeOffline };
                        cx.node.events.emit(kind, None, json!({ "node": cx.node.mesh.name_of(*id), "node_id": id }));
                    }
                }
            }
        }
    }
}
