//! The socket, events, and how soon an agent's state shows.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Node, Puppet};
use crate::peer::Peer;
use crate::rows::{figures, median, millis};
use crate::{Figures, quantile};

const EVENTS: usize = 100_000;

struct Line(BufReader<UnixStream>);

impl Line {
    fn say(&mut self, method: &str, params: Value) -> &mut Self {
        let request = format!("{}\n", json!({ "id": "1", "method": method, "params": params }));
        self.0.get_mut().write_all(request.as_bytes()).expect("a request");
        self
    }

    fn hear(&mut self, wanted: &str) {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("a line");
        assert!(line.contains(wanted), "{line}");
    }
}

pub(crate) fn calls() -> Figures {
    let node = Node::start("a");
    let (agent, mut caller, mut subscriber) =
        (Puppet::agent(&node, "worker"), Line(node.socket()), Line(node.socket()));
    let call = (0..10_000)
        .map(|_| millis(|| caller.say("workspace.get", json!({ "workspace_id": "w1" })).hear("workspace_info")))
        .collect();

    let wish = json!({ "subscriptions": [{ "type": "workspace.metadata_updated" }], "snapshot": true });
    subscriber.say("events.subscribe", wish).hear("subscription_started");
    let listen = move || {
        (0..EVENTS).map(|number| (subscriber.hear(&format!(r#""n":"{number}""#)), Instant::now()).1).collect::<Vec<_>>()
    };
    let listening = std::thread::spawn(listen);
    let cause = |number: usize| {
        let (caused, report) =
            (Instant::now(), json!({ "workspace_id": "w1", "source": "a", "tokens": { "n": number.to_string() } }));
        caller.say("workspace.report_metadata", report).hear("ok");
        caused
    };
    let caused: Vec<_> = (0..EVENTS).map(cause).collect();
    let delays = listening
        .join()
        .expect("every event")
        .into_iter()
        .zip(caused)
        .map(|(heard, caused)| (heard - caused).as_secs_f64() * 1000.0);

    let claude = Puppet::start(&node, &node.shell(), "claude");
    let mut shows = |agent: &Puppet, outputs: [String; 2]| {
        let time = |(status, output): (&&str, &String)| {
            caller.say("events.wait", json!({ "match_event": { "event": "pane_agent_status_changed", "pane_id": agent.pane, "agent_status": status } }));
            node.status();
            millis(|| (agent.write(output), caller.hear("wait_matched")))
        };
        ["working", "blocked"].iter().zip(&outputs).cycle().take(100).map(time).collect::<Vec<_>>()
    };
    let reported = shows(&agent, ["working", "blocked"].map(|state| format!("\x1b]7501;state={state}\x07")));
    let drawn =
        shows(&claude, ["\x1b[H\x1b[2J\x1b]2;◐ x\x07", "\x1b]2;x\x07Do you want to proceed?"].map(String::from));
    let mut hook = node.command(&["hook", "claude", "tool-done"]);
    node.write("event", "{}");
    let hook = (0..200).map(|_| {
        millis(|| {
            hook.env("ZYNK_PANE_ID", &claude.pane)
                .stdin(std::fs::File::open(node.path("event")).expect("a file"))
                .status()
        })
    });
    figures([
        ("A call on the socket, µs, p50", quantile(call, 0.5) * 1000.0),
        ("100,000 events in order: request to event, ms, p50", quantile(delays.collect(), 0.5)),
        ("A reported state to the end of a wait, ms, p50", quantile(reported.clone(), 0.5)),
        ("The same, slowest of 100", quantile(reported, 1.0)),
        ("A state on the screen to the end of a wait, ms, slowest of 100", quantile(drawn, 1.0)),
        ("A hook, whole process, ms", quantile(hook.collect(), 0.5)),
    ])
}

pub(crate) fn many_panes(peer: &Peer) -> Figures {
    drop(peer.attach());
    (1..200).for_each(|_| peer.open_tab());

    figures([("List 200 panes, whole process, ms", median(200, || peer.list()))])
}
