//! The mesh's nodes and participants.

use std::time::Duration;

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::agent::{Who, WhoAmI};
use zynk_protocol::calls::node::{Configure, Invite, Join, Leave, NodeList, Remove, Revoke, Tickets};
use zynk_protocol::info::node::{self as info, Detected, NodeInfo, ParticipantInfo, Presence};
use zynk_protocol::link::Route;
use zynk_protocol::log::Role;
use zynk_protocol::message::Participant;
use zynk_protocol::ticket::Ticket;
use zynk_protocol::topology::{NodeView, Pane};
use zynk_protocol::{Error, Result, address, ssh, text};

use super::sending;
use crate::api::Ending;
use crate::api::context::Context;
use crate::store::Durability;
use crate::store::tickets::{self, Terms};

const DEFAULT_TTL_MS: u64 = 10 * 60 * 1000;

fn role(messages_only: bool) -> Role {
    if messages_only { Role::MessagesOnly } else { Role::Member }
}

pub(crate) async fn configure(cx: &Context, call: Configure) -> Result<Reply> {
    cx.node.mesh.configure(call.name, call.listen).await.map(|()| Reply::Ok)
}

pub(crate) async fn list(cx: &Context, _: NodeList) -> Result<Reply> {
    let (mesh, roster, heads) = (&cx.node.mesh, cx.node.store.roster(), cx.node.store.heads());
    let node = |view: NodeView| {
        let (peer, is_me) = (mesh.peers.borrow().get(&view.id).cloned().unwrap_or_default(), view.id == mesh.id());
        let route = peer.link.as_ref().map_or(if is_me { Route::Local } else { Route::Relay }, |link| link.route);
        let route = view.online.then_some(route);
        let via = mesh.issuer_of(view.id).or(peer.path.first().copied()).filter(|_| route == Some(Route::Relay));
        NodeInfo {
            name: view.name,
            id: view.id,
            role: view.role,
            status: if view.online { Presence::Online } else { Presence::Offline },
            route,
            via: via.map(|via| roster.name_of(via)),
            rtt_ms: peer
                .link
                .as_ref()
                .filter(|_| view.online)
                .map(|link| link.connection.rtt().as_micros() as f64 / 1000.0),
            // What it has got from others since its link here ended is not known.
            behind: peer
                .exchange
                .filter(|_| peer.link.is_some() || !view.online)
                .map(|exchange| exchange.borrow().behind(&heads)),
            problem: peer.problem.filter(|_| !view.online).map(|problem| problem.message),
            version: roster
                .members
                .get(&view.id)
                .map(|member| text::line(&member.profile.version, 32))
                .unwrap_or_default(),
        }
    };
    Ok(Reply::NodeList { nodes: cx.node.views().into_iter().map(node).collect() })
}

pub(crate) async fn invite(cx: &Context, call: Invite) -> Result<Reply> {
    let (ttl, uses) = (Duration::from_millis(call.ttl_ms.unwrap_or(DEFAULT_TTL_MS)), call.uses.unwrap_or(1));
    let expires = jiff::Timestamp::now().checked_add(ttl).ok().filter(|_| uses > 0 && !ttl.is_zero());
    let expires =
        expires.ok_or_else(|| Error::invalid_params("a ticket needs at least one use, and a lifetime above zero"))?;
    if call.guest && call.messages_only || !call.guest && !call.to.is_empty() {
        return Err(Error::invalid_params("`to` goes with `guest`, and `messages_only` does not"));
    }
    // Each is bound to its node's key now, so that no node can later take the name.
    let bind = |to: &String| {
        let (node, name) = sending::split_address(cx, to)?;
        address::check_agent_name(name).or_else(|error| if name == address::USER { Ok(()) } else { Err(error) })?;
        Ok(format!("{name}@{node}"))
    };
    let addressees = call.to.iter().map(bind).collect::<Result<_>>()?;
    let role = if call.guest { Role::Guest } else { role(call.messages_only) };
    let (ticket, id) = cx.node.mesh.invite(Terms { role, expires, uses, addressees }, call.addresses).await?;
    Ok(Reply::NodeTicket { ticket: ticket.to_string(), id, expires_at: expires, addresses: ticket.addresses })
}

pub(crate) async fn join(cx: &Context, call: Join) -> Result<Reply> {
    let mut ticket: Ticket = call.ticket.parse()?;
    let ssh = call.ssh.map(|target| target.parse::<ssh::Target>()).transpose()?;
    ticket.addresses.extend(ssh.map(|target| format!("{}{target}", ssh::SCHEME)));
    let (issuer, role) = (ticket.issuer, cx.node.mesh.join(ticket, role(call.messages_only)).await?);
    Ok(Reply::NodeJoined { name: cx.node.name(), issuer: cx.node.store.roster().name_of(issuer), role })
}

