//! The manual's shell blocks that need OpenSSH or netcat.

use crate::harness::manual::{block, printed, shell, start};
use crate::harness::*;

#[test]
fn the_lines_for_a_phone_give_it_the_client_and_a_command() {
    let [allow, enable, attach, send] = block("docs/remote.md", "phone.pub");
    let host = Host::new();
    let node = host.node("a", "127.0.0.1:0");
    let reviewer = Puppet::agent(&node, "reviewer");
    printed(start(&node, "ssh-keygen -N '' -t ed25519 -f phone"));
    node.write("ssh_config", "HostName 127.0.0.1\nIdentityFile phone\nIdentitiesOnly yes\nUserKnownHostsFile known\nStrictHostKeyChecking accept-new\n");
    node.install("ssh", r#"exec /usr/bin/ssh -F ssh_config "$@""#);
    printed(start(&node, &allow));
    printed(start(&node, &enable));
    Terminal::open(shell(&node, &attach), 50, 20).wait_for("puppet ready");
    printed(start(&node, &send));
    assert_eq!(reviewer.wait_for_bodies(1), ["hello"]);
}

#[test]
fn the_line_for_the_socket_lists_the_panes() {
    let [list] = block("docs/scripting.md", "ZYNK_SOCKET_PATH");
    let node = Node::start("a");
    let agent = Puppet::agent(&node, "worker");
    let answer: serde_json::Value = serde_json::from_str(&agent.run(&list)).expect("JSON");
    assert_eq!(column(&answer["result"]["panes"], "pane_id"), [agent.pane]);
}
