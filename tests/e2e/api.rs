//! Walks the socket methods and the commands of zynk 3.2.

use serde_json::{Value, json};

use crate::events::Stream;
use crate::harness::*;

/// A method, the type of its result, and its parameters. `!` marks an error code that the call must give here.
const METHODS: &str = include_str!("api/methods.txt");
/// What a command's output must hold, and the command, as a line of `sh` in the pane of an agent.
const COMMANDS: &str = include_str!("api/commands.txt");

/// A node with a plugin's folder, a repository in `w1`, an agent called `worker` in `w1:p1`, and `maki` on the PATH.
fn furnished() -> (Node, Puppet) {
    let node = Node::idle(&[]);
    node.configure("[experimental]\nkitty_graphics = true");
    node.write("zynk-plugin.toml", crate::plugins::MANIFEST);
    node.install("maki", "printf '\\033]7501;state=idle\\007> '; cat");
    let init =
        "git init -q .; git add zynk-plugin.toml; git -c user.name=a -c user.email=a@example.com commit -qm first";
    assert!(node.program("sh").args(["-ec", init]).status().is_ok_and(|status| status.success()));
    node.ok(&["node", "start", "--name", "a", "--listen", "127.0.0.1:0"]);
    let agent = Puppet::agent(&node, "worker");
    agent.report(&node, "idle");
    (node, agent)
}

#[test]
fn every_method_answers_as_the_schema_says() {
    let (node, _agent) = furnished();
    let schema = jsonschema::validator_for(&node.json(&["api", "schema"])).expect("a schema");
    assert!(!schema.is_valid(&json!({ "id": "1", "result": { "type": "pong" } })));
    let (mut socket, _) = Stream::open(&node, "ping", json!({}));
    for line in METHODS.lines() {
        let [method, wanted, params] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let params: Value = serde_json::from_str(params).expect(line);
        assert!(schema.is_valid(&json!({ "id": "1", "method": method, "params": params })), "{line}");
        let is_last_word = ["events.subscribe", "pane.graphics.stream"].contains(&method);
        let response = if is_last_word { node.request(method, params) } else { socket.ask(method, params) };
        let got = wanted
            .strip_prefix('!')
            .map_or(response["result"]["type"] == wanted, |code| response["error"]["code"] == code);
        assert!(got && schema.is_valid(&response), "{line}: {response}");
    }
}

#[test]
fn every_command_does_its_job() {
    let (_node, agent) = furnished();
    for line in COMMANDS.lines() {
        let (wanted, command) = line.split_once(" <- ").expect(line);
        let said = agent.run(&format!("set -e; {command}; echo succeeded"));
        assert!(said.contains(wanted) && said.ends_with("succeeded\n"), "{line}: {said}");
    }
}

#[test]
fn a_shell_completes_commands_agents_and_nodes() {
    let (node, _agent) = furnished();
    for (words, wanted) in [("zynk agent sp", "spawn"), ("zynk send wo", "worker@a"), ("zynk pane list --node a", "a")]
    {
        let asked =
            node.command(&["--"]).args(words.split(' ')).env("ZYNK_COMPLETE", "fish").output().expect("zynk runs");
        assert!(String::from_utf8_lossy(&asked.stdout).starts_with(wanted), "{words}: {asked:?}");
    }
}
