//! Running commands and agents, handoffs, projects and worktrees.

use crate::client::attach;
use crate::harness::*;

const KIND: &str = r#"title = "Fake"
processes = ["fake"]
command = ["fake"]
submit_delay_ms = 0
startup_ms = 0
[launch]
model = ["--model={value}"]
system_prompt = ["{file}"]
read_only = ["--read-only"]
[input]
start = '^> '
"#;

/// An agent that runs each line of a message that starts with `DO`, with the message's id in `$id`.
const PROGRAM: &str = r#"printf '%s\n' "$@" >"$HOME/arguments"
state() { printf '\033[2J\033[H\033]7501;state=%s:app=fake\033\\> ' "$1"; }
stty -echo; printf '\033[?2004h'; state idle
while read -r line; do
    printf '%s\n' "$line" >>"$HOME/heard"
    case $line in
    *"[zynk msg_"*) id=msg_${line#*msg_}; id=${id%% *}; work= ;;
    DO*) work=${line#DO} ;;
    "[zynk end"*) state working; eval "$work" >>"$HOME/did" 2>&1; state idle ;;
    esac
done"#;

fn teach(node: &Node) {
    std::fs::create_dir_all(node.path(".config/zynk/agents")).expect("a folder");
    node.write(".config/zynk/agents/fake.toml", KIND);
    node.install("fake", PROGRAM);
    node.ok(&["node", "reload-config"]);
}

fn wait_for_file(node: &Node, name: &str, wanted: &str) -> String {
    until(|| std::fs::read_to_string(node.path(name)).unwrap_or_default(), |content| content.contains(wanted))
}

#[test]
fn run_gives_the_output_and_the_code_and_keeps_words_apart() {
    let [a, b] = mesh(["a", "b"]);
    assert_eq!(a.ok(&["run", "--wait", "--", "printf", "%s\\n", "$HOME; x", "-y"]), "$HOME; x\n-y\n");
    assert_eq!(
        a.fails(7, &["run", "--node", "b", "--wait", "--shell", "--", "seq 3000; exit 7"]).lines().count(),
        3000
    );
    assert_eq!(b.status()["panes"], 0);
    assert!(a.fails(1, &["run", "--", "no-such-program"]).contains("no-such-program"));
    let client = attach(&a, 100, 30);
    let pane = text(&a.json(&["run", "--floating", "--", "false"])["pane"]["pane_id"]);
    client.click(client.wait_for("exited 1 · enter closes"));
    client.keys("\r");
    client.wait_for_none("exited 1");
    a.fails(1, &["pane", "get", &pane]);
}

#[test]
fn a_handoff_brings_result_and_artifacts_from_another_node() {
    let [a, b] = mesh(["a", "b"]);
    teach(&a);
    teach(&b);
    let task = "DO cd .pi/agent-runs/*/artifacts; echo proof >log; ln -s /etc/passwd link; zynk reply $id fine";
    let run = a.json(&["agent", "handoff", "fake", "--node", "b", "--context", "-v matters", task])["run"].clone();
    assert_eq!(
        (&run["status"], &run["result"], &run["artifacts"][0], &run["left_behind"][0]),
        (&"completed".into(), &"fine".into(), &"log".into(), &"link".into())
    );
    let folder = format!(".pi/agent-runs/{}", text(&run["run_id"]));
    for (name, content) in [("artifacts/log", "proof"), ("context.md", "-v matters"), ("status.json", "completed")] {
        wait_for_file(&a, &format!("{folder}/{name}"), content);
    }
    assert_eq!(a.json(&["trace", &text(&run["run_id"]), "--json"])["count"], 2);
}

