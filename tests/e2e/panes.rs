//! Workspaces, tabs, panes and sessions from the command line.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_pane_is_a_real_terminal_that_knows_its_place() {
    let node = Node::start("a");
    std::fs::create_dir(node.path("my prój")).expect("a folder");
    let created = node.json(&["workspace", "create", "--cwd", "my prój"]);
    assert_eq!((&created["workspace"]["label"], &created["tab"]["tab_id"]), (&json!("my prój"), &json!("w1:t1")));
    assert_eq!(
        node.json(&["pane", "send-text", "w1:p1", "echo $ZYNK_PANE_ID $(stty size)"])["delivery_status"],
        "drafted"
    );
    assert_eq!(node.ok(&["pane", "send-keys", "w1:p1", "space", "X", "Enter"]), "");
    node.ok(&["wait", "output", "w1:p1", "--regex", "--match", "w1:p1 40 120 X$", "--timeout", "60000"]);
    let split = node.json(&["pane", "split", "w1:p1", "--direction", "down", "--ratio", "0.25"]);
    assert!(text(&split["pane"]["cwd"]).ends_with("/my prój"));
    node.ok(&["pane", "run", "w1:p2", "stty", "-a"]);
    node.wait_for_output("w1:p2", "rows 30; columns 120");
}

#[test]
fn read_gives_all_history_or_its_end_with_or_without_colour() {
    let node = Node::start("a");
    let pane = node.shell();
    node.ok(&["pane", "run", &pane, r"seq 5000; printf '\033[31m%s\033[m\n' red$((1+1))"]);
    node.wait_for_output(&pane, "red2\nsh>");
    let numbers: String = (1..=5000).map(|number| format!("{number}\n")).collect();
    assert!(node.ok(&["pane", "read", &pane, "--lines", "9999"]).contains(&numbers));
    assert_eq!(node.ok(&["pane", "read", "--lines=3", &pane, "--ansi"]), "5000\n\x1b[0;31mred2\x1b[0m\nsh>\n");
}

#[test]
fn a_pane_closes_with_its_program_and_a_workspace_with_its_last_pane() {
    let node = Node::start("a");
    let pane = node.shell();
    let pid = node.json(&["tab", "create", "--label", "second"])["root_pane"]["pid"].clone();
    assert_eq!(column(&node.json(&["tab", "list"])["tabs"], "label"), ["1", "second"]);
    node.ok(&["pane", "close", "w1:p2"]);
    until(|| is_alive(&pid), |alive| !alive);
    node.ok(&["pane", "run", &pane, "exit"]);
    until(|| node.json(&["workspace", "list"])["workspaces"].clone(), |all| *all == json!([]));
}

#[test]
fn bad_input_is_refused_with_its_cause_and_opens_nothing() {
    let node = Node::start("a");
    assert!(node.fails(1, &["tab", "create"]).contains("no_active_workspace"));
    assert!(node.fails(1, &["workspace", "create", "--cwd", "/no/such"]).contains("/no/such is not a folder"));
    let pane = node.shell();
    for (arguments, code, said) in [
        (&["pane", "get", "w9:p9"][..], 1, r#"{"id":"cli:pane:get","error":{"code":"pane_not_found""#),
        (&["pane", "split", &pane, "--ratio", "7"], 1, "invalid_ratio"),
        (&["pane", "split", &pane, "--", "/no/program"], 1, "cannot start /no/program"),
        (&["pane", "split", &pane, "--direction", "sideways"], 2, "right, down"),
        (&["pane", "send-keys", &pane, "x", "nokey"], 1, "invalid_key"),
        (&["pane", "list", "--node", "nowhere"], 1, "the mesh has: a"),
        (&["agent", "get", &pane], 1, "agent_not_found"),
        (&["wait", "output", &pane, "--match", "never", "--timeout", "1"], 1, "timeout"),
    ] {
        assert!(node.fails(code, arguments).contains(said), "{arguments:?}");
    }
    assert_eq!(column(&node.json(&["pane", "list"])["panes"], "pane_id"), [pane.as_str()]);
    assert_eq!(node.ok(&["pane", "read", &pane]), "sh>\n");
}

#[test]
fn panes_are_swapped_resized_zoomed_and_moved_with_their_programs() {
    let node = Node::start("a");
    node.shell();
    let pid = node.json(&["pane", "split", "w1:p1"])["pane"]["pid"].clone();
    assert_eq!(
        column(&node.json(&["pane", "swap", "w1:p1", "--direction", "right"])["swap"]["layout"]["panes"], "pane_id"),
        ["w1:p2", "w1:p1"]
    );
    assert_eq!(
        node.json(&["pane", "neighbor", "--pane", "w1:p1", "--direction", "left"])["neighbor"]["neighbor_pane_id"],
        "w1:p2"
    );
    let resized = node.json(&["pane", "resize", "w1:p2", "--direction", "right", "--amount", "0.25"]);
    assert_eq!(resized["resize"]["layout"]["panes"][0]["rect"]["width"], 90);
    assert_eq!(node.json(&["pane", "zoom", "w1:p2"])["zoom"]["zoomed"], true);
    assert_eq!(node.json(&["pane", "move", "w1:p2", "--new-tab"])["move_result"]["reason"], "zoomed_tab");
    node.ok(&["pane", "zoom", "w1:p2", "--off"]);
    node.ok(&["agent", "rename", "w1:p2", "mover"]);
    let moved = &node.json(&["pane", "move", "mover", "--new-workspace", "--label", "other"])["move_result"];
    assert_eq!(
        (&moved["pane"]["pane_id"], &moved["pane"]["pid"], &moved["pane"]["name"]),
        (&json!("w2:p1"), &pid, &json!("mover"))
    );
    assert_eq!(column(&node.json(&["workspace", "move", "w2", "0"])["workspaces"], "workspace_id"), ["w2", "w1"]);
    let back = node.json(&["pane", "move", "w2:p1", "--tab", "w1:t1", "--split", "down"]);
    assert_eq!(back["move_result"]["closed_workspace_id"], "w2");
}

#[test]
fn a_session_is_its_own_group_of_workspaces() {
    let node = Node::start("a");
    node.shell();
    node.ok(&["--session", "work", "workspace", "create"]);
    assert_eq!(column(&node.json(&["workspace", "list"])["workspaces"], "workspace_id"), ["w1"]);
    assert_eq!(column(&node.json(&["pane", "list", "--session", "work"])["panes"], "pane_id"), ["w2:p1"]);
    assert_eq!(node.json(&["session", "stop", "work", "--json"])["stopped"], true);
    assert_eq!(column(&node.json(&["session", "list", "--json"])["sessions"], "name"), ["default"]);
}

#[test]
fn queries_are_answered_with_no_client_and_the_clipboard_stays_private() {
    let node = Node::start("a");
    let puppet = Puppet::start(&node, &node.shell(), "puppet");
    puppet.write("\x1b]52;c;c2VjcmV0\x07\x1b]52;c;?\x07\x1b[6n\x1b]7501;?\x07");
    assert_eq!(puppet.wait_for_input("7501"), "\x1b]52;c;\x1b\\\x1b[2;1R\x1b]7501;?\x07");
}
