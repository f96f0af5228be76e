//! The same calls through each way in: a command, the socket, MCP, another node, and the node's SSH server.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::Figures;
use crate::harness::{Node, mesh, text};
use crate::rows::{median, plain};

fn mcp(node: &Node) -> impl FnMut(&str, Value) {
    let mut server = node.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("zynk runs");
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).expect("pipes");
    std::thread::spawn(move || server.wait());
    let mut answers = BufReader::new(output).lines();
    let mut ask = move |method: &str, params: Value| {
        let request = format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        let answer = input.write_all(request.as_bytes()).ok().and_then(|()| answers.next()?.ok()).expect("an answer");
        assert!(answer.contains(r#""result""#) && !answer.contains(r#""isError":true"#), "{answer}");
    };
    ask(
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } }),
    );
    move |name, arguments| ask("tools/call", json!({ "name": name, "arguments": arguments }))
}

/// Starts the node's SSH server, and returns what runs a command there. Each logs in anew.
fn ssh(node: &Node) -> impl Fn(&str) {
    assert!(node.program("ssh-keygen").args(["-q", "-N", "", "-t", "ed25519", "-f", "key"]).status().is_ok());
    node.ok(&["node", "ssh", "enable", "--listen", "127.0.0.1:0"]);
    node.ok(&["node", "ssh", "allow", "key.pub"]);
    let listen = text(&node.json(&["node", "ssh", "list", "--json"])["listen"]);
    move |line| {
        let mut ssh = node.program("ssh");
        ssh.args([
            "-F",
            "none",
            "-i",
            "key",
            "-o",
            "UserKnownHostsFile=known",
            "-o",
            "StrictHostKeyChecking=accept-new",
        ]);
        let output = ssh.args([&format!("ssh://{listen}"), line]).output().expect("ssh runs");
        assert!(output.status.success(), "{output:?}");
    }
}

pub(crate) fn each() -> Figures {
    let [a, b] = mesh(["a", "b"]);
    let (pane, mut tool, mut all) = (a.shell(), mcp(&a), Figures::new());
    a.write("history", &plain(1_000_000));
    a.ok(&["pane", "run", &pane, "cat history; echo done$?"]);
    a.wait_for_output(&pane, "done0");
    let mut note = |what: &str, way: &str, value| all.push((format!("{what}, by {way}, ms"), value));

    for (body, rounds) in [(plain(50), 100), (plain(100_000), 20), (plain(1_000_000), 20)] {
        let what = format!("Send {} bytes", body.len());
        let piped = |node: &Node| assert!(node.pipe(&["send", "user@a", "-"], body.as_bytes()).status.success());
        note(&what, "a command", median(rounds, || piped(&a)));
        let send =
            || text(&a.request("message.send", json!({ "to": "user", "body": body }))["result"]["sent"]["message_id"]);
        note(&what, "the socket", median(rounds, send));
        note(&what, "MCP", median(rounds, || tool("send_message", json!({ "to": "user", "text": body }))));
        note(&what, "another node", median(rounds, || piped(&b)));
    }
    for lines in [50, 1000, 10_000] {
        let (what, count) = (format!("Read {lines} lines"), lines.to_string());
        let read = |node: &Node| node.ok(&["pane", "read", &format!("{pane}@a"), "--lines", &count]);
        note(&what, "a command", median(50, || read(&a)));
        let params = json!({ "pane_id": pane, "source": "recent", "lines": lines });
        note(
            &what,
            "the socket",
            median(50, || text(&a.request("pane.read", params.clone())["result"]["read"]["text"])),
        );
        note(&what, "another node", median(50, || read(&b)));
    }
    let query = |node: &Node| node.ok(&["query", "unused import", "--ranking", "bm25"]);
    note("A query that finds 20 of those messages", "a command", median(5, || query(&a)));
    if !crate::peer::on_path("ssh").is_empty() {
        let ssh = ssh(&a);
        note("Send 80 bytes", "ssh", median(20, || ssh("send user hello")));
        note("Read 10000 lines", "ssh", median(20, || ssh(&format!("pane read {pane} --lines 10000"))));
    }
    all
}
