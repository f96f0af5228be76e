//! Subscriptions and waits.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::harness::*;

pub(crate) struct Stream(pub(crate) BufReader<UnixStream>);

impl Stream {
    /// Returns the first answer too.
    pub(crate) fn open(node: &Node, method: &str, params: Value) -> (Self, Value) {
        let mut stream = Self(node.socket());
        let first = stream.ask(method, params);
        (stream, first)
    }

    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        self.0
            .get_mut()
            .write_all(format!("{}\n", json!({ "id": "1", "method": method, "params": params })).as_bytes())
            .expect("a request");
        self.next()
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("a line");
        serde_json::from_str(&line).expect("JSON")
    }

    /// The names of the events up to the one with this name.
    fn until(&mut self, last: &str) -> String {
        let names: Vec<_> = (0..100).map(|_| text(&self.next()["event"])).take_while(|name| name != last).collect();
        names.join(" ")
    }
}

fn subscribe(node: &Node, wish: Value) -> Stream {
    Stream::open(node, "events.subscribe", json!({ "subscriptions": [wish], "snapshot": true })).0
}

#[test]
fn each_change_is_told_once_and_in_order() {
    let node = Node::start("a");
    let mut all = subscribe(&node, json!({ "type": "*" }));
    for (command, events) in [
        (
            "workspace create",
            "workspace_created tab_created pane_created layout_updated workspace_focused tab_focused pane_focused",
        ),
        ("workspace rename w1 x", "workspace_renamed"),
        ("workspace report-metadata w1 --source a --token k=v", "workspace_metadata_updated"),
        ("project set Title", "workspace_updated"),
        ("tab create --focus", "tab_created pane_created layout_updated tab_focused pane_focused"),
        ("tab rename w1:t2 y", "tab_renamed"),
        ("tab move w1:t2 0", "tab_moved"),
        ("pane report-metadata w1:p1 --source a --token k=v", "pane_updated"),
        ("pane move w1:p1 --tab w1:t2 --split down --no-focus", "layout_updated tab_closed pane_moved"),
        ("run --wait --direction right -- true", "pane_created layout_updated pane_exited layout_updated pane_closed"),
        ("workspace create", "workspace_created tab_created pane_created layout_updated"),
        ("workspace close w2", "pane_closed tab_closed workspace_closed"),
    ] {
        node.ok(&command.split(' ').collect::<Vec<_>>());
        node.send("user", "mark");
        assert_eq!(all.until("message_sent").replace("message_delivery", "").trim(), events, "{command}");
    }
}

#[test]
fn a_subscriber_resumes_and_a_stalled_one_is_told_of_its_gap() {
    let node = Node::start("a");
    node.shell();
    let wish = json!([{ "type": "workspace.metadata_updated" }]);
    let (mut stalled, started) =
        Stream::open(&node, "events.subscribe", json!({ "subscriptions": wish, "snapshot": true }));
    assert_eq!(started["result"]["snapshot"]["panes"][0]["pane_id"], "w1:p1");
    let (mut keen, (mut caller, _)) = (subscribe(&node, wish[0].clone()), Stream::open(&node, "ping", json!({})));
    let mut last = Value::Null;
    for number in 0..3000 {
        let tokens: serde_json::Map<_, _> =
            (0..16).map(|key| (format!("{key:032}"), format!("{number:080}").into())).collect();
        caller.ask("workspace.report_metadata", json!({ "workspace_id": "w1", "source": "a", "tokens": tokens }));
        last = keen.next();
        assert_eq!(last["data"]["workspace"]["tokens"], Value::from(tokens));
    }
    assert!((0..3000).any(|_| stalled.next()["event"] == "events_gap"));
    let after = last["seq"].as_u64().map(|seq| seq - 1);
    assert_eq!(
        Stream::open(&node, "events.subscribe", json!({ "subscriptions": wish, "after": after })).0.next(),
        last
    );
    node.crash();
    assert_eq!(
        Stream::open(&node, "events.subscribe", json!({ "subscriptions": wish, "after": after })).0.next()["event"],
        "events_gap"
    );
}

#[test]
fn output_status_and_presence_come_from_any_node() {
    let [a, b] = mesh(["a", "b"]);
    let (agent, pane) = (Puppet::agent(&b, "worker"), "w1:p1@b");
    let mut status =
        subscribe(&a, json!({ "type": "pane.agent_status_changed", "pane_id": pane, "agent_status": "blocked" }));
    let mut output = subscribe(
        &a,
        json!({ "type": "pane.output_matched", "pane_id": pane, "match": { "type": "regex", "value": "^error \\d" } }),
    );
    let mut scroll = subscribe(&a, json!({ "type": "pane.scroll_changed", "pane_id": pane }));
    ["working", "blocked"].into_iter().for_each(|state| agent.report(&b, state));
    assert_eq!(
        status.next()["data"],
        json!({ "pane_id": pane, "workspace_id": "w1@b", "agent_status": "blocked", "agent": "puppet" })
    );
    for line in ["error 1", "error 2"] {
        agent.write(format!("{line}\r\n{}", "\r\n".repeat(25)));
        assert_eq!(output.next()["data"]["matched_line"], line);
    }
    assert!(scroll.next()["data"]["scroll"]["max_offset_from_bottom"].as_u64() > Some(0));
    let printing = Terminal::open(a.command(&["events", "node.*", "--snapshot"]), 200, 24);
    printing.wait_for("subscription_started");
    b.ok(&["node", "stop"]);
    printing.wait_for(r#""type":"node_offline""#);
}
