//! Several nodes on loopback.

use std::io::{BufRead, Write};

use rustix::process::Signal;
use serde_json::{Value, json};
use zynk_protocol::ids::Incarnation;
use zynk_protocol::link::{Hello, Welcome};
use zynk_protocol::quic::{Identity, SERVER_NAME};
use zynk_protocol::{WIRE, frame};

use crate::harness::*;

fn assert_same_thread(nodes: &[&Node], id: &str) -> String {
    let threads = || {
        nodes
            .iter()
            .map(|node| String::from_utf8_lossy(&node.run(&["thread", id]).stdout).into_owned())
            .collect::<Vec<_>>()
    };
    until(threads, |all| all.iter().all(|thread| !thread.is_empty() && *thread == all[0])).remove(0)
}

#[test]
fn a_message_crosses_a_reply_returns_and_every_node_has_the_thread() {
    let [laptop, gpu, third] = mesh(["laptop", "gpu", "third"]);
    let agent = Puppet::agent(&gpu, "reviewer");
    let id = laptop.send("reviewer", "line one\nline two");
    assert_eq!(agent.wait_for_bodies(1), ["line one\nline two"]);
    assert_eq!(column(&laptop.json(&["who"])["participants"], "address"), ["reviewer@gpu"]);
    gpu.ok(&["reply", &id, "looks good"]);
    assert_eq!(laptop.json(&["receive", "--json"])["message"]["body"], "looks good");
    gpu.wait_for_status(&id, "submitted");
    let thread = assert_same_thread(&[&laptop, &gpu, &third], &id);
    assert!(
        thread.starts_with("user@laptop → reviewer@gpu")
            && thread.contains("    line two\n")
            && thread.contains("received"),
        "{thread}"
    );
}

#[test]
fn any_command_reaches_another_node_and_its_ids_can_be_pasted_back() {
    let [a, b] = mesh(["a", "b"]);
    let pane = text(&a.json(&["workspace", "create", "--node", "b"])["root_pane"]["pane_id"]);
    assert_eq!(pane, "w1:p1@b");
    a.ok(&["pane", "run", &pane, "echo far$((1+1))"]);
    a.ok(&["wait", "output", &pane, "--match", "far2"]);
    a.ok(&["agent", "rename", &pane, "twin"]);
    assert_eq!(a.json(&["send", "twin@b", "just named"])["reason"], "no_agent");
    assert_eq!(a.json(&["agent", "get", "twin"])["agent"]["tab_id"], "w1:t1@b");
    assert!(a.fails(1, &["send", "nobody@b", "hi"]).contains("target_not_found"));
    assert!(b.ok(&["node", "logs"]).contains("a calls workspace.create"));
    assert_eq!(a.json(&["workspace", "list"])["workspaces"], json!([]));
}

#[test]
fn a_bare_name_on_two_other_nodes_lists_both() {
    let [a, b, c] = mesh(["a", "b", "c"]);
    let _agents = [Puppet::agent(&b, "twin"), Puppet::agent(&c, "twin")];
    until(|| a.json(&["who"])["count"].clone(), |count| count == 2);
    assert!(a.fails(1, &["send", "twin", "hi"]).contains("twin@b, twin@c"));
    assert_eq!(b.json(&["send", "twin", "hi"])["to"]["address"], "twin@b");
}

#[test]
fn a_message_for_a_stopped_node_is_queued_survives_a_crash_and_arrives_once() {
    let [a, b] = mesh(["a", "b"]);
    drop(Puppet::agent(&b, "worker"));
    b.ok(&["node", "stop"]);
    a.wait_for_online(1);
    let sent = a.json(&["send", "worker@b", "while you were out"]);
    assert_eq!((&sent["delivery_status"], &sent["reason"]), (&json!("queued"), &json!("node_unreachable")));
    let unknown = a.send("ghost@b", "boo");
    assert!(a.fails(1, &["pane", "list", "--node", "b"]).contains("node_unreachable"));
    a.crash();
    a.send("worker@b", "after the crash");
    b.ok(&["node", "start"]);
    b.ok(&["agent", "rename", "worker", "worker"]);
    a.wait_for_status(&unknown, "failed");
    b.ok(&["workspace", "close", "w1"]);
    assert_eq!(Puppet::agent(&b, "worker").wait_for_bodies(2), ["while you were out", "after the crash"]);
    assert_eq!(b.json(&["inbox", "--agent", "worker", "--json"])["count"], 2);
}

