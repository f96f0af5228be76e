//! What each release stored and sent, which every later one must still read. See CONTRIBUTING.md.

use std::fmt::Debug;
use std::fs;
use std::path::Path;

use data_encoding::HEXLOWER;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zynk_protocol::attach::{ToClient, ToNode};
use zynk_protocol::frame;
use zynk_protocol::link::{Beacon, Gossip, Probe, Purpose, Sync};
use zynk_protocol::ticket::Ticket;

use crate::harness::*;

const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1.0");

#[test]
fn a_home_of_0_1_0_opens_whole() {
    let node = Node::idle(&[]);
    fs::create_dir(node.path("home")).expect("a folder");
    for file in Path::new(RELEASE).join("home").read_dir().expect("the files").flatten() {
        fs::copy(file.path(), node.path("home").join(file.file_name())).expect("a copy");
    }
    node.ok(&["node", "start", "--listen", "127.0.0.1:0"]);
    let messages = node.json(&["message", "list", "--json"])["messages"].clone();
    assert_eq!(
        column(&messages, "body")[1..],
        ["never mind", "second draft", "Two problems", "Please review the naïve 解析器"]
    );
    assert_eq!(column(&messages, "delivery_status"), ["failed", "failed", "queued", "received", "submitted"]);
    assert_eq!(
        column(&node.json(&["trace", "t1", "--json"])["messages"], "from"),
        ["user@gpu~7f3c6c78", "user@laptop"]
    );
    assert!(node.ok(&["query", "naive", "--ranking", "bm25"]).contains("msg_fa7fc9ac3efa3ace"));
    node.ok(&["db", "check"]);
    assert_eq!(column(&node.json(&["pane", "list"])["panes"], "tab_id"), ["w1:t1", "w1:t1", "w1:t2"]);
    assert_eq!(column(&node.json(&["tab", "list"])["tabs"], "label"), ["1", "logs"]);
    assert_eq!(node.json(&["--session", "work", "pane", "list"])["panes"][0]["cwd"], "/usr/bin");
    node.wait_for_output("reviewer", "runs this again: cat");
}

/// What the bytes mean now, and the bytes that this is written as.
fn through<T: Serialize + DeserializeOwned + Debug>(bytes: &[u8]) -> Option<(String, Vec<u8>)> {
    frame::decode::<T>(bytes).ok().map(|value| (format!("{value:?}"), frame::encode(&value)))
}

fn read(kind: &str, bytes: &[u8]) -> Option<(String, Vec<u8>)> {
    match kind {
        "ToNode" => through::<ToNode>(bytes),
        "ToClient" => through::<ToClient>(bytes),
        "Sync" => through::<Sync>(bytes),
        "Gossip" => through::<Gossip>(bytes),
        "Beacon" => through::<Beacon>(bytes),
        "Probe" => through::<Probe>(bytes),
        "Purpose" => through::<Purpose>(bytes),
        _ => None,
    }
}

#[test]
fn the_frames_and_tickets_of_0_1_0_mean_what_they_did() {
    let frames = fs::read_to_string(Path::new(RELEASE).join("frames.tsv")).expect("the frames");
    assert!(frames.lines().count() > 50);
    for line in frames.lines() {
        let [kind, digits, meaning] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let bytes = HEXLOWER.decode(digits.as_bytes()).expect("hex");
        assert_eq!(read(kind, &bytes), Some((meaning.to_owned(), bytes)));
    }
    assert_eq!("zynk1a4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqscijbeeqscijbeeqscijbeeqsaqbcbtxa5jomv4gc3lqnrstunzvg43zluooda".parse::<Ticket>().map(|ticket| ticket.addresses), Ok(vec!["gpu.example:7577".to_owned()]));
}
