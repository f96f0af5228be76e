//! `node doctor`: tries each way to each member, and says what is wrong in plain words.

use std::sync::Arc;

use tokio::sync::Semaphore;
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::node::Doctor;
use zynk_protocol::ids::NodeId;
use zynk_protocol::info::node::Finding;
use zynk_protocol::link::Route;
use zynk_protocol::{Error, Result, VERSION};

use crate::api::Node;
use crate::api::context::Context;
use crate::mesh::Way;

const AT_ONCE: usize = 64;

fn finding(node: &str, level: &str, text: String, next: Option<String>) -> Finding {
    Finding { node: node.to_owned(), level: level.to_owned(), text, next }
}

fn describe(node: &Node, way: &Way) -> String {
    match way {
        Way::Udp(address) => format!("UDP {address}"),
        Way::Relay(path) => format!("relay through {}", node.mesh.name_of(path[0])),
        Way::Ssh(target) => format!("ssh {target}"),
    }
}

fn of_this_node(node: &Node) -> Vec<Finding> {
    let (name, has_peers) = (node.name(), node.store.roster().members.len() > 1);
    let (level, text, next) = match (node.mesh.listening(), has_peers) {
        (None, false) => ("ok", "it is in no mesh, and has no open port".to_owned(), None),
        (None, true) => {
            ("problem", "its UDP port could not be opened".to_owned(), Some("zynk node start --listen 0.0.0.0:7577"))
        }
        (Some(port), _) if port.ip().is_loopback() => (
            "note",
            format!("it listens on {port}, which other machines cannot reach"),
            Some("zynk node start --listen 0.0.0.0:7577"),
        ),
        (Some(port), _) => ("ok", format!("it listens on UDP {port}"), None),
    };
    let troubles =
        node.mesh.doubts.borrow().pause().map(str::to_owned).into_iter().chain(node.store.news.error.borrow().clone());
    let troubles = troubles.map(|text| finding(&name, "problem", text, None));
    [finding(&name, level, text, next.map(str::to_owned))].into_iter().chain(troubles).collect()
}

async fn of_member(node: Arc<Node>, id: NodeId, turns: Arc<Semaphore>) -> Vec<Finding> {
    let (_turn, name, mut tries) = (turns.acquire().await, node.mesh.name_of(id), Vec::new());
    for way in node.mesh.ways(id) {
        let mesh = node.mesh.clone();
        tries.push(tokio::spawn(async move { (mesh.try_way(id, &way).await.map(|connection| connection.rtt()), way) }));
    }
    let (mut findings, mut answers) = (Vec::new(), false);
    for attempt in tries {
        let Ok((outcome, way)) = attempt.await else { continue };
        answers |= outcome.is_ok();
        findings.push(match outcome {
            Ok(rtt) => finding(
                &name,
                "ok",
                format!("{} answers in {:.1} ms", describe(&node, &way), rtt.as_secs_f64() * 1000.0),
                None,
            ),
            Err(Error { message, next, .. }) => {
                finding(&name, "note", format!("{} fails: {message}", describe(&node, &way)), next)
            }
        });
    }
    let route = node.mesh.link(id).map(|link| link.route);
    let (level, text, next) = match (node.mesh.is_online(id), node.mesh.unreachable(id)) {
        (true, _) if route == Some(Route::Direct) => ("ok", "it is linked directly".to_owned(), None),
        (true, _) if route.is_none() => ("ok", "it is reached through other members".to_owned(), None),
        (true, _) => {
            let next = "for a direct link, let UDP reach the port of either node";
            ("note", format!("it is linked by {}", route.unwrap_or(Route::Relay)), Some(next.to_owned()))
        }
        (false, refusal) if refusal.code != "node_unreachable" => {
            ("problem", format!("it refuses the link: {refusal}"), refusal.next)
        }
        (false, _) if answers => (
            "problem",
            "it answers, and is not yet linked".to_owned(),
            Some("wait 30 s, then see `zynk node logs`".to_owned()),
        ),
        (false, _) => {
            let next = "check that it is awake and runs (`zynk status` there), and that a firewall lets UDP through in both directions; \
                        or add an SSH route with a new ticket: `zynk node join TICKET --ssh HOST`";
            ("problem", "it cannot be reached, so messages to it are queued".to_owned(), Some(next.to_owned()))
        }
    };
    findings.push(finding(&name, level, text, next));
    let version = node
        .store
        .roster()
        .members
        .get(&id)
        .map(|member| member.profile.version.clone())
        .filter(|theirs| theirs != VERSION);
    findings.extend(
        version.map(|theirs| finding(&name, "note", format!("it runs {theirs}, and this node {VERSION}"), None)),
    );
    findings
}

pub(crate) async fn examine(cx: &Context, _: Doctor) -> Result<Reply> {
    let (node, turns, roster) = (&cx.node, Arc::new(Semaphore::new(AT_ONCE)), cx.node.store.roster());
    let members = node
        .views()
        .into_iter()
        .skip(1)
        .filter(|view| roster.members.get(&view.id).is_some_and(|member| member.guest.is_none()));
    let examined: Vec<_> = members.map(|view| tokio::spawn(of_member(node.clone(), view.id, turns.clone()))).collect();
    let mut findings = of_this_node(node);
    for member in examined {
        findings.extend(member.await.map_err(Error::internal)?);
    }
    Ok(Reply::NodeDoctor { findings })
}