#[test]
fn a_message_for_a_silent_node_is_queued_and_arrives_once() {
    let [a, b] = mesh(["a", "b"]);
    let (agent, pid) = (Puppet::agent(&b, "worker"), b.status()["pid"].clone());
    signal(&pid, Signal::STOP);
    assert_eq!(a.json(&["send", "worker@b", "hello?"])["reason"], "node_unreachable");
    signal(&pid, Signal::CONT);
    a.send("worker@b", "there you are");
    assert_eq!(agent.wait_for_bodies(2), ["hello?", "there you are"]);
}

#[test]
fn a_third_node_carries_mail_between_two_that_are_never_up_together() {
    let [hub, a, b] = mesh(["hub", "a", "b"]);
    b.ok(&["node", "stop"]);
    let id = a.send("user@b", "passed on");
    until(|| hub.run(&["message", "show", &id]).status.success(), |has_it| *has_it);
    a.ok(&["node", "stop"]);
    b.ok(&["node", "start"]);
    assert_eq!(b.json(&["receive", "--json"])["message"]["body"], "passed on");
    hub.wait_for_status(&id, "received");
}

#[test]
fn a_damaged_used_or_expired_ticket_admits_nobody() {
    let (a, b, c) = (Node::start("a"), Node::start("b"), Node::start("c"));
    let (expired, ticket) = (a.ok(&["node", "invite", "--ttl", "1ms"]), a.ok(&["node", "invite"]));
    assert!(b.fails(1, &["node", "join", &ticket[..ticket.len() - 9]]).contains("damaged"));
    assert!(a.fails(1, &["node", "join", &ticket]).contains("this node issued"));
    assert!(b.pipe(&["node", "join", "-"], ticket.as_bytes()).status.success());
    assert!(c.fails(1, &["node", "join", &ticket]).contains("already been used"));
    assert!(c.fails(1, &["node", "join", &expired]).contains("has expired"));
    assert_eq!(column(&a.json(&["node", "list", "--json"])["nodes"], "name"), ["a", "b"]);
    assert_eq!(column(&c.json(&["node", "list", "--json"])["nodes"], "name"), ["c"]);
    assert!(!a.ok(&["node", "logs"]).contains(ticket.trim()));
}

#[test]
fn a_messages_only_node_neither_gives_nor_gets_control() {
    let (a, b) = (Node::start("a"), Node::start("b"));
    let agent = Puppet::agent(&a, "worker");
    b.ok(&["node", "join", &a.ok(&["node", "invite", "--messages-only"])]);
    a.wait_for_online(2);
    assert!(a.fails(1, &["pane", "list", "--node", "b"]).contains("forbidden"));
    assert!(b.fails(1, &["pane", "send-keys", "worker@a", "x"]).contains("forbidden"));
    b.send("worker@a", "only this");
    assert_eq!(agent.wait_for_bodies(1), ["only this"]);
}

