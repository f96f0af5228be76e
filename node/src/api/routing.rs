//! Finds the node that a call is meant for, and carries it there.

use quinn::{RecvStream, SendStream};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use zynk_protocol::address;
use zynk_protocol::calls::agent::AgentPrompt;
use zynk_protocol::calls::team::{Handoff, Spawn};
use zynk_protocol::calls::{Call, Reply, Request, Response, Right, Scope};
use zynk_protocol::ids::{NodeId, PaneId};
use zynk_protocol::log::Role;
use zynk_protocol::topology::{Pane, Topology};
use zynk_protocol::{Error, Result};

use super::context::{Caller, Context};
use super::dispatch;

pub(super) const MAX_RESPONSE: u64 = 256 << 20;

fn is_id_key(key: &str) -> bool {
    ["pane_id", "tab_id", "workspace_id"].iter().any(|id| key.ends_with(id))
}

/// Visits each id in a JSON object. Messages hold ids of any node, and are left as they are.
fn each_id(object: &mut serde_json::Map<String, Value>, visit: &mut impl FnMut(&str, &mut String)) {
    for (key, value) in object {
        match value {
            _ if ["message", "messages", "results"].contains(&key.as_str()) => {}
            Value::String(id) if is_id_key(key) || key == "target" => visit(key, id),
            Value::Object(inner) => each_id(inner, visit),
            Value::Array(ids) if key == "workspace_ids" => {
                for id in ids {
                    if let Value::String(id) = id {
                        visit(key, id);
                    }
                }
            }
            Value::Array(items) => {
                items.iter_mut().filter_map(Value::as_object_mut).for_each(|inner| each_id(inner, visit))
            }
            _ => {}
        }
    }
}

/// Puts `@NODE` on each id that names no node yet.
pub(super) fn qualify(value: &mut Value, node: &str) {
    if let Some(object) = value.as_object_mut() {
        each_id(object, &mut |_, id| id.extend(["@", node].into_iter().take(if id.contains('@') { 0 } else { 2 })));
    }
}

pub(super) fn ambiguous(target: &str, candidates: &[String]) -> Error {
    Error::new("agent_target_ambiguous", format!("{target} could be any of: {}", candidates.join(", ")))
        .next("use one of those addresses")
}

/// The pane with this id or name, or else the only one with this kind of agent.
pub(super) fn find_in<'a>(topology: &'a Topology, target: &str, node: &str) -> Result<Option<&'a Pane>> {
    match (topology.find(target), &topology.of_kind(target).collect::<Vec<_>>()[..]) {
        (Some(pane), _) | (None, &[pane]) => Ok(Some(pane)),
        (None, []) => Ok(None),
        (None, many) => Err(ambiguous(
            target,
            &many.iter().map(|pane| format!("{}@{node}", pane.participant())).collect::<Vec<_>>(),
        )),
    }
}

impl Context {
    /// A bare id is local. A bare name is local if it exists here, and otherwise must be unique in the mesh.
    pub(super) fn node_of(&self, target: &str) -> Result<NodeId> {
        let (me, roster) = (self.node.mesh.id(), self.node.store.roster());
        let holds = |topology: &Topology| topology.find(target).is_some() || topology.of_kind(target).next().is_some();
        if target == address::USER
            || target.parse::<PaneId>().is_ok()
            || roster.members.len() == 1
            || holds(&self.topology())
        {
            return Ok(me);
        }
        let mut views = self.node.views();
        views.retain(|view| view.role != Role::Guest);
        let mut holders: Vec<_> = views.iter().filter(|view| holds(&view.topology) && view.online).collect();
        // A name whose agent is away is still an address.
        let away = |view: &&zynk_protocol::topology::NodeView| {
            roster.members.get(&view.id).is_some_and(|member| member.names.contains(target))
        };
        holders.extend(views.iter().filter(away).filter(|view| !holds(&view.topology) || !view.online));
        match holders[..] {
            [] => Ok(me),
            _ if holders.iter().any(|view| view.id == me) => Ok(me),
            [view] => Ok(view.id),
            _ => Err(ambiguous(
                target,
                &holders.iter().map(|view| format!("{target}@{}", view.name)).collect::<Vec<_>>(),
            )),
        }
    }

