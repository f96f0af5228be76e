//! The terminal client, driven by keys.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use data_encoding::BASE64;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

pub(crate) fn attach(node: &Node, cols: u16, rows: u16) -> Terminal {
    let client = Terminal::open(node.command(&[]), cols, rows);
    client.wait_for(" 1 ");
    client
}

pub(crate) fn copied(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64.encode(text.as_bytes()))
}

fn rows_of(node: &Node, pane: &str) -> Value {
    node.pane(pane)["scroll"]["viewport_rows"].clone()
}

#[test]
fn zynk_alone_starts_a_node_here_splits_moves_and_detaches() {
    let node = Node::idle(&[]);
    std::fs::remove_file(node.path("config.toml")).expect("a first run");
    let mut client = attach(&node, 100, 30);
    client.wait_for("Welcome to zynk");
    client.keys("echo left=$ZYNK_PANE_ID\r\x02vecho right=$ZYNK_PANE_ID\r\x02hecho back=$ZYNK_PANE_ID\r");
    assert!(client.wait_for("right=w1:p2").0 > 60 && client.wait_for("back=w1:p1").0 < 60);
    client.wait_for_none("Welcome");
    assert_eq!(node.pane("w1:p1")["cwd"], node.path("").to_string_lossy().trim_end_matches('/'));
    client.keys("\x02q");
    assert!(client.wait_for_exit().success());
    assert!(client.is_line_buffered() && !client.display().parser.screen().alternate_screen());
    let again = attach(&node, 100, 30);
    again.wait_for("left=w1:p1");
    assert!(!again.display().text().contains("Welcome"));
}

#[test]
fn the_terminal_is_restored_after_a_signal_and_when_the_last_pane_ends() {
    let node = Node::start("a");
    for ending in [Some(Signal::TERM), Some(Signal::HUP), None] {
        let mut client = attach(&node, 80, 24);
        match ending {
            Some(ending) => signal(&client.child.id().into(), ending),
            None => client.keys("exit\r"),
        }
        assert!(client.wait_for_exit().success() && client.is_line_buffered());
        let display = client.display();
        let screen = display.parser.screen();
        assert!(
            !screen.alternate_screen()
                && !screen.bracketed_paste()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        );
    }
}

#[test]
fn tabs_and_workspaces_are_made_named_found_and_closed() {
    let node = Node::start("a");
    let client = attach(&node, 100, 30);
    client.keys("\x02clogs\recho in=$ZYNK_TAB_ID\r");
    client.wait_for("in=w1:t2");
    client.wait_for("2 logs");
    client.keys("\x02N\x02W\x15backend\r\x02Pserver\r\x02w1");
    client.wait_for("backend");
    client.wait_for("in=w1:t2");
    client.keys("\x02gsrvr\recho at=$ZYNK_PANE_ID\r");
    client.wait_for("at=w2:p1");
    client.keys("\x02D");
    client.wait_for("close backend?");
    client.keys("y");
    client.wait_for_none("backend");
    client.keys("\x02fecho float=$ZYNK_PANE_ID\r");
    assert!(client.wait_for("float=w1:p3").1 > 3);
}

#[test]
fn the_sidebar_shows_the_meshs_agents_and_one_key_goes_to_the_one_in_need() {
    let [a, b] = mesh(["near", "far"]);
    a.configure("[ui.toast]\ndelivery = 'zynk'\ndelay_seconds = 0");
    let (client, agent) = (attach(&a, 100, 30), Puppet::agent(&b, "reviewer"));
    client.wait_for("reviewer");
    agent.report(&b, "blocked");
    a.send("reviewer", "later");
    client.wait_for("reviewer   »1 blocked");
    client.wait_for("reviewer needs you");
    client.keys("\x02ay");
    assert_eq!(agent.wait_for_input("y"), "y");
    client.wait_for("puppet ready");

    b.ok(&["node", "stop"]);
    client.wait_for("far cannot be reached");
    client.keys("\x02w1echo still$((1+1))\r");
    client.wait_for("still2");
}

