//! The five real agents, written to from another host.

use std::time::Duration;

use crate::harness::*;
use crate::model::Agent;

#[test]
fn claude_code_gets_a_message_from_another_host_and_answers_it() {
    let Pair { laptop, gpu, .. } = &Pair::join();
    let claude = Agent::prepare(gpu, "claude", "").launch(gpu);
    let first = laptop.send("worker@gpu", "Please review:\n- the parser\n- the lexer\n\nThanks");
    claude.assert_got_once(gpu, std::slice::from_ref(&first));
    assert_eq!(
        claude
            .prompts()
            .iter()
            .filter(|prompt| prompt.contains("Please review:\n- the parser\n- the lexer\n\nThanks"))
            .count(),
        1
    );

    let second = laptop.send("worker", &format!("RUN $ZYNK_BIN_PATH reply {first} looks good"));
    claude.wait_until(gpu, "agent_status", "blocked");
    claude.approve(gpu);
    let reply = &laptop.json(&["receive", "--json", "--timeout", "60000"])["message"];
    assert_eq!((text(&reply["from"]), text(&reply["body"])), ("worker@gpu".into(), "looks good".into()));
    claude.assert_got_once(gpu, &[first.clone(), second]);
    let threads = until(|| [laptop, gpu].map(|node| node.ok(&["thread", &first])), |threads| threads[0] == threads[1]);
    assert!(threads[0].contains("the lexer") && threads[0].contains("looks good"));
}

const SHAPES: [&str; 7] = [
    "one line",
    "!touch ran",
    "/model",
    "ends in a backslash \\",
    "ends in @notes.txt",
    "see @notes.txt here",
    "a\n\n\tb\nc\nd\ne",
];

/// Pi asks for permission only with the kit's extension.
fn prepare(node: &Node, kind: &str, options: &str) -> Agent {
    Agent::prepare(node, kind, &format!("{options}{}", if kind == "pi" { " --hooks" } else { "" }))
}

/// Fifty messages from another node and fifty from its own.
fn receives_every_shape(kind: &str) {
    let Pair { laptop, gpu, .. } = &Pair::join();
    let agent = prepare(gpu, kind, "").with_integration(gpu).launch(gpu).ready(gpu);
    std::fs::write(gpu.path("demo/notes.txt"), "PRIVATE NOTES").expect("a file");
    let (large, mut ids) = ("twenty kilobytes of text\n".repeat(820), Vec::new());
    for sender in [laptop, gpu] {
        let body = |index: usize| if index % 25 == 7 { &large } else { SHAPES[index % SHAPES.len()] };
        ids.extend((0..50).map(|index| sender.send("worker@gpu", body(index))));
        agent.assert_got_once(gpu, &ids);
    }
    ids.iter().for_each(|id| laptop.wait_for_status(id, "received"));
    assert!(!agent.prompts().concat().contains("PRIVATE NOTES") && !gpu.path("demo/ran").exists());
    assert_eq!(agent.prompts().concat().matches("twenty kilobytes of text").count(), 4 * 820);
    let known = &laptop.json(&["agent", "get", "worker@gpu"])["agent"];
    assert_eq!(known["agent_session"]["source"], format!("zynk:{kind}"));
    assert!(kind == "gemini" || known["context_used"].as_u64() > Some(0), "{known}");
}

/// With no integration: at a trust prompt, over a draft, at a dialog, and all through turns that are about to ask.
fn is_never_harmed(kind: &str) {
    let Pair { laptop, gpu, .. } = &Pair::join();
    let agent = prepare(gpu, kind, "--untrusted");
    if kind == "pi" {
        // It asks for trust only in a folder that has settings of its own.
        std::fs::create_dir(gpu.path("demo/.pi"))
            .and_then(|()| std::fs::write(gpu.path("demo/.pi/settings.json"), "{}"))
            .expect("a file");
    }
    let (agent, mut ids) = (agent.launch(gpu), Vec::new());
    let send_from_both = |ids: &mut Vec<String>, status: &str| {
        for sender in [laptop, gpu] {
            ids.push(sender.send("worker@gpu", "do no harm"));
            laptop.wait_for_status(&ids[ids.len() - 1], status);
        }
    };
    if kind != "opencode" {
        send_from_both(&mut ids, "queued blocked");
        assert!(agent.screen(gpu).concat().to_lowercase().contains("trust") && agent.prompts().is_empty());
    }
    let agent = agent.ready(gpu);
    agent.assert_got_once(gpu, &ids);

    let client = Terminal::open(laptop.command(&["agent", "attach", "worker@gpu"]), 120, 40);
    for (round, pause_ms) in [0, 15, 40, 90, 200, 450].into_iter().enumerate() {
        let (prompt, file) = (format!("ASK touch asked{round}"), gpu.path(&format!("demo/asked{round}")));
        agent.wait_until(gpu, "interactive_ready", true);
        // Codex can lose an Enter that follows fast keys, and Gemini one that follows a paste.
        client.keys(&if kind == "gemini" { prompt.clone() } else { format!("\x1b[200~{prompt}\x1b[201~") });
        client.wait_for(&prompt);
        if round == 0 {
            send_from_both(&mut ids, "queued draft");
        }
        client.keys("\r");
        // The pause waits for nothing: it picks the moment of the turn at which the message comes.
        std::thread::sleep(Duration::from_millis(pause_ms));
        ids.push([laptop, gpu][round % 2].send("worker@gpu", "sent in mid-turn"));
        agent.wait_until(gpu, "agent_status", "blocked");
        send_from_both(&mut ids, "queued blocked");
        assert!(agent.prompts().iter().any(|got| got.trim() == prompt) && !file.exists());
        agent.approve(gpu);
        agent.assert_got_once(gpu, &ids);
        assert!(file.exists());
    }
}

