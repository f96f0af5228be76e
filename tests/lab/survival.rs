//! Real agents through a crash, an upgrade and a stop, and a node on a disk that fills up.

use crate::harness::*;
use crate::model::Agent;

fn survives(kind: &str) {
    let node = Node::start("a");
    let agent = Agent::prepare(&node, kind, "").with_integration(&node).launch(&node).ready(&node);
    let (client, mut sent) = (Terminal::open(node.command(&[]), 140, 40), Vec::new());
    client.wait_for("worker");
    for mishap in [&|| node.crash(), &(|| drop(node.ok(&["node", "upgrade"]))) as &dyn Fn()] {
        sent.push(node.send("worker", "SLOW 3"));
        agent.wait_until(&node, "agent_status", "working");
        mishap();
        sent.push(node.send("worker", "two\nlines"));
        node.wait_for_status(&sent[sent.len() - 1], "received");
        agent.wait_until(&node, "interactive_ready", true);
        let before = agent.prompts().len();
        client.keys("\x1b[200~pasted\ntext\x1b[201~");
        agent.wait_until(&node, "draft", true);
        client.keys("\x1b[13;2umore");
        until(|| agent.screen(&node), |rows| rows.iter().any(|row| row.trim() == "more"));
        until(
            || {
                (
                    node.ok(&["pane", "send-keys", "worker", "enter"]),
                    node.run(&["agent", "wait", "worker", "--until", "working", "--timeout", "1500"]),
                    agent.prompts(),
                )
                    .2
            },
            |prompts| prompts.len() > before,
        );
        assert!(agent.prompts()[before..].concat().contains("pasted\ntext\nmore"), "{:?}", agent.prompts());
    }
    agent.wait_until(&node, "interactive_ready", true);
    let session = node.pane("worker")["agent_session"]["value"].clone();
    node.ok(&["node", "stop"]);
    node.ok(&["node", "start"]);
    sent.push(node.send("worker", "still there?"));
    node.wait_for_status(&sent[sent.len() - 1], "received");
    assert!(session.is_string() && node.pane("worker")["agent_session"]["value"] == session);
    agent.assert_got_once(&node, &sent);
}

#[test]
fn claude() {
    survives("claude");
}

#[test]
fn codex() {
    survives("codex");
}

#[test]
fn a_full_disk_fails_sends_clearly_leaves_the_panes_and_heals() {
    let node = Node::idle(&[]);
    // The mount is in a namespace of this shell's own, so it goes with the test.
    node.write(
        "script",
        r#"mkdir home; mount -t tmpfs -o size=4m,mode=700 disk home
        trap 'zynk node stop' EXIT
        zynk node start; zynk workspace create; zynk send user before
        cat /dev/zero >home/filler || true
        seq 20000 | zynk send user - | grep 'disk is full'
        zynk tab create
        zynk status | grep 'disk is full'; zynk status | grep 'not saved'
        zynk pane run w1:p1 'echo alive$((1+1))'; zynk wait output w1:p1 --match alive2 --timeout 60000
        rm home/filler
        zynk send user after; zynk inbox --json | grep '"count":2'
        for try in $(seq 600); do zynk status | grep -q 'full\|not saved' || exit 0; sleep 0.1; done; exit 1"#,
    );
    let output = node.program("unshare").args(["-m", "sh", "-ex", "script"]).output().expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
