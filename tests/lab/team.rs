//! Real agents that start, task and hear from others.

use serde_json::{Value, json};

use crate::harness::*;
use crate::model::Agent;

/// With its integration, and past the dialogs of a first start.
fn settled(node: &Node, kind: &str) -> Agent {
    // The mock model calls only tools that it is shown, and does not search for more.
    Agent::prepare(node, kind, "--env ENABLE_TOOL_SEARCH=false").with_integration(node).launch(node).ready(node)
}

/// Has the model call a tool, and returns what the tool gave it.
#[track_caller]
fn call(node: &Node, agent: &Agent, tool: &str, arguments: Value, wanted: &str) -> String {
    let before = agent.requested("tool_results").len();
    node.send("worker", &format!("CALL {tool} {arguments}"));
    let look = || {
        if node.pane("worker")["agent_status"] == "blocked" {
            agent.approve(node);
        }
        (agent.requested("tool_results").split_off(before).concat(), agent.screen(node))
    };
    let (result, _) = until(look, |(result, _)| !result.is_empty());
    assert!(result.contains(wanted), "{result}");
    result
}

fn define(node: &Node, folder: &str, name: &str, rest: &str) {
    std::fs::create_dir_all(node.path(folder)).expect("a folder");
    node.write(
        &format!("{folder}/{name}.md"),
        &format!("---\nname: {name}\ndescription: A helper\n{rest}---\nMARK_{name}\n"),
    );
}

#[test]
fn claude_hands_a_review_to_codex_on_another_host() {
    let Pair { laptop, gpu, .. } = &Pair::join();
    let (claude, _codex) = (settled(laptop, "claude"), settled(gpu, "codex"));
    laptop.ok(&["workspace", "rename", "w1", "parser"]);
    gpu.ok(&["agent", "rename", "worker", "idler"]);
    let answer = json!({ "message_id": "$ID", "text": "Two problems.", "artifacts": { "review.md": "line 3" } });
    let task = json!({ "agent": "codex", "node": "gpu", "cwd": "~/demo", "write": true, "task": format!("CALL reply {answer}") });
    call(laptop, &claude, "handoff_agent", task, "Two problems.");
    let run = &laptop.json(&["agent", "runs", "--json"])["runs"][0];
    let artifact = format!("{}/artifacts/review.md", text(&run["folder"]));
    assert!(artifact.starts_with(&*laptop.path("demo").to_string_lossy()));
    assert_eq!(std::fs::read_to_string(artifact).ok().as_deref(), Some("line 3"));
    let trace = laptop.json(&["trace", &text(&run["run_id"]), "--json"]);
    assert_eq!(column(&trace["messages"], "from"), ["worker@laptop", "handoff-codex@gpu"]);
}

#[test]
fn pi_has_four_tools_and_three_commands() {
    let node = &Node::start("a");
    define(node, ".pi/agent/agents", "scout", "");
    let pi = settled(node, "pi");
    define(node, "demo/.pi/agents", "local", "");
    let heard = |prompt: &str| {
        drop(until(|| (pi.prompts(), pi.screen(node)), |(all, _)| all.iter().any(|got| got.contains(prompt))))
    };
    call(
        node,
        &pi,
        "run_shell",
        json!({ "command": "touch 'by tool'", "target": { "floating": true } }),
        "shell-command",
    );
    call(node, &pi, "spawn_pi", json!({ "prompt": "--first", "target": { "floating": true } }), "pi-child@a");
    heard("]\n--first");
    call(node, &pi, "spawn_agent", json!({}), "user:scout");
    call(
        node,
        &pi,
        "spawn_agent",
        json!({ "agent": "project:local", "task": "second", "target": { "floating": true } }),
        "agent-local@a",
    );
    heard("]\nsecond");
    call(
        node,
        &pi,
        "handoff_agent",
        json!({ "agent": "scout", "task": "LONG 2", "target": { "floating": true } }),
        "line 2 of the long reply",
    );
    for child in ["pi-child", "agent-local", "handoff-scout"] {
        node.ok(&["pane", "close", child]);
    }
    for (line, prompt) in [
        ("/run-shell touch typed", None),
        ("/spawn-pi third", Some("]\nthird")),
        ("/spawn-agent scout fourth", Some("]\nfourth")),
    ] {
        pi.wait_until(node, "interactive_ready", true);
        node.ok(&["pane", "zoom", "worker", "--on"]);
        assert!(
            node.request("pane.send_input", json!({ "pane_id": "worker", "text": line, "keys": ["enter"] }))["error"]
                .is_null()
        );
        match prompt {
            Some(prompt) => heard(prompt),
            None => node
                .ok(&[
                    "pane",
                    "close",
                    &until(
                        || node.json(&["pane", "list"])["panes"][2]["pane_id"].as_str().map(str::to_owned),
                        |id| id.is_some() && node.path("demo/typed").exists(),
                    )
                    .unwrap_or_default(),
                ])
                .clear(),
        }
    }
    assert!(node.path("demo/by tool").exists());
    assert!(["MARK_scout", "MARK_local"].iter().all(|mark| pi.requested("marks").contains(&(*mark).to_owned())));
    assert!(node.ok(&["agent", "history", "scout"]).contains("└ handoff-scout"));
}

