//! `--remote`, with a script in place of ssh. The real ssh and sshd are in the lab suite.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::harness::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\x00\xff the rest";

/// A laptop with no node, whose `ssh` logs in to the other's home.
pub(crate) fn laptop_and_host() -> (Node, Node) {
    let (laptop, host) = (Node::idle(&[]), Node::start("gpu"));
    let (own, home) = (laptop.path("").display().to_string(), host.path("").display().to_string());
    let login = format!(
        r#"cd {home}; exec env HOME=$PWD ZYNK_HOME=$PWD/home ZYNK_CONFIG_PATH=$PWD/config.toml PATH=/usr/bin:/bin sh -c "$line""#
    );
    laptop.install(
        "ssh",
        &format!(
            "case \"$*\" in *' -G '*) exit;; esac; for line; do :; done; echo >>{own}ssh_runs; echo Welcome; {login}"
        ),
    );
    (laptop, host)
}

fn logins(laptop: &Node) -> usize {
    std::fs::read(laptop.path("ssh_runs")).map_or(0, |runs| runs.len())
}

fn attach(laptop: &Node, to: &str) -> Terminal {
    let client = Terminal::open(laptop.command(&["--remote", to]), 100, 30);
    client.wait_for(" 1 ");
    client
}

#[test]
fn a_missing_zynk_is_named_and_installed_on_request() {
    let (laptop, host) = laptop_and_host();
    let said = laptop.fails(1, &["--remote", "far", "status"]);
    assert!(said.contains("zynk is missing on far") && said.contains("--install"), "{said}");
    let client = Terminal::open(laptop.command(&["--remote", "far"]), 100, 30);
    client.wait_for("Copy this one");
    client.keys("y\r");
    client.wait_for("sh>");
    assert_eq!(host.path(".local/bin").read_dir().map(Iterator::count).ok(), Some(1));
    assert!(laptop.fails(1, &["--remote=-oProxyCommand=x", "status"]).contains("not a host"));
}

#[test]
fn one_login_gives_a_pass_until_it_is_revoked_and_makes_no_member() {
    let (laptop, host) = laptop_and_host();
    Sshd::install_zynk(&host);
    until(|| laptop.json(&["--remote", "far", "status", "--json"]), |status| status["server"]["route"] == "direct");
    let (before, client) = (logins(&laptop), attach(&laptop, "far"));
    client.keys("echo at=$PWD\r");
    client.wait_for(&format!("at={}", host.path("").to_string_lossy().trim_end_matches('/')));
    laptop.ok(&["--remote", "far", "send", "user", "it's $(here)"]);
    assert_eq!(
        (host.receive().as_str(), logins(&laptop), &host.status()["peers"]),
        ("it's $(here)", before, &0.into())
    );
    host.ok(&["node", "revoke", "--clients"]);
    until(|| logins(&laptop), |runs| *runs > before);
    client.keys("echo again$((1+1))\r");
    client.wait_for("again2");
    assert!(laptop.ok(&["--remote", "far", "node", "logs", "-n", "50"]).contains("has a pass"));
    assert!(laptop.fails(1, &["--remote", "far", "skill", "status", "a 'b' $c"]).contains("a 'b' $c"));
}

#[test]
fn a_node_that_never_answers_ends_the_client_with_an_error() {
    let laptop = Node::idle(&[]);
    laptop.install("ssh", "echo zynk bridge ready; cat 3>&1 >/dev/null");
    assert!(laptop.fails(1, &["--remote", "far", "status"]).contains("does not answer"));
}

#[test]
fn a_host_is_added_to_the_mesh_and_then_reached_by_its_name() {
    let (laptop, host) = laptop_and_host();
    Sshd::install_zynk(&host);
    laptop.ok(&["node", "start", "--name", "laptop", "--listen", "127.0.0.1:0"]);
    assert!(laptop.ok(&["node", "add", "me@box", "--name", "big"]).contains("joined big"));
    let (before, client) = (logins(&laptop), attach(&laptop, "big"));
    client.keys("echo on$((1+1))\r");
    host.wait_for_output("w1:p1", "on2");
    assert_eq!(logins(&laptop), before);
}

