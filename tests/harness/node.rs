//! A node in a scratch home, which ends with the test however the test ends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{column, text, until};

pub(crate) const ZYNK: &str = env!("CARGO_BIN_EXE_zynk");

pub(crate) struct Node {
    /// What commands are run through, such as `ip netns exec NAME`.
    wrapper: Vec<String>,
    /// Stops the node when its input closes, which happens even if the test's process is killed.
    watchdog: Option<Child>,
    folder: tempfile::TempDir,
}

/// Nodes with these names, each joined to the first.
pub(crate) fn mesh<const N: usize>(names: [&str; N]) -> [Node; N] {
    let nodes = names.map(Node::start);
    for node in &nodes[1..] {
        node.ok(&["node", "join", &nodes[0].ok(&["node", "invite"])]);
    }
    nodes.iter().for_each(|node| node.wait_for_online(N));
    nodes
}

impl Node {
    /// A home with no node running in it yet.
    pub(crate) fn idle(wrapper: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("zynk").tempdir().expect("a scratch folder");
        let mut node = Self { wrapper: wrapper.iter().map(ToString::to_string).collect(), watchdog: None, folder };
        node.configure("");
        let mut watchdog = node.program("/bin/sh");
        watchdog
            .args(["-c", r#"read never; exec "$0" node stop"#, ZYNK])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        node.watchdog = Some(watchdog.process_group(0).spawn().expect("a shell"));
        node
    }

    pub(crate) fn start(name: &str) -> Self {
        let node = Self::idle(&[]);
        node.ok(&["node", "start", "--name", name, "--listen", "127.0.0.1:0"]);
        node
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path(name), content).expect("a file");
    }

    pub(crate) fn configure(&self, config: &str) {
        std::fs::write(self.path("config.new"), format!("onboarding = false\n{config}")).expect("a config file");
        std::fs::rename(self.path("config.new"), self.path("config.toml")).expect("a config file");
    }

    /// Puts a shell script on the PATH of this node's panes.
    pub(crate) fn install(&self, name: &str, script: &str) {
        // A file cannot be executed while another thread's child has it open for writing, so a child writes it.
        let write = r#"mkdir -p bin; printf '#!/bin/sh\n%s\n' "$1" >"bin/$0"; chmod +x "bin/$0""#;
        assert!(self.program("sh").args(["-ec", write, name, script]).status().is_ok_and(|status| status.success()));
    }

    /// A program with this node's environment, and nothing of the user's but PATH.
    pub(crate) fn program(&self, program: &str) -> Command {
        let mut words = self.wrapper.iter().map(String::as_str).chain([program]);
        let mut command = Command::new(words.next().unwrap_or(program));
        let path = format!(
            "{}:{}:{}",
            self.path("bin").display(),
            ZYNK.trim_end_matches("/zynk"),
            std::env::var("PATH").unwrap_or_default()
        );
        command.args(words).env_clear().current_dir(self.folder.path());
        command.envs([
            ("HOME", self.folder.path()),
            ("ZYNK_HOME", &self.path("home")),
            ("ZYNK_CONFIG_PATH", &self.path("config.toml")),
        ]);
        command.envs([
            ("PATH", &*path),
            ("SHELL", "/bin/sh"),
            ("PS1", "sh> "),
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("TZ", "UTC"),
        ]);
        command.envs([("ZYNK_DISABLE_SOUND", "1"), ("HF_HUB_OFFLINE", "1")]);
        command
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(ZYNK);
        command.args(arguments);
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().expect("zynk runs")
    }

    pub(crate) fn pipe(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut child = self
            .command(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("zynk runs");
        child.stdin.take().map(|mut stdin| stdin.write_all(input));
        child.wait_with_output().expect("zynk ends")
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "zynk {arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// All that a command prints which must exit with this code.
    #[track_caller]
    pub(crate) fn fails(&self, code: i32, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status.code(), Some(code), "zynk {arguments:?}: {output:?}");
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    /// What a command prints as JSON, less any response envelope.
    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        let printed: Value = serde_json::from_str(&self.ok(arguments)).expect("JSON");
        if printed["result"].is_object() { printed["result"].clone() } else { printed }
    }

    pub(crate) fn socket(&self) -> BufReader<UnixStream> {
        let home =
            zynk_protocol::home::Home { dir: self.path("home"), socket: self.path("home/zynk.sock"), pane: None };
        let stream = home.connect().expect("the socket");
        stream.set_read_timeout(Some(super::DEADLINE)).expect("a timeout");
        BufReader::new(stream)
    }

    /// The whole response to one request on the socket.
    pub(crate) fn request(&self, method: &str, params: Value) -> Value {
        let (mut socket, mut line) = (self.socket(), String::new());
        writeln!(socket.get_mut(), "{}", json!({ "id": "test", "method": method, "params": params }))
            .expect("a request");
        socket.read_line(&mut line).expect("a response");
        serde_json::from_str(&line).expect("JSON")
    }

    pub(crate) fn status(&self) -> Value {
        self.json(&["node", "status", "--json"])
    }

    /// Kills the node's process, and waits for the keeper's next one.
    pub(crate) fn crash(&self) {
        let pid = self.status()["pid"].clone();
        super::signal(&pid, Signal::KILL);
        until(|| super::is_alive(&pid), |alive| !alive);
        assert_ne!(self.status()["pid"], pid);
    }

    /// Kills the node and its keeper, before either can replace the other.
    pub(crate) fn kill(&self) {
        let status = self.status();
        super::signal(&status["pid"], Signal::STOP);
        let pids = [&status["keeper_pid"], &status["pid"]];
        pids.iter().for_each(|pid| super::signal(pid, Signal::KILL));
        until(|| pids.into_iter().any(super::is_alive), |alive| !alive);
    }

    #[track_caller]
    pub(crate) fn wait_for_online(&self, count: usize) {
        let statuses = || column(&self.json(&["node", "list", "--json"])["nodes"], "status");
        until(statuses, |all| all.iter().filter(|status| *status == "online").count() == count);
    }

    /// What `node list` says of another node.
    pub(crate) fn peer(&self, name: &str) -> Value {
        let nodes = self.json(&["node", "list", "--json"]);
        nodes["nodes"].as_array().into_iter().flatten().find(|node| node["name"] == name).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn wait_for_route(&self, name: &str, route: &str) {
        until(|| self.peer(name), |peer| peer["route"] == route && !peer["rtt_ms"].is_null());
    }

    /// The body of the user's next message.
    #[track_caller]
    pub(crate) fn receive(&self) -> String {
        text(&self.json(&["receive", "--json", "--timeout", "60000"])["message"]["body"])
    }

    /// Opens a workspace, and returns its pane once the shell prompts.
    pub(crate) fn shell(&self) -> String {
        let pane = text(&self.json(&["workspace", "create"])["root_pane"]["pane_id"]);
        self.wait_for_output(&pane, "sh>");
        pane
    }

    #[track_caller]
    pub(crate) fn wait_for_output(&self, pane: &str, wanted: &str) -> String {
        until(
            || self.ok(&["pane", "read", pane, "--source", "recent-unwrapped", "--lines", "2000"]),
            |screen| screen.contains(wanted),
        )
    }

    pub(crate) fn pane(&self, pane: &str) -> Value {
        self.json(&["pane", "get", pane])["pane"].clone()
    }

    /// Sends a message, and returns its id.
    #[track_caller]
    pub(crate) fn send(&self, to: &str, body: &str) -> String {
        text(&self.json(&["send", to, "--", body])["message_id"])
    }

    /// Waits until a message reads `submitted`, or `queued draft` and the like.
    #[track_caller]
    pub(crate) fn wait_for_status(&self, id: &str, wanted: &str) {
        let state = || {
            let message = &self.request("message.show", json!({ "message_id": id }))["result"]["message"];
            [&message["delivery_status"], &message["reason"]]
                .into_iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(" ")
        };
        until(state, |state| state == wanted);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.path("home/node.log")).unwrap_or_default());
        }
        self.watchdog.take().map(|mut watchdog| watchdog.wait());
    }
}
