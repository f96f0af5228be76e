//! The node as a daemon, and its socket.

use std::io::{BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn ten_racing_starts_give_one_node() {
    let node = Node::idle(&[]);
    let starts = [(); 10].map(|()| node.command(&["node", "start"]).stdout(Stdio::piped()).spawn().expect("zynk runs"));
    let said =
        starts.map(|start| String::from_utf8_lossy(&start.wait_with_output().expect("it ends").stdout).into_owned());
    let pid = format!("(pid {})", node.status()["pid"]);
    assert!(said.iter().all(|words| words.contains(&pid)), "{said:?}");
    assert_eq!(said.iter().filter(|words| words.contains("started")).count(), 1);
}

#[test]
fn a_node_is_a_private_daemon_with_no_open_port() {
    let node = Node::idle(&[]);
    node.ok(&["node", "start"]);
    assert_eq!(node.status()["listen"], Value::Null);
    let pong = &node.request("ping", json!({}))["result"];
    assert_eq!((&pong["protocol"], &pong["capabilities"]["detached_server_daemon"]), (&json!(20), &json!(true)));
    for path in
        node.path("home").read_dir().expect("the home").flatten().map(|entry| entry.path()).chain([node.path("home")])
    {
        assert_eq!(path.metadata().expect("a file").permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_stale_socket_and_lock_do_not_block_a_start() {
    let node = Node::start("a");
    let old = node.status();
    node.kill();
    assert!(node.fails(1, &["pane", "list"]).contains("server_not_running"));
    node.ok(&["node", "start"]);
    assert_eq!((&node.status()["id"], &node.status()["listen"]), (&old["id"], &old["listen"]));
}

#[test]
fn stop_returns_when_all_is_gone_and_ids_survive_it() {
    let node = Node::start("a");
    let (closed, pane) = (node.shell(), node.shell());
    node.ok(&["pane", "close", &closed]);
    node.ok(&["pane", "run", &pane, "trap '' HUP; cd /usr; echo deaf$((1+1)); sleep 600"]);
    node.wait_for_output(&pane, "deaf2");
    let pids = [node.pane(&pane)["pid"].clone(), node.status()["pid"].clone(), node.status()["keeper_pid"].clone()];
    node.ok(&["node", "stop"]);
    until(|| pids.iter().any(is_alive), |alive| !alive);
    assert_eq!(node.json(&["status", "--json"])["server"]["running"], false);
    node.ok(&["server", "start"]);
    assert_eq!(node.pane(&pane)["cwd"], "/usr");
    assert_eq!(node.shell(), "w3:p1");
    assert!(node.ok(&["node", "logs"]).contains("stopped"));
}

#[test]
fn panes_and_their_agents_outlive_a_crash_of_the_node() {
    let node = Node::start("a");
    let agent = Puppet::agent(&node, "worker");
    let pid = node.pane(&agent.pane)["pid"].clone();
    node.crash();
    assert_eq!(node.pane("worker")["pid"], pid);
    node.wait_for_status(&node.send("worker", "still there?"), "submitted");
    agent.wait_for_input("still there?");
}

#[test]
fn a_start_that_fails_says_why() {
    let (first, second) = (Node::start("a"), Node::idle(&[]));
    assert!(
        second.fails(1, &["node", "start", "--listen", &text(&first.status()["listen"])]).contains("cannot listen")
    );
    assert!(second.fails(1, &["node", "start", "--listen", "127.0.0.1:port"]).contains("HOST:PORT"));
    assert!(second.fails(1, &["node", "start", "--name", "a b"]).contains("not a valid node name"));
    assert!(second.fails(1, &["node", "status"]).contains("zynk node start"));
}

#[test]
fn unreadable_saved_state_is_kept_and_reported() {
    let node = Node::start("a");
    node.ok(&["node", "stop"]);
    std::fs::write(node.path("home/state.json"), "{ broken").expect("a file");
    node.ok(&["node", "start"]);
    let log = node.ok(&["node", "logs"]);
    let kept = log.lines().find_map(|line| line.split_once("kept as ")).expect("a report").1;
    assert_eq!(std::fs::read_to_string(kept).ok().as_deref(), Some("{ broken"));
}

#[test]
fn a_home_too_long_for_a_socket_address_works() {
    let node = Node::idle(&[]);
    let home = node.path(&"long é ".repeat(30));
    let succeeds = |verb| {
        node.command(&["node", verb]).env("ZYNK_HOME", &home).output().is_ok_and(|output| output.status.success())
    };
    assert_eq!(["start", "status", "stop"].map(succeeds), [true; 3]);
}

#[test]
fn bytes_that_are_not_a_request_get_an_error_and_the_node_goes_on() {
    let node = Node::start("a");
    let mut socket = node.socket();
    let mut answer = |request: &[u8]| {
        let (_, mut line) = (socket.get_mut().write_all(&[request, b"\n"].concat()), String::new());
        socket.read_line(&mut line).expect("an answer");
        let response: Value = serde_json::from_str(&line).expect("JSON");
        format!("{}{}", text(&response["id"]), response["error"]["code"].as_str().unwrap_or_default())
    };
    assert_eq!(answer(b"\xff\x00GET / HTTP/1.1"), "invalid_request");
    assert_eq!(answer(&[b'['; 100_000]), "invalid_request");
    assert_eq!(answer(br#"{"id":"1","method":"no.such","params":{}}"#), "invalid_request");
    assert_eq!(answer(br#"{"id":"2","method":"pane.get","params":{}}"#), "2invalid_params");
    assert_eq!(answer(br#"{"id":"3","method":"ping","params":{"unknown":1}}"#), "3");
    assert_eq!(answer(&vec![b'x'; 25 << 20]), "invalid_request");
    assert_eq!(node.status()["name"], "a");
}

#[test]
fn an_endless_file_is_refused_wherever_one_is_named() {
    let node = Node::start("a");
    for words in [&["node", "ssh", "allow"][..], &["agent", "explain", "--agent", "claude", "--file"]] {
        assert!(node.fails(1, &[words, &["/dev/zero"]].concat()).contains("it has more than"));
    }
    let checked = node.command(&["config", "check"]).env("ZYNK_CONFIG_PATH", "/dev/zero").output().expect("zynk runs");
    assert!(String::from_utf8_lossy(&checked.stdout).contains("it has more than 1024 KiB"));
}

#[test]
fn an_error_holds_no_control_character() {
    let (node, word) = (Node::start("a"), "x\x1b[2J\u{9b}2J");
    let said = node.fails(1, &["pane", "get", word]);
    assert!(said.contains(r"x\u001b[2J\u009b2J"), "{said}");
    let said = node.fails(2, &["pane", word]);
    assert!(said.contains("2J") && !said.contains(['\x1b', '\u{9b}']), "{said}");
}