#[test]
fn a_pasted_image_and_an_attachment_arrive_as_private_files() {
    let [near, far] = mesh(["near", "far"]);
    let (agent, client) = (Puppet::agent(&far, "artist"), attach(&near, "far"));
    client.wait_for("puppet ready");
    std::fs::write(near.path("my shot.png"), PNG).expect("a file");
    near.write("fake.png", "not an image");
    near.ok(&["send", "artist", "--attach", "my shot.png", "look"]);
    let attached = agent.wait_for_bodies(1)[0].strip_prefix("look\nAttached: ").expect("a path").to_owned();
    let [image, fake] = ["my shot.png", "fake.png"].map(|name| near.path(name).display().to_string());
    client.keys(&format!("\x1b[200~'{image}'\x1b[201~\x1b[200~{fake}\x1b[201~"));
    let input = agent.wait_for_input(&fake);
    let pasted = input.split("\x1b[200~").find_map(|paste| paste.strip_suffix("\x1b[201~")).expect("a paste");
    for path in [pasted, &attached] {
        assert!(path.starts_with(&*far.path("home").to_string_lossy()) && path.ends_with(".png"), "{path}");
        assert_eq!(
            (std::fs::read(path).ok(), std::fs::metadata(path).ok().map(|file| file.permissions().mode() & 0o777)),
            (Some(PNG.into()), Some(0o600))
        );
    }
    assert!(near.fails(1, &["send", "artist", "--attach", "/dev/zero"]).contains("not a regular file"));
}

#[test]
fn new_panes_follow_the_newest_client_and_old_ones_reach_its_ssh_agent() {
    let node = Node::start("a");
    let attach_with = |name: &str| {
        let (socket, mut command) = (UnixListener::bind(node.path(name)).expect("a socket"), node.command(&[]));
        command.env("SSH_AUTH_SOCK", node.path(name)).env("WAYLAND_DISPLAY", name);
        let client = Terminal::open(command, 120, 30);
        client.wait_for("sh>");
        (socket, client)
    };
    drop(attach_with("first"));
    let (_socket, client) = attach_with("second");
    client.keys("echo agent=$(basename $(readlink $SSH_AUTH_SOCK)) $WAYLAND_DISPLAY\r\x02-echo new=$WAYLAND_DISPLAY\r");
    client.wait_for("agent=second first");
    client.wait_for("new=second");
}

#[test]
fn a_read_only_caller_can_look_and_change_nothing() {
    let node = Node::start("a");
    let agent = Puppet::agent(&node, "worker");
    let size = node.pane("worker")["scroll"].clone();
    let watcher = Terminal::open(node.command(&["--read-only"]), 100, 30);
    watcher.wait_for("puppet ready");
    watcher.keys("x\x02v");
    watcher.wait_for("ask for a key");
    let attempt = br#"{"type":"terminal.input","text":"y"}"#;
    node.pipe(
        &["--read-only", "terminal", "session", "control", "worker", "--takeover"],
        &[attempt, &b"\n"[..]].concat(),
    );
    for refused in [
        &["send", "worker", "z"][..],
        &["pane", "send-keys", "worker", "z"],
        &["node", "stop"],
        &["node", "bridge"],
        &["receive"],
    ] {
        assert!(node.fails(1, &[&["--read-only"], refused].concat()).contains("read-only"));
    }
    assert!(node.ok(&["--read-only", "pane", "read", "worker"]).contains("puppet ready"));
    node.ok(&["pane", "send-keys", "worker", "!"]);
    assert_eq!((agent.wait_for_input("!").as_str(), &node.pane("worker")["scroll"]), ("!", &size));
}
