//! Plugins, agent views and images.

use std::io::Write;

use serde_json::json;

use crate::client::attach;
use crate::events::Stream;
use crate::harness::*;

pub(crate) const MANIFEST: &str = r#"id = "demo"
name = "Demo"
version = "1"
min_zynk_version = "3.2.0"
[[build]]
command = ["touch", "built"]
[[startup]]
command = ["echo", "started"]
[[actions]]
id = "say"
title = "Say"
command = ["sh", "-c", 'echo "$0 $ZYNK_PLUGIN_CLICKED_URL"', "$(text)"]
[[panes]]
id = "view"
title = "View"
command = ["cat"]
[[link_handlers]]
id = "issue"
title = "Issue"
pattern = '/issues/\d+$'
action = "say"
"#;

#[test]
fn a_plugin_is_shown_before_it_is_built_and_then_runs() {
    let node = Node::idle(&[]);
    let commit = r#"git init -q source; cd source; printf %s "$0" >zynk-plugin.toml; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first"#;
    assert!(node.program("sh").args(["-ec", commit, MANIFEST]).status().is_ok_and(|status| status.success()));
    let (url, built) = (format!("file://{}", node.path("source").display()), || {
        node.program("find").args([".", "-name", "built"]).output().expect("find").stdout
    });
    assert!(node.fails(1, &["plugin", "install", &url]).contains(r#"["touch","built"]"#) && built().is_empty());
    node.ok(&["plugin", "install", &url, "-y"]);
    assert!(!built().is_empty());
    node.configure("[[keys.command]]\nkey = 'prefix+t'\ntype = 'plugin_action'\ncommand = 'demo.say'");
    let client = attach(&node, 100, 30);
    let logged = |wanted: &str| {
        until(
            || column(&node.json(&["plugin", "log", "list"])["logs"], "stdout"),
            |all| all.iter().any(|said| said == wanted),
        )
    };
    logged("started\n");
    client.keys("\x02techo https://example.com/issues/$((6+1))\r");
    logged("$(text) \n");
    client.mouse(16, client.wait_for("issues/7"), 'M');
    logged("$(text) https://example.com/issues/7\n");
    node.ok(&["plugin", "disable", "demo"]);
    assert!(node.fails(1, &["plugin", "action", "invoke", "demo.say"]).contains("plugin_disabled"));
    node.ok(&["plugin", "uninstall", "demo"]);
    assert!(built().is_empty());
}

#[test]
fn the_example_keeps_a_dialog() {
    let node = Node::start("a");
    node.ok(&["plugin", "link", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/plugins/blocked-log")]);
    let agent = Puppet::agent(&node, "worker");
    agent.show(&node, "Delete all?");
    agent.report(&node, "blocked");
    until(
        || std::fs::read_to_string(node.path("home/plugins/blocked-log/dialogs")).unwrap_or_default(),
        |kept| kept.contains("Delete all?"),
    );
    let client = attach(&node, 100, 30);
    node.install("less", r#"cat "$2" -"#);
    node.ok(&["plugin", "pane", "open", "--plugin", "blocked-log", "--entrypoint", "show"]);
    client.wait_for("== ");
}

#[test]
fn a_view_filters_and_sorts_the_agents() {
    let node = Node::start("a");
    for (name, rank) in [("first", "2"), ("second", "1"), ("third", "")] {
        node.ok(&[
            "pane",
            "report-metadata",
            &Puppet::agent(&node, name).pane,
            "--source",
            "a",
            "--token",
            &format!("rank={rank}"),
        ]);
    }
    let rank = json!({ "token": "rank" });
    node.request("agent.view.set", json!({ "source": "a", "label": "ranked", "filter": { "op": "exists", "field": rank }, "sort": [{ "field": rank }] }));
    let client = attach(&node, 100, 30);
    client.wait_for("ranked");
    client.wait_for_none("third");
    assert!(client.wait_for("second").1 < client.wait_for("first").1);
    node.request("agent.view.clear", json!({}));
    client.wait_for("third");
}

#[test]
fn images_reach_a_client_on_another_node_clipped_to_the_pane() {
    let [a, b] = mesh(["a", "b"]);
    let (agent, pane) = (Puppet::agent(&b, "worker"), json!({ "pane_id": "w1:p1@b" }));
    assert_eq!(a.request("pane.graphics.info", pane.clone())["error"]["code"], "feature_disabled");
    for node in [&a, &b] {
        node.configure("[experimental]\nkitty_graphics = true");
        node.ok(&["node", "reload-config"]);
    }
    let client = Terminal::open(a.command(&["agent", "attach", "worker@b"]), 40, 10);
    client.wait_for("puppet ready");
    agent.write("\x1b[3;39H\x1b_Ga=T,i=9,f=24,s=2,v=1,c=4,r=1,C=1;AQIDBAUG\x1b\\");
    agent.wait_for_input("\x1b_Gi=9;OK");
    client.wait_for_raw("f=24,s=2,v=1,q=2,m=0;AQIDBAUG\x1b\\\x1b[3;39H\x1b_Ga=p,i=1,x=0,y=0,w=1,h=1,c=2,r=1,");
    let (mut stream, _) = Stream::open(&a, "pane.graphics.stream", pane.clone());
    let header = json!({ "format": "bgra", "image_width": 1, "image_height": 1, "data_length": 4 });
    stream.0.get_mut().write_all(format!("{header}\n\x03\x02\x01\x04").as_bytes()).expect("a frame");
    client.wait_for_raw("f=32,s=1,v=1,q=2,m=0;AQIDBA==");
    assert_eq!(a.request("pane.graphics.clear", pane.clone())["error"]["code"], "stream_conflict");
    drop(stream);
    client.wait_for_raw("a=d,d=I,i=2");
    assert_eq!(a.request("pane.graphics.clear", pane)["result"]["type"], "ok");
}