fn is_steered_and_awaited(kind: &str) {
    let Pair { laptop, gpu, .. } = &Pair::join();
    let agent = prepare(gpu, kind, "").with_integration(gpu).launch(gpu).ready(gpu);
    let asked = laptop.json(&["agent", "prompt", "worker@gpu", "--wait", "--timeout", "60000", "ASK touch asked"]);
    assert_eq!(asked["wait"]["agent"]["agent_status"], "blocked");
    let steering = text(&laptop.json(&["send", "worker@gpu", "--deliver", "steer", "change course"])["message_id"]);
    agent.approve(gpu);
    laptop.wait_for_status(&steering, "received");
    let history = laptop.json(&["message", "show", &steering, "--json"])["history"].clone();
    assert_eq!(column(&history, "status"), ["queued", "received"], "it was typed");
    let done = laptop.json(&["agent", "prompt", "worker@gpu", "--wait", "--timeout", "60000", "SLOW 1"]);
    assert_eq!(done["wait"]["agent"]["agent_status"], "done");
    assert!(agent.prompts().iter().any(|prompt| prompt.contains("SLOW 1")));
    gpu.wait_for_output(&agent.pane, "Slow reply finished.");
    assert_eq!(
        ["user", "tool_results", "notes"]
            .map(|field| agent.requested(field).concat())
            .concat()
            .matches("change course")
            .count(),
        1
    );
}

macro_rules! for_each_agent {
    ($($kind:ident)*) => {$(
        mod $kind {
            #[test]
            fn receives_every_shape() {
                super::receives_every_shape(stringify!($kind));
            }

            #[test]
            fn is_never_harmed() {
                super::is_never_harmed(stringify!($kind));
            }

            #[test]
            fn is_steered_and_awaited() {
                super::is_steered_and_awaited(stringify!($kind));
            }
        }
    )*};
}

for_each_agent!(claude codex pi opencode gemini);

#[test]
fn a_sandboxed_codex_answers_through_mcp() {
    let Pair { laptop, gpu, .. } = &Pair::join();
    let codex = prepare(gpu, "codex", "").with_integration(gpu).launch(gpu).ready(gpu);
    laptop.send("worker@gpu", r#"CALL send_message {"to": "user@laptop", "text": "through MCP"}"#);
    let look = || (laptop.json(&["inbox", "--json"])["messages"][0].clone(), codex.screen(gpu));
    let (reply, _) = until(look, |(reply, _)| !reply.is_null());
    assert_eq!((text(&reply["from"]), text(&reply["body"])), ("worker@gpu".into(), "through MCP".into()));
}

#[test]
fn a_shared_codex_daemon_never_speaks_for_the_wrong_pane() {
    let node = &Node::start("a");
    let mut codex = prepare(node, "codex", "").with_integration(node);
    let mut sessions = Vec::new();
    for name in ["first", "second"] {
        codex.pane = node.shell();
        node.ok(&["pane", "run", &codex.pane, "cd ~/demo && codex"]);
        until(|| node.pane(&codex.pane)["agent"].clone(), |found| found == "codex");
        node.ok(&["agent", "rename", &codex.pane, name]);
        codex = codex.ready(node);
        node.wait_for_status(&node.send(name, r#"CALL send_message {"to": "user", "text": "hello"}"#), "received");
        sessions.push(node.pane(&codex.pane)["agent_session"].clone());
        assert_eq!(node.json(&["receive", "--json", "--timeout", "60000"])["message"]["from"], format!("{name}@a"));
    }
    assert_eq!(node.pane("first")["agent_session"], sessions[0]);
    assert_ne!(sessions[0], sessions[1]);
}
