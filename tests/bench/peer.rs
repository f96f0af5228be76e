//! zynk and its peers behind the same few operations, each with its default settings and 10,000 lines of history.

use std::process::Command;

use crate::harness::Node;
use crate::tty::Tty;

pub(crate) struct Peer {
    /// tmux uses only its folder and environment.
    pub(crate) node: Node,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Zynk,
    Tmux,
    Zellij,
    /// A shell with nothing around it, which is the limit.
    Bare,
}

impl Peer {
    pub(crate) fn new(kind: Kind) -> Self {
        let node = Node::idle(&[]);
        node.write("tmux.conf", "set -g history-limit 10000\nset -g default-command sh\n");
        node.write("zellij.kdl", "scroll_buffer_size 10000\nshow_startup_tips false\nshow_release_notes false\n");
        Self { node, kind }
    }

    pub(crate) fn is_zynk(&self) -> bool {
        self.kind == Kind::Zynk
    }

    fn zellij(&self, arguments: &[&str]) -> Command {
        let mut command = self.node.program(&on_path("zellij"));
        command.env("ZELLIJ_SOCKET_DIR", self.node.path("")).args(["--config", "zellij.kdl"]).args(arguments);
        command
    }

    /// zellij acts on the pane that its client has focused, and needs a client for it.
    fn action(&self, words: &[&str]) -> String {
        let output = self.zellij(&["--session", "main", "action"]).args(words).output().expect("it runs");
        assert!(output.status.success(), "{words:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn list(&self) -> String {
        if self.kind == Kind::Zellij {
            self.action(&["query-tab-names"])
        } else {
            self.run(&["pane", "list"], &["list-panes", "-a"])
        }
    }

    pub(crate) fn open_tab(&self) {
        if self.kind == Kind::Zellij {
            self.action(&["new-tab"])
        } else {
            self.run(&["tab", "create"], &["new-window", "-d"])
        };
    }

    /// Lets `type_line` and `read` reach the only pane of this tab.
    pub(crate) fn reach_tab(&self, index: u32) {
        (self.kind == Kind::Zellij).then(|| self.action(&["go-to-tab", &(index + 1).to_string()]));
    }

    /// Runs a line of shell in a second pane, and leaves the focus in the first.
    pub(crate) fn run_beside(&self, line: &str) {
        if self.kind == Kind::Zellij {
            self.action(&["new-pane", "--direction", "right", "--", "sh", "-c", line]);
            self.action(&["move-focus", "left"]);
        } else {
            self.run(&["pane", "split"], &["split-window", "-h", "-d"]);
            self.type_line(1, line);
        }
    }

    /// A command as zynk and tmux spell it.
    pub(crate) fn command(&self, zynk: &[&str], tmux: &[&str]) -> Command {
        if self.is_zynk() {
            return self.node.command(zynk);
        }
        // By its full path, so that it does not pay for a search that zynk is spared.
        let mut command = self.node.program(&on_path("tmux"));
        command.arg("-S").arg(self.node.path("tmux.sock")).args(["-f", "tmux.conf"]).args(tmux);
        command
    }

    pub(crate) fn run(&self, zynk: &[&str], tmux: &[&str]) -> String {
        let output = self.command(zynk, tmux).output().expect("it runs");
        assert!(output.status.success(), "{zynk:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Starts the server if needed, and returns at the shell's prompt.
    pub(crate) fn attach(&self) -> Tty {
        let mut tty = Tty::open(match self.kind {
            Kind::Zellij => self.zellij(&["attach", "--create", "main"]),
            Kind::Bare => self.node.program("sh"),
            _ => self.command(&[], &["new-session", "-A", "-s", "main"]),
        });
        tty.wait_for("sh>");
        tty
    }

    /// The id of the pane that was opened as number `index`, from zero.
    pub(crate) fn pane(&self, index: u32) -> String {
        let id = zynk_protocol::ids::PaneId { workspace: zynk_protocol::ids::WorkspaceId(1), number: index + 1 };
        if self.is_zynk() { id.to_string() } else { format!("%{index}") }
    }

    pub(crate) fn type_line(&self, index: u32, line: &str) {
        if self.kind == Kind::Zellij {
            return drop(self.action(&["write-chars", &format!("{line}\r")]));
        }
        let pane = self.pane(index);
        self.run(&["pane", "run", &pane, line], &["send-keys", "-t", &pane, line, "Enter"]);
    }

    /// The screen, and this many lines of history.
    pub(crate) fn read(&self, index: u32, lines: u32) -> String {
        if self.kind == Kind::Zellij {
            let dump = self.node.path("dump");
            self.action(
                &[&["dump-screen", &dump.to_string_lossy()][..], if lines > 50 { &["--full"] } else { &[] }].concat(),
            );
            return std::fs::read_to_string(dump).unwrap_or_default();
        }
        let pane = self.pane(index);
        self.run(
            &["pane", "read", &pane, "--lines", &(lines + 50).to_string()],
            &["capture-pane", "-p", "-t", &pane, "-S", &format!("-{lines}")],
        )
    }

    /// Every process of the multiplexer: for zynk, the keeper too.
    pub(crate) fn processes(&self, client: &Tty) -> Vec<String> {
        let servers = match self.kind {
            Kind::Bare => Vec::new(),
            Kind::Zellij => {
                let server = |pid: std::fs::DirEntry| {
                    let line = std::fs::read_to_string(pid.path().join("cmdline")).ok()?;
                    line.contains(&format!("--server\0{}", self.node.path("").display()))
                        .then(|| pid.file_name().to_string_lossy().into_owned())
                };
                std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(server).collect()
            }
            Kind::Zynk => ["pid", "keeper_pid"].map(|field| self.node.status()[field].to_string()).into(),
            Kind::Tmux => vec![self.run(&[], &["display-message", "-p", "#{pid}"]).trim().to_owned()],
        };
        [servers, vec![client.child.id().to_string()]].concat()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        match self.kind {
            Kind::Tmux => drop(self.command(&[], &["kill-server"]).output()),
            Kind::Zellij => drop(self.zellij(&["kill-session", "main"]).output()),
            _ => {}
        }
    }
}

/// Empty if there is no such program.
pub(crate) fn on_path(name: &str) -> String {
    let path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|file| file.exists());
    path.unwrap_or_default().to_string_lossy().into_owned()
}

/// Threads that have ended count too.
#[allow(unsafe_code)]
pub(crate) fn cpu_seconds(processes: &[String]) -> f64 {
    let seconds = |pid| {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the value that it is given.
        assert!(unsafe {
            libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
        });
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    processes.iter().flat_map(|pid| pid.parse()).map(seconds).sum()
}

/// The sum of one of the kernel's counts of memory, such as `Pss_File:`.
pub(crate) fn megabytes(processes: &[String], count: &str) -> f64 {
    let kilobytes = |pid| {
        let summary = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        summary.lines().find_map(|line| line.strip_prefix(count))?.trim_end_matches("kB").trim().parse::<f64>().ok()
    };
    processes.iter().filter_map(kilobytes).sum::<f64>() / 1024.0
}

pub(crate) fn pss_megabytes(processes: &[String]) -> f64 {
    // The keeper holds the same checkpoints as the node, which comes first.
    megabytes(processes, "Pss:") + crate::survival::vault_megabytes(&processes[0])
}
