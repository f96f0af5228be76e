//! How long a node is away in a crash or an upgrade, and what its checkpoints cost.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Node, column, is_alive, signal, until};
use crate::peer::cpu_seconds;
use crate::rows::{millis, plain};
use crate::{Figures, quantile};

/// The memory that a process holds in files with no name, which PSS leaves out.
pub(crate) fn vault_megabytes(pid: &str) -> f64 {
    let open = std::fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|descriptor| descriptor.path());
    let vaults =
        open.filter(|path| path.read_link().is_ok_and(|target| target.to_string_lossy().starts_with("/memfd:")));
    vaults.filter_map(|path| path.metadata().ok()).map(|about| about.blocks() as f64 / 2048.0).sum()
}

fn with_panes(count: usize) -> Figures {
    let node = Node::start("a");
    node.write("history", &plain(1_000_000));
    node.shell();
    (1..count).for_each(|_| drop(node.request("tab.create", json!({}))));
    let panes = column(&node.json(&["pane", "list"])["panes"], "pane_id");
    for pane in &panes {
        node.ok(&["pane", "run", pane, "cat history; echo end$((1+1))"]);
        node.ok(&["wait", "output", pane, "--match", "end2"]);
    }
    let rest = || std::thread::sleep(Duration::from_secs(3));
    rest();
    let (status, lines) = (node.status(), || node.ok(&["pane", "read", &panes[0], "--lines", "20000"]).lines().count());
    let (processes, kept) = ([status["pid"].to_string()], lines());
    let memory = vault_megabytes(&status["keeper_pid"].to_string());
    // Once a second, each pane prints a line, is looked at, falls quiet and makes a checkpoint.
    let ttys: Vec<_> = panes.iter().map(|pane| format!("/proc/{}/fd/1", node.pane(pane)["pid"])).collect();
    let before = cpu_seconds(&processes);
    for _ in 0..5 {
        ttys.iter().for_each(|tty| std::fs::write(tty, "one more line\n").expect("the terminal"));
        std::thread::sleep(Duration::from_secs(1));
    }
    let cost = (cpu_seconds(&processes) - before) * 1000.0 / 5.0 / count as f64;
    let crash = |_| {
        rest();
        let pid = node.status()["pid"].clone();
        millis(|| {
            signal(&pid, rustix::process::Signal::KILL);
            while is_alive(&pid) {}
            until(|| node.request("node.status", json!({})), |status| status["result"]["panes"] == count)
        })
    };
    let (crashes, upgrades) =
        ((0..3).map(crash).collect(), (0..3).map(|_| millis(|| node.ok(&["node", "upgrade"]))).collect());
    assert!(kept > 9000 && lines() > 9000, "history is missing");
    let rows = [
        ("kill -9 to serving, ms", quantile(crashes, 0.5)),
        ("node upgrade, ms", quantile(upgrades, 0.5)),
        ("history and checkpoints, MB", memory),
        ("a line and its checkpoint, CPU ms", cost),
    ];
    rows.map(|(name, value)| (format!("{count} full panes: {name}"), value)).into()
}

pub(crate) fn recovery() -> Figures {
    [1, 50, 200].into_iter().flat_map(with_panes).collect()
}