/// An address that holds a node's key, with the node's name instead.
pub(super) fn readable(cx: &Context, bound: &str) -> String {
    let (name, node) = address::split(bound);
    format!(
        "{name}@{}",
        node.and_then(|node| cx.node.mesh.find(node).ok()).map_or("?".to_owned(), |node| cx.node.mesh.name_of(node))
    )
}

pub(crate) async fn tickets(cx: &Context, _: Tickets) -> Result<Reply> {
    let mut tickets = cx.node.store.read(|db| tickets::list(db, jiff::Timestamp::now())).await?;
    tickets.iter_mut().flat_map(|ticket| &mut ticket.to).for_each(|to| *to = readable(cx, to));
    Ok(Reply::NodeTickets { tickets })
}

pub(crate) async fn revoke(cx: &Context, Revoke { id }: Revoke) -> Result<Reply> {
    match cx.node.store.write(Durability::Synced, move |log| tickets::revoke(log, Some(&id))).await? {
        0 => Err(Error::new("ticket_not_found", "this node has no ticket with that id")
            .next("list them with `zynk node tickets`")),
        _ => Ok(Reply::Ok),
    }
}

pub(crate) async fn remove(cx: &Context, Remove { name }: Remove) -> Result<Reply> {
    cx.node.mesh.remove(cx.node.store.roster().find(&name)?).await.map(|()| Reply::Ok)
}

pub(crate) async fn leave(cx: &Context, _: Leave) -> Result<Reply> {
    let told = cx.node.mesh.leave().await?;
    cx.node.ending.send_replace(Some(Ending::Restart { program: None }));
    Ok(Reply::NodeLeft { told })
}

fn participant(cx: &Context, view: &NodeView, who: &Participant, pane: Option<&Pane>) -> ParticipantInfo {
    let qualified = |id: String| if view.id == cx.node.mesh.id() { id } else { format!("{id}@{}", view.name) };
    let facts = pane.map(|pane| pane.facts.clone()).unwrap_or_default();
    ParticipantInfo {
        name: if let Participant::Pane(_) = who { None } else { Some(who.to_string()) },
        node: view.name.clone(),
        address: format!("{who}@{}", view.name),
        online: view.online,
        agent: facts.agent.clone(),
        authoritative: facts.session.is_some(),
        detected: facts.agent.clone().map(|agent| Detected { agent, source: "detection".to_owned() }),
        pane_id: pane.map(|pane| qualified(pane.id.to_string())),
        terminal_id: pane.map(|pane| pane.terminal),
        workspace_id: pane.map(|pane| qualified(pane.id.workspace.to_string())),
        tab_id: pane.map(|pane| qualified(pane.tab.to_string())),
        agent_status: Some(facts.status).filter(|_| view.online).unwrap_or_default(),
        agent_session: facts.session.clone(),
        cwd: facts.foreground_cwd.clone().or_else(|| facts.cwd.clone()),
        waiting_messages: facts.waiting,
    }
}

pub(crate) async fn who(cx: &Context, _: Who) -> Result<Reply> {
    let (roster, mut participants) = (cx.node.store.roster(), Vec::new());
    // A caller without control learns of each node's agents from that node, as far as it allows.
    let trusted = cx.check(zynk_protocol::calls::Right::Control).is_ok();
    for view in cx.node.views().into_iter().filter(|view| view.role != Role::Guest) {
        let seated = view.topology.panes().filter(|pane| pane.is_participant());
        participants
            .extend(seated.map(|pane| participant(cx, &view, &pane.participant(), Some(pane).filter(|_| trusted))));
        // Of a node that has not been heard since this one started, only the names are known.
        let names = roster.members.get(&view.id).into_iter().flat_map(|member| &member.names);
        let unheard = names.filter(|_| !view.online && view.topology.workspaces.is_empty());
        participants.extend(unheard.map(|name| participant(cx, &view, &Participant::Named(name.clone()), None)));
    }
    if let Some(guest) = &cx.guest {
        participants.retain(|found| guest.addressees.iter().any(|to| readable(cx, to) == found.address));
    }
    Ok(Reply::ZynkWhoResult { count: participants.len(), socket_namespace: cx.node.socket(), participants })
}

pub(crate) async fn whoami(cx: &Context, _: WhoAmI) -> Result<Reply> {
    let origin = cx.origin();
    Ok(Reply::ZynkWhoamiResult(info::WhoAmI {
        participant: participant(cx, &cx.node.views()[0], &origin.participant()?, origin.pane.as_ref()),
        identity_verification: origin.verification().to_owned(),
        runtime_session_id: cx.node.store.origin.incarnation,
        socket_namespace: cx.node.socket(),
    }))
}