#[test]
fn opencode_has_four_actions_and_asks_before_a_command() {
    let node = &Node::start("a");
    let (opencode, other) = (settled(node, "opencode"), Puppet::agent(node, "other"));
    let client = Terminal::open(node.command(&[]), 160, 45);
    client.wait_for("other");
    client.keys("\x02b");
    let act = |action: &str, wanted: &str| {
        call(
            node,
            &opencode,
            "agent_comm",
            json!({ "action": action, "target": "other", "message": "-two\nlines", "lines": 0 }),
            wanted,
        )
    };
    act("identify", "worker@a");
    client.wait_for_raw(&data_encoding::BASE64.encode(b"worker@a"));
    act("list", "other@a");
    act("read", "puppet ready");
    act("send", "msg_");
    assert_eq!(other.wait_for_bodies(1), ["-two\nlines"]);
    node.send("worker", r#"CALL run_shell {"command": "touch ran"}"#);
    opencode.wait_until(node, "agent_status", "blocked");
    assert!(!node.path("demo/ran").exists());
    opencode.approve(node);
    until(|| node.path("demo/ran").exists(), |ran| *ran);
}

#[test]
fn the_walk_through_runs_as_written() {
    let Pair { laptop, gpu, hosts } = &Pair::join();
    let (claude, codex, ci) = (settled(laptop, "claude"), settled(gpu, "codex"), hosts[1].idle_node());
    let mut printed = String::new();
    for (host, line) in include_str!("../../docs/team.md").lines().filter_map(|line| line.split_once("$ ")) {
        let node = if host == "ci" { &ci } else { laptop };
        let output = node
            .program("timeout")
            .args(["120", "sh", "-c", &line.replace("TICKET", printed.trim())])
            .output()
            .expect("a shell");
        assert!(output.status.success(), "{line}: {output:?}");
        printed = String::from_utf8_lossy(&output.stdout).into_owned();
    }
    assert!(printed.contains("reviewer@gpu → user@laptop") && printed.contains("Mock reply."), "{printed}");
    let heard = until(|| claude.prompts().concat(), |heard| heard.contains("lexer::eof"));
    assert!(
        heard.contains("Run cargo test before you answer.\n\nFix the lexer")
            && codex.prompts().concat().contains("Review the lexer")
    );
}

/// A definition's prompt and the project reach the model, a result is its last words, compacting and retrying show, and it resumes.
fn takes_part(kind: &str) {
    let node = &Node::start("a");
    let agent = settled(node, kind);
    node.ok(&["pane", "close", "worker"]);
    node.ok(&["workspace", "create", "--cwd", "demo", "--focus"]);
    node.ok(&["project", "set", "MARK_project"]);
    define(node, ".config/zynk/agents", "helper", &format!("kind: {kind}\n"));
    let run =
        node.json(&["agent", "handoff", "helper", "--cwd", "demo", "--timeout", "90000", "LONG 2"])["run"].clone();
    assert!(text(&run["result"]).starts_with("1. line 1 of the long reply\n2. line 2 of the long reply"), "{run}");
    assert_eq!(
        agent.requested("marks").into_iter().collect::<std::collections::BTreeSet<_>>(),
        ["MARK_helper".into(), "MARK_project".into()].into()
    );
    node.ok(&["agent", "compact", "handoff-helper"]);
    let screen = || node.ok(&["pane", "read", "handoff-helper"]).to_lowercase();
    until(screen, |screen| {
        ["compacted", "compaction", "compress", "to compact"].iter().any(|word| screen.contains(word))
    });
    node.ok(&["pane", "close", "handoff-helper"]);
    let session = text(&node.json(&["agent", "history", "helper", "--json"])["sessions"][0]["session"]);
    assert_eq!(node.json(&["agent", "resume", &session])["agent"]["name"], "handoff-helper");
    node.ok(&["pane", "close", "handoff-helper"]);

    node.ok(&["project", "set", "MARK_later"]);
    node.ok(&["agent", "spawn", kind, "--cwd", "demo", "--name", "plain"]);
    node.send("plain", "FAIL");
    let look = || {
        (
            node.json(&["agent", "get", "plain"])["agent"]["notice"].clone(),
            node.ok(&["pane", "read", "plain"]).lines().map(str::to_owned).collect::<Vec<_>>(),
        )
    };
    until(look, |(notice, _)| notice.is_string());
    assert!(agent.requested("marks").contains(&"MARK_later".to_owned()));
}

macro_rules! for_each_agent {
    ($($kind:ident)*) => {$(
        #[test]
        fn $kind() {
            takes_part(stringify!($kind));
        }
    )*};
}

for_each_agent!(claude codex pi opencode gemini);