#[test]
fn a_run_outlasts_a_timeout_and_a_crash_and_fails_with_its_child() {
    let node = Node::start("a");
    teach(&node);
    assert!(node.program("mkfifo").arg("gate").status().is_ok_and(|status| status.success()));
    let task = "DO echo waiting; cat gate; zynk reply $id late";
    assert!(node.fails(3, &["agent", "handoff", "fake", "--timeout", "1", task]).contains("running"));
    wait_for_file(&node, "did", "waiting");
    node.crash();
    node.write("gate", "");
    assert_eq!(node.receive(), "late");
    until(|| node.ok(&["agent", "runs"]), |runs| runs.contains("completed"));
    assert!(node.fails(1, &["agent", "handoff", "fake", "DO exit"]).contains("ended before it had finished"));
}

#[test]
fn definitions_are_checked_and_children_are_limited_and_nested() {
    let node = Node::start("a");
    teach(&node);
    std::fs::create_dir_all(node.path(".zynk/agents")).expect("a folder");
    node.write(".zynk/agents/own.md", "---\nname: own\ndescription: x\nkind: fake\nmodel: $(big)\n---\nBe brief.\n");
    node.write(".zynk/agents/broken.md", "---\nname: broken\ndescription: [\n---\n");
    node.write(".config/zynk/agents/limited.md", "---\nname: limited\ndescription: x\nkind: fake\ntools: read\n---\n");
    let listed = node.fails(0, &["agent", "definitions"]);
    assert!(
        listed.contains("project:own") && listed.contains("user:limited") && listed.contains("broken.md:"),
        "{listed}"
    );
    assert!(node.fails(1, &["agent", "spawn", "limited"]).contains("cannot be given a list of tools"));
    assert!(node.fails(1, &["agent", "spawn", "project:own"]).contains("confirmation_required"));

    let client = attach(&node, 140, 30);
    node.ok(&["project", "set", "Parser", "--context", "Use tabs."]);
    let task = "DO zynk agent spawn fake --name child 'DO zynk agent spawn fake'";
    let mut asking = Terminal::open(node.command(&["agent", "spawn", "project:own", task]), 300, 24);
    asking.wait_for("[y/N]");
    asking.keys("y\r");
    assert!(asking.wait_for_exit().success());
    wait_for_file(&node, "did", "sub-agents may nest 1 deep");
    assert_eq!(wait_for_file(&node, "arguments", "--read-only"), "--read-only\n");
    assert_eq!(wait_for_file(&node, "heard", "Project: Parser\nUse tabs.").matches("Use tabs.").count(), 2);
    let (parent, child) = (client.wait_for("agent-own"), client.wait_for("└ "));
    assert_eq!(child.1, parent.1 + 1);
    client.wait_for("Parser");
}

#[test]
fn worktrees_group_under_their_repository_and_keep_uncommitted_work() {
    let node = Node::start("a");
    let init =
        "git init -q repo; cd repo; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first";
    assert!(node.program("sh").args(["-ec", init]).status().is_ok_and(|status| status.success()));
    node.ok(&["workspace", "create", "--cwd", "repo", "--focus"]);
    node.ok(&["workspace", "create", "--cwd", "/", "--label", "other"]);
    let client = attach(&node, 100, 30);
    client.keys("\x02Gfix/lexer\r");
    assert!(client.wait_for("└ ").1 < client.wait_for("other").1);
    let worktree = node.json(&["worktree", "list", "--cwd", "repo"])["worktrees"][1].clone();
    let (path, workspace) = (std::path::PathBuf::from(text(&worktree["path"])), text(&worktree["open_workspace_id"]));
    assert_eq!(node.json(&["worktree", "open", "--cwd", "repo", "--branch", "fix/lexer"])["already_open"], true);
    std::fs::write(path.join("work"), "").expect("a file");
    assert!(node.fails(1, &["worktree", "remove", "--workspace", &workspace]).contains("--force") && path.exists());
    node.ok(&["worktree", "remove", "--workspace", &workspace, "--force"]);
    assert!(!path.exists());
    node.fails(1, &["worktree", "create", "--cwd", "repo", "--branch=--orphan"]);
}