#[test]
fn a_client_goes_home_when_the_node_in_view_withdraws_control() {
    let [a, b] = mesh(["near", "far"]);
    let (client, agent) = (attach(&a, 100, 30), Puppet::agent(&b, "reviewer"));
    client.keys("echo home$((1+1))\r");
    client.wait_for("home2");
    agent.report(&b, "blocked");
    client.wait_for("blocked");
    client.keys("\x02a");
    client.wait_for("puppet ready");
    b.configure("[mesh]\nallow_control = false");
    b.ok(&["node", "reload-config"]);
    client.wait_for("home2");
    client.keys("echo still$((1+1))\r");
    client.wait_for("still2");
}

#[test]
fn a_turn_that_ends_out_of_sight_is_done_until_it_is_seen() {
    let node = Node::start("a");
    let (client, agent) = (attach(&node, 100, 30), Puppet::agent(&node, "worker"));
    agent.report(&node, "working");
    agent.report(&node, "idle");
    client.wait_for("done");
    client.keys("\x02a");
    client.wait_for("idle");
}

#[test]
fn each_client_has_its_own_focus_and_the_one_that_types_sets_the_size() {
    let node = Node::start("a");
    let wide = attach(&node, 128, 40);
    wide.keys("echo first$((1+1))\r");
    let narrow = attach(&node, 36, 20);
    narrow.wait_for("first2");
    node.ok(&["tab", "create"]);
    assert_eq!(["w1:p1", "w1:p2"].map(|pane| rows_of(&node, pane)), [39, 39]);
    narrow.keys("stty size\r");
    wide.wait_for("19 36");
    narrow.keys("\x02necho second$((1+1))\r");
    narrow.wait_for("second2");
    wide.keys("echo $ZYNK_PANE_ID $(stty size)\r");
    wide.wait_for("w1:p1 39 101");
}

#[test]
fn reattaching_and_switching_tabs_at_one_size_never_resize_a_pane() {
    let node = Node::start("a");
    let mut client = attach(&node, 100, 30);
    client.keys("trap 'echo RESIZED$((1+1))' WINCH; echo set$((1+1))\r");
    client.wait_for("set2");
    client.keys("\x02c\r\x02p\x02q");
    client.wait_for_exit();
    let client = attach(&node, 100, 30);
    client.keys("echo end$((1+1))\r");
    client.wait_for("end2");
    assert!(!client.display().text().contains("RESIZED2"));
    (0..30).for_each(|step| client.resize(100, 31 + step));
    until(|| rows_of(&node, "w1:p1"), |rows| rows == 59);
}

#[test]
fn the_client_comes_back_by_itself_after_a_crash_of_the_node() {
    let node = Node::start("a");
    let client = attach(&node, 80, 24);
    client.keys("kept=yes; echo set$((1+1))\r");
    client.wait_for("set2");
    node.crash();
    node.ok(&["tab", "rename", "w1:t1", "back"]);
    client.wait_for("1 back");
    client.keys("echo kept=$kept\r");
    client.wait_for("kept=yes");
}

#[test]
fn a_view_of_history_stays_on_its_line_through_a_resize() {
    let node = Node::start("a");
    let client = attach(&node, 140, 24);
    client.keys("seq -f %090g 400; printf 'a need%s\\n' le; seq -f %090g 400; echo end$?\r");
    client.wait_for("end0");
    client.keys("\x02[?needle\r");
    client.wait_for("a needle");
    for (cols, wraps) in [(90, true), (140, false), (90, true)] {
        client.resize(cols, 24);
        let is_redrawn = |text: String| text.contains("0001") && text.contains(&"0".repeat(80)) != wraps;
        assert!(client.wait_until(|display| is_redrawn(display.text())).contains("a needle"));
    }
    client.keys("y");
    client.wait_for_raw(&copied("a needle"));
}

