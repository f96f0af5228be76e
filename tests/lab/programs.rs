//! Full-screen programs, run in zynk and in tmux with the same keys, must show the same.

use crate::harness::*;

const TEXT: &str = "plain\n\ttabbed 世界 e\u{301}\n";

/// Each step is keys to type, and text that then shows. With `compare`, the screen must then be tmux's.
fn run(program: &str, steps: &[(&str, &str)], compare: bool) {
    let node = Node::start("a");
    std::fs::write(node.path("file"), (0..200).map(|line| format!("{line} {TEXT}")).collect::<String>())
        .expect("a file");
    let pane = node.shell();
    let ours = Terminal::open(node.command(&["terminal", "attach", &pane]), 90, 28);
    std::fs::write(node.path("tmux.conf"), "set -g status off\nset -g destroy-unattached on\nset -s escape-time 0\n")
        .expect("a file");
    let mut tmux = node.program("tmux");
    tmux.args(["-S", "tmux.sock", "-f", "tmux.conf", "new-session", "sh"]);
    let theirs = Terminal::open(tmux, 90, 28);
    for (keys, shown) in [("", "sh>"), (&format!("{program}\r"), "")].iter().chain(steps) {
        for terminal in [&ours, &theirs] {
            terminal.keys(keys);
            terminal.wait_for(shown);
        }
        let rows = |terminal: &Terminal| {
            terminal.display().text().lines().map(|row| row.trim_end().to_owned()).collect::<Vec<_>>()
        };
        until(|| (rows(&ours), rows(&theirs)), |(ours, theirs)| !compare || shown.is_empty() || ours == theirs);
    }
}

#[test]
fn vim() {
    let steps = [("", "0 plain"), (":vsplit\r\x06", "20 plain"), ("Onew 界", "new 界"), ("\x0f:qa!\r", "sh>")];
    run("vim -u NONE -N -n -i NONE --cmd 'set encoding=utf-8' file", &steps, true);
}

#[test]
fn less() {
    run("less file", &[("", "0 plain"), ("/150 p\r", "155 plain"), ("\x1bOA\x1bOA", "149 plain"), ("q", "sh>")], true);
}

#[test]
fn an_ncurses_dialog() {
    run(
        "pick=$(dialog --stdout --menu Pick 12 40 3 a first b second); clear; echo picked $pick",
        &[("", "┌"), ("b\r", "picked b")],
        true,
    );
}

#[test]
fn htop() {
    run(
        "htop; echo code$?",
        &[("", "F10Quit"), ("\x1bOQ", "Display options"), ("\x1b[21~", "F10Quit"), ("q", "code0")],
        false,
    );
}

#[test]
fn tmux_itself() {
    let inner = "TMUX= tmux -S inner$$ -f tmux.conf new-session 'seq 9; read x' \\; split-window -h 'echo right; read x'; echo code$?";
    run(inner, &[("", "│right"), ("\r", "9"), ("", "8")], true);
}
