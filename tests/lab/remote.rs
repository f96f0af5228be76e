//! OpenSSH against our server, and `--remote` through OpenSSH's server on links that misbehave.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::harness::*;

struct Far {
    _sshd: Sshd,
    laptop: Node,
    host: Node,
    hosts: [Host; 2],
}

impl Far {
    fn on(hosts: [Host; 2]) -> Self {
        let [laptop, host] = hosts.each_ref().map(Host::idle_node);
        Sshd::install_zynk(&host);
        Self { _sshd: Sshd::start(&host, "192.0.2.2", &laptop), laptop, host, hosts }
    }

    fn attach(&self) -> Terminal {
        let client = Terminal::open(self.laptop.command(&["--remote", "far"]), 100, 30);
        client.wait_for(" 1 ");
        client
    }

    fn route(&self) -> String {
        text(&self.laptop.json(&["--remote", "far", "status", "--json"])["server"]["route"])
    }
}

fn said(command: &mut Command) -> (Option<i32>, String) {
    let output = command.stdin(Stdio::null()).output().expect("it runs");
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn openssh_gets_the_client_and_commands_with_listed_keys_only() {
    let host = Host::new();
    let node = host.node("a", "127.0.0.1:0");
    node.ok(&["node", "ssh", "enable", "--listen", "127.0.0.1:7522"]);
    let ssh = |key: &str, words: &[&str]| {
        let mut ssh = node.program("ssh");
        ssh.args(["-F", "none", "-p", "7522", "-i", key, "-o", "IdentitiesOnly=yes", "-o", "UserKnownHostsFile=known"]);
        ssh.args(["-o", "StrictHostKeyChecking=accept-new", "-o", "LogLevel=INFO", "127.0.0.1"]).args(words);
        ssh
    };
    for kind in ["ed25519", "ecdsa", "rsa"] {
        said(node.program("ssh-keygen").args(["-N", "", "-t", kind, "-f", kind, "-C", kind]));
        assert!(said(&mut ssh(kind, &["status"])).1.contains("Permission denied (publickey)"));
        node.ok(&["node", "ssh", "allow", &format!("{kind}.pub")]);
        assert_eq!(said(&mut ssh(kind, &["send user '$(id); two words' > x"])).0, Some(0));
        assert_eq!(node.receive(), "$(id); two words > x");
    }
    assert_eq!(said(&mut ssh("rsa", &["sh", "-c", "id"])).0, Some(2));
    for forwarding in [
        &["-W", "127.0.0.1:7522"][..],
        &["-o", "ExitOnForwardFailure=yes", "-R", "7600:127.0.0.1:7522", "status"],
        &["-s", "sftp"],
    ] {
        assert_eq!(said(&mut ssh("rsa", forwarding)).0, Some(255), "{forwarding:?}");
    }
    node.crash();
    let mut phone = Terminal::open(ssh("ed25519", &[]), 50, 20);
    phone.wait_for("sh>");
    phone.resize(40, 30);
    until(|| node.pane("w1:p1")["scroll"]["viewport_rows"].clone(), |rows| rows == 29);
    phone.keys("echo from$((1+1))\r");
    phone.wait_for("from2");
    node.ok(&["node", "ssh", "allow", "ecdsa.pub", "--read-only"]);
    assert!(said(&mut ssh("ecdsa", &["pane read w1:p1"])).1.contains("from2"));
    assert!(said(&mut ssh("ecdsa", &["pane close w1:p1"])).1.contains("read-only"));
    node.ok(&["node", "ssh", "revoke", "ed25519"]);
    assert!(!phone.wait_for_exit().success());
    node.ok(&["node", "ssh", "disable"]);
    assert!(said(&mut ssh("rsa", &["status"])).1.contains("refused"));
}

#[test]
fn ssh_says_what_is_wrong_with_a_key_or_a_host_key() {
    let Far { laptop, host, .. } = &Far::on(Pair::hosts());
    let (known, listed) =
        ["known_hosts", "ssh_key.pub"].map(|name| std::fs::read_to_string(laptop.path(name)).expect("a file")).into();
    laptop.write("known_hosts", &format!("[192.0.2.2]:2222 {listed}"));
    assert!(laptop.fails(1, &["--remote", "far", "status"]).contains("REMOTE HOST IDENTIFICATION HAS CHANGED"));
    laptop.write("known_hosts", &known);
    std::fs::copy(host.path("host_key"), laptop.path("ssh_key")).expect("another key");
    assert!(laptop.fails(1, &["--remote", "far", "status"]).contains("Permission denied"));
}

#[test]
fn without_udp_in_either_direction_the_client_stays_on_ssh_and_moves_when_it_can() {
    let far = Far::on(Pair::hosts());
    far.host.write("login", "echo Welcome; echo to far >&2");
    until(|| far.route(), |route| route == "direct");
    for side in &far.hosts {
        side.drop_packets(&["meta l4proto udp"]);
        assert_eq!(far.route(), "ssh");
        side.drop_packets(&[]);
    }
    far.hosts[1].drop_packets(&["meta l4proto udp"]);
    let client = far.attach();
    client.keys("echo over$((1+1))\r");
    client.wait_for("over2");
    far.hosts[1].drop_packets(&[]);
    until(|| said(far.laptop.program("ss").args(["-Htn", "state", "established"])).1, String::is_empty);
    client.keys("echo still$((1+1))\r");
    client.wait_for("still2");
}

#[test]
fn every_key_arrives_once_across_a_new_address_and_stale_ones_are_dropped() {
    let far = Far::on(Pair::hosts());
    let client = far.attach();
    client.wait_for("sh>");
    let program = Puppet::start(&far.host, "w1:p1", "puppet");
    let keys: Vec<_> = (0..1000).map(|number| format!("{number},")).collect();
    for (number, key) in keys.iter().enumerate() {
        client.keys(key);
        match number {
            300 => far.hosts[0].sh("ip address flush dev cable; ip address add 192.0.2.9/24 dev cable"),
            600 => drop(far.host.ok(&["node", "revoke", "--clients"])),
            _ => {}
        }
    }
    assert_eq!(program.wait_for_input("999,"), keys.concat());
    far.hosts[1].drop_packets(&[""]);
    client.keys("stale");
    client.wait_for("cannot be reached");
    program.show(&far.host, "meanwhile");
    client.wait_for("ssh does not answer");
    far.hosts[1].drop_packets(&[]);
    client.wait_for("Keys were dropped");
    client.wait_for("meanwhile");
    client.keys("fresh");
    assert!(program.wait_for_input("fresh").ends_with("999,fresh"));
}

#[test]
fn a_slow_link_shows_keys_underlined_before_their_echo_but_no_password() {
    let (wire, hosts) = Wire::between_new_hosts(Duration::from_millis(100));
    let far = Far::on(hosts);
    let client = far.attach();
    let (col, row) = client.wait_for("sh>");
    client.keys("r");
    client.wait_for("sh> r");
    wire.lose(100);
    client.keys("ead");
    client.wait_for("sh> read");
    let is_marked = |display: &Display| display.parser.screen().cell(row, col + 7).is_some_and(vt100::Cell::underline);
    assert!(is_marked(&client.display()));
    wire.lose(0);
    client.wait_until(|display| !is_marked(display) && display.text().contains("sh> read"));
    client.keys("\x15stty -echo; echo ask$((1+1)); read word; stty echo; echo got ${#word}\r");
    client.wait_for("ask2");
    client.keys("QZQZ\r");
    client.wait_for("got 4");
    assert!(!client.display().raw.contains(&b'Q'));
}

#[test]
fn an_agent_is_forwarded_only_if_the_users_config_says_so() {
    let far = Far::on(Pair::hosts());
    let socket = far.laptop.path("agent");
    let _agent = Terminal::open(
        {
            let mut agent = far.laptop.program("ssh-agent");
            agent.args(["-D", "-a"]).arg(&socket);
            agent
        },
        80,
        24,
    );
    until(
        || said(far.laptop.program("ssh-add").arg("ssh_key").env("SSH_AUTH_SOCK", &socket)),
        |(code, _)| *code == Some(0),
    );
    let config = std::fs::read_to_string(far.laptop.path("ssh_config")).expect("a file");
    for (setting, code) in [("no", "code2"), ("yes", "code0")] {
        far.laptop.write("ssh_config", &format!("{config}ForwardAgent {setting}\n"));
        let _ = std::fs::remove_dir_all(far.laptop.path("home/remotes"));
        let mut command = far.laptop.command(&["--remote", "far"]);
        command.env("SSH_AUTH_SOCK", &socket);
        let client = Terminal::open(command, 100, 30);
        client.wait_for(" 1 ");
        client.keys("\x02c\rssh-add -l; echo code$?\r");
        client.wait_for(code);
    }
}