#[test]
fn copy_mode_searches_all_history_and_the_editor_gets_it_too() {
    let node = Node::idle(&[]);
    node.command(&["node", "start"]).env("EDITOR", "cp -t .").output().expect("zynk runs");
    let client = attach(&node, 80, 24);
    client.keys("printf 'a need%s in hay\\n' le; seq 3000\r");
    client.wait_for("2999");
    client.keys("\x02[?needle\r");
    client.wait_for("a needle in hay");
    client.keys("v2ey");
    client.wait_for_raw(&copied("needle in"));
    client.wait_for_none("hay");
    client.keys("\x02e");
    let files = || {
        node.path("")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|file| std::fs::read_to_string(file.path()).ok())
            .collect::<String>()
    };
    until(files, |all| all.contains("a needle in hay\n1\n2\n") && all.contains("\n3000\n"));
}

#[test]
fn a_saved_config_applies_at_once_and_a_mistake_keeps_the_last_good_section() {
    let node = Node::start("a");
    let client = attach(&node, 100, 30);
    let keys = "[keys]\nprefix = 'ctrl+a'\n[[keys.command]]\nkey = 'alt+t'\ntype = 'popup'\ncommand = 'echo from=$ZYNK_ACTIVE_PANE_ID; read x'";
    node.configure(&format!("[ui]\ntab_bar_right = [{{ type = 'command', command = 'echo prod' }}]\n{keys}"));
    client.wait_for("prod");
    client.keys("\x1bt");
    client.wait_for("from=w1:p1");
    node.ok(&["popup", "close"]);
    node.configure(&format!("[ui]\npane_gaps = 3\n{keys}"));
    client.wait_for("config.toml:3:13");
    assert!(node.fails(1, &["config", "check"]).starts_with("config: issues found\nconfig.toml:3:13: [ui]"));
    client.keys("\x01?detach");
    client.wait_for("ctrl+a q");
    client.wait_for("prod");
}

#[test]
fn a_setting_is_saved_without_losing_the_users_comments() {
    let node = Node::start("a");
    node.configure("# mine\n[theme]\nname = 'dracula' # dark\n");
    let client = attach(&node, 100, 30);
    client.keys("\x02sl");
    client.wait_for("nord");
    assert!(
        std::fs::read_to_string(node.path("config.toml"))
            .is_ok_and(|saved| saved.contains("# mine\n[theme]\nname = \"nord\" # dark\n"))
    );
}

#[test]
fn one_terminal_can_be_attached_or_streamed() {
    let node = Node::start("a");
    let agent = Puppet::agent(&node, "worker");
    let mut alone = Terminal::open(node.command(&["agent", "attach", "worker"]), 70, 20);
    assert_eq!(alone.wait_for("puppet ready"), (0, 0));
    alone.keys("hi\x02q");
    assert!(alone.wait_for_exit().success());

    let mut control = node.command(&["terminal", "session", "control", "worker", "--cols", "50", "--rows", "9"]);
    let mut control = control.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("zynk runs");
    let (mut input, mut lines) =
        (control.stdin.take().expect("a pipe"), BufReader::new(control.stdout.take().expect("a pipe")).lines());
    let frame: Value = serde_json::from_str(&lines.next().and_then(Result::ok).unwrap_or_default()).expect("a frame");
    let ansi = BASE64.decode(text(&frame["bytes"]).as_bytes()).expect("base 64");
    assert!(frame["full"] == true && String::from_utf8_lossy(&ansi).contains("puppet ready"));
    writeln!(input, "{{\"type\":\"terminal.input\",\"text\":\"!\"}}\n{{\"type\":\"terminal.release\"}}")
        .expect("a pipe");
    assert!(
        lines.map_while(Result::ok).last().is_some_and(|last| last.contains("terminal.closed"))
            && control.wait().is_ok()
    );
    assert_eq!(agent.wait_for_input("!"), "hi!");
}