#[tokio::test]
async fn a_key_that_was_never_admitted_gets_nothing() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::start("a");
    node.send("user", "a secret");
    let (status, stranger) = (node.status(), Identity::from_pkcs8(&Identity::generate()).ok_or("a key")?);
    let (address, endpoint) = (text(&status["listen"]).parse()?, quinn::Endpoint::client("127.0.0.1:0".parse()?)?);
    std::net::UdpSocket::bind("127.0.0.1:0")?.send_to(&[0xc3; 1300], address)?;
    assert!(
        endpoint.connect_with(stranger.client_config(stranger.id()), address, SERVER_NAME)?.await.is_err(),
        "the node's key is pinned"
    );

    let config = stranger.client_config(serde_json::from_value(status["id"].clone())?);
    let connection = endpoint.connect_with(config, address, SERVER_NAME)?.await?;
    let ((mut send, mut receive), (mut call, mut answer)) = (connection.open_bi().await?, connection.open_bi().await?);
    call.write_all(b"{\"id\":\"1\",\"method\":\"message.list\",\"params\":{}}\n").await?;
    let hello = Hello { wire: WIRE, incarnation: Incarnation(1), profile: Default::default(), join: None };
    frame::write(&mut send, &serde_json::to_string(&hello)?).await?;
    let welcome: zynk_protocol::Result<Welcome> =
        serde_json::from_str(&frame::read::<String>(&mut receive, 9999).await?)?;
    assert!(welcome.is_err_and(|error| error.code == "not_a_member"));
    assert!(answer.read_to_end(9999).await.is_err() && connection.accept_uni().await.is_err());
    assert_eq!(receive.read_to_end(9999).await.unwrap_or_default(), b"");
    assert_eq!((&node.status()["pid"], &node.status()["peers"]), (&status["pid"], &Value::from(0)));
    Ok(())
}

#[test]
fn a_large_mesh_links_few_pairs_and_still_follows_and_reaches_every_agent() {
    let nodes = mesh(["hub", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m"]);
    let unlinked = || {
        let far = |node: &Node| {
            node.json(&["node", "list", "--json"])["nodes"]
                .as_array()?
                .iter()
                .skip(1)
                .find(|peer| peer["rtt_ms"].is_null())
                .cloned()
        };
        nodes.iter().enumerate().find_map(|(index, node)| Some((index, text(&far(node)?["name"]))))
    };
    let (near, name) = until(unlinked, Option::is_some).unwrap_or_default();
    let (near, far) = (&nodes[near], nodes.iter().find(|node| node.status()["name"] == *name).expect("that node"));
    let agent = Puppet::agent(far, "worker");
    agent.report(far, "blocked");
    until(|| column(&near.json(&["who"])["participants"], "agent_status"), |statuses| *statuses == ["blocked"]);
    near.wait_for_output("worker", "puppet ready");
    far.ok(&["node", "stop"]);
    near.wait_for_online(nodes.len() - 1);
}

#[test]
fn a_link_over_ssh_moves_to_udp_and_the_doctor_names_what_fails() {
    let (a, b) = (Node::start("a"), Node::start("b"));
    b.install(
        "ssh",
        &format!(
            r#"for script; do :; done; echo a banner; ZYNK_HOME={} exec sh -c "$script""#,
            a.path("home").display()
        ),
    );
    b.ok(&["node", "join", &a.ok(&["node", "invite", "--addr", "ssh://me@far"])]);
    b.wait_for_route("a", "direct");
    assert!(b.ok(&["node", "doctor"]).contains("ssh me@far answers"));
    a.ok(&["node", "stop"]);
    b.send("user@a", "later");
    until(|| b.peer("a"), |peer| peer["status"] == "offline" && peer["behind"].as_u64() > Some(0));
    let findings = b.fails(1, &["node", "doctor"]);
    assert!(findings.contains("no node is running") && findings.contains("cannot be reached"), "{findings}");
}

#[test]
fn many_waits_on_another_node_hold_up_no_call() {
    let [a, b] = mesh(["a", "b"]);
    let pane = b.shell();
    let ask = |method: &str, params: Value| {
        let mut socket = a.socket();
        writeln!(socket.get_mut(), "{}", json!({ "id": "1", "method": method, "params": params })).expect("a request");
        socket
    };
    let wait = json!({ "pane_id": format!("{pane}@b"), "source": "recent", "match": { "type": "substring", "value": "done2" } });
    let waits: Vec<_> = (0..150).map(|_| ask("pane.wait_for_output", wait.clone())).collect();
    a.ok(&["pane", "run", &format!("{pane}@b"), "echo done$((1+1))"]);
    for socket in waits {
        let answer = socket.lines().next().and_then(Result::ok).unwrap_or_default();
        assert!(answer.contains(r#""result""#), "{answer}");
    }
}