    /// The other node on which the request is to run, if any. Takes each `@NODE` off its ids.
    pub(super) fn destination(&self, request: &mut Request) -> Result<Option<NodeId>> {
        // These send a message, which starts on the caller's node whichever node it is for.
        if [AgentPrompt::METHOD, Spawn::METHOD, Handoff::METHOD].contains(&request.method.as_str()) {
            return Ok(None);
        }
        let (roster, mesh, me) = (self.node.store.roster(), &self.node.mesh, self.node.mesh.id());
        let right = dispatch::right_of(&request.method).unwrap_or(Right::Local);
        match (roster.host, self.caller) {
            (Some(issuer), Caller::Local(_)) if right.admits_guests() => return Ok(Some(issuer)),
            // A guest is told nothing of other nodes, not even by an error.
            _ if self.guest.is_some() => return Ok(None),
            _ => {}
        }
        let mut named: Vec<_> = request.scope.node.take().iter().map(|node| mesh.find(node)).collect();
        let mut bare = None;
        each_id(&mut request.params, &mut |key, id| match address::split(id) {
            (target, Some(node)) => {
                named.push(mesh.find(node));
                id.truncate(target.len());
            }
            _ if key == "target" || key == "pane_id" => bare = Some(id.clone()),
            _ => {}
        });
        let named = named.into_iter().collect::<Result<Vec<_>>>()?;
        let node = match (named.first(), bare, self.caller) {
            (Some(first), ..) if named.iter().any(|other| other != first) => {
                return Err(Error::invalid_params("the ids of one call must all be on one node"));
            }
            (Some(node), ..) => *node,
            (None, Some(target), Caller::Local(_)) => self.node_of(&target)?,
            _ => me,
        };
        // A call that was passed on would arrive with this node's rights instead of its caller's.
        if node != me && matches!(self.caller, Caller::Peer(_)) {
            roster
                .guest(node)
                .ok_or_else(|| Error::new("forbidden", "a node passes on calls only to its own guests"))?;
            dispatch::admit(
                self,
                &format!("{} on {}", zynk_protocol::text::line(&request.method, 80), roster.name_of(node)),
                Right::Control,
            )?;
        }
        Ok(Some(node).filter(|node| *node != me))
    }

    /// The answer of that node, unless it is this one.
    pub(super) async fn elsewhere(&self, node: NodeId, call: &impl Call) -> Result<Option<Reply>> {
        if node == self.node.mesh.id() {
            return Ok(None);
        }
        let request =
            Request::new(String::new(), call, Scope { session: self.scope.session.clone(), ..Scope::default() });
        serde_json::from_value(self.forward(node, request).await?).map(Some).map_err(Error::internal)
    }

    /// Opens a stream to another node with a request that takes its connection over.
    pub(super) async fn hand_over(&self, node: NodeId, mut request: Request) -> Result<(SendStream, RecvStream)> {
        let (mut send, receive) = self.node.mesh.visit(node).await?;
        request.scope.node = Some(node.to_string());
        send.write_all(request.to_line().as_bytes()).await.map_err(|_| self.node.mesh.unreachable(node))?;
        Ok((send, receive))
    }

    /// Runs a request on another node. The ids in its answer gain `@NODE`, so that they can be used from here.
    pub(super) async fn forward(&self, node: NodeId, request: Request) -> Result<Value> {
        let scope = Scope { session: request.scope.session.clone(), ..Scope::default() };
        let exchange = async {
            let ((_send, receive), mut line) =
                (self.hand_over(node, Request { scope, ..request }).await?, String::new());
            match BufReader::new(receive.take(MAX_RESPONSE)).read_line(&mut line).await {
                Ok(1..) => Response::<Value>::parse(&line)?.outcome(),
                _ => Err(self.node.mesh.unreachable(node)),
            }
        };
        let (mut result, name) = (self.within(None, "the other node", exchange).await?, self.node.mesh.name_of(node));
        qualify(&mut result, &name);
        Ok(result)
    }
}
