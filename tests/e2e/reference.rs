//! The pages of docs/ that are made from the code. `ZYNK_WRITE_DOCS=1 cargo test reference` rewrites them.

use serde_json::Value;

use crate::harness::*;

fn assert_current(name: &str, made: &str) {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("ZYNK_WRITE_DOCS").is_some() {
        std::fs::write(&path, made).expect("the page");
    }
    assert!(std::fs::read_to_string(path).is_ok_and(|page| page == made), "docs/{name} is out of date");
}

#[test]
fn the_commands_are_current() {
    assert_current("commands.md", &Node::idle(&[]).ok(&["manual"]));
}

#[test]
fn the_methods_are_current() {
    let schema = Node::idle(&[]).json(&["api", "schema"]);
    let row = |request: &Value| {
        let call = schema.pointer(&text(&request["properties"]["params"]["$ref"])[1..]).expect("a definition");
        let is_required =
            |name: &String| call["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let names = call["properties"].as_object().into_iter().flat_map(|all| all.keys());
        let names: Vec<_> = names.map(|name| format!("{name}{}", if is_required(name) { "" } else { "?" })).collect();
        let about = call["description"].as_str().unwrap_or_default().replace('\n', " ");
        format!("| `{}` | {} | {about} |\n", text(&request["properties"]["method"]["const"]), names.join(" "))
    };
    let rows: String = schema["$defs"]["Request"]["oneOf"].as_array().into_iter().flatten().map(row).collect();
    let head = "# Socket methods\n\nThis page is made from `zynk api schema`, which also has each type and result.\n\n| Method | Parameters | Notes |\n|---|---|---|\n";
    assert_current("methods.md", &format!("{head}{rows}"));
}

/// The keys that a section takes are read from the declarations that the client and the node parse it with.
#[test]
fn the_default_config_names_every_key() {
    let (default, mut missing) = (Node::idle(&[]).ok(&["--default-config"]), Vec::new());
    for source in [include_str!("../../protocol/src/config/node.rs"), include_str!("../../client/src/tui/config/ui.rs")]
    {
        let declared = source
            .lines()
            .filter(|line| line.contains(" = "))
            .filter_map(|line| line.strip_prefix("        ")?.split_once(": "));
        missing.extend(declared.map(|(key, _)| key).filter(|key| !key.contains(' ') && !default.contains(key)));
    }
    assert_eq!(missing, [""; 0]);
}
