//! Search without a model, the messages view, and care of the database.

use serde_json::{Value, json};

use crate::client::attach;
use crate::harness::*;

fn store_holds(node: &Node, text: &str) -> bool {
    let holds = |file| {
        std::fs::read(node.path(file)).unwrap_or_default().windows(text.len()).any(|part| part == text.as_bytes())
    };
    holds("home/zynk.db") || holds("home/zynk.db-wal")
}

fn exported(node: &Node) -> Value {
    node.ok(&["db", "export"]).lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON")).collect()
}

fn sql(node: &Node, file: &str, statements: &str) {
    std::fs::create_dir_all(node.path("home")).expect("a folder");
    rusqlite::Connection::open(node.path(file)).and_then(|db| db.execute_batch(statements)).expect("a database");
}

#[test]
fn with_no_model_any_member_searches_its_own_copy_by_keyword() {
    let [a, b] = mesh(["a", "b"]);
    let far = b.send("user", &("padding ".repeat(10_000) + "the parser is broken"));
    a.wait_for_status(&far, "queued inbox");
    b.ok(&["node", "stop"]);
    (0..3).for_each(|_| drop(a.send("user", "parser parser")));
    let found = a.json(&["query", "parsers", "--node", "b", "--limit", "1", "--json"]);
    assert_eq!((&found["ranking"], column(&found["results"], "message_id")), (&json!("bm25"), vec![far]));
    let output = a.run(&["query", "what's broken?"]);
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("the parser is [broken]")
            && String::from_utf8_lossy(&output.stderr).contains("bm25 alone")
    );
    a.configure("[search]\nmodel = 'nowhere'");
    a.ok(&["node", "reload-config"]);
    assert_eq!(a.json(&["query", "parser", "--json"])["vector_index"]["error"]["code"], "model_failed");
    a.ok(&["db", "reindex", "--embeddings"]);
    assert_eq!(a.json(&["query", "parser", "--json"])["count"], 4);
}

#[test]
fn forgetting_erases_a_body_from_every_members_files_and_fails_a_queued_message() {
    let [a, b, c] = mesh(["a", "b", "c"]);
    let id = a.send(&format!("{}@b", b.shell()), "the password is hunter2zq");
    (0..40).for_each(|_| drop(a.send("user", "more, so that the index merges")));
    c.wait_for_status(&id, "queued no_agent");
    assert!(store_holds(&c, "hunter2zq"));
    b.ok(&["node", "stop"]);
    c.ok(&["message", "forget", &id]);
    b.ok(&["node", "start"]);
    for node in [&a, &b, &c] {
        node.wait_for_status(&id, "failed");
        assert!(!store_holds(node, "hunter2zq") && node.ok(&["thread", &id]).contains("(forgotten)"));
        assert!(node.ok(&["db", "check"]).ends_with("ok\n"));
    }
}

#[test]
fn a_restored_backup_types_nothing_again_and_keeps_the_panes() {
    let node = Node::start("a");
    let agent = Puppet::agent(&node, "worker");
    agent.report(&node, "working");
    let id = node.send("worker", "once ``` fenced");
    node.ok(&["db", "backup", "copy.db"]);
    assert!(node.fails(1, &["db", "backup", "copy.db"]).contains("already exists"));
    agent.report(&node, "idle");
    agent.wait_for_bodies(1);
    node.send("user", "after the backup");
    node.ok(&["db", "restore", "copy.db"]);
    assert_eq!(
        (column(&exported(&node), "message_id"), column(&exported(&node), "delivery_status")),
        (vec![id], vec!["unconfirmed".into()])
    );
    assert!(node.ok(&["db", "export", "--format", "markdown"]).contains("````text\nonce ``` fenced\n````"));
    node.send("worker", "next");
    assert_eq!(agent.wait_for_bodies(2), ["once ``` fenced", "next"]);
    sql(&node, "copy.db", "UPDATE entries SET body = 'changed' WHERE body NOT NULL");
    assert!(node.fails(1, &["db", "restore", "copy.db"]).contains("damaged"));
}

#[test]
fn a_foreign_newer_or_damaged_database_is_never_changed() {
    let node = Node::start("a");
    node.ok(&["db", "backup", "good.db"]);
    node.ok(&["node", "stop"]);
    let (path, good) = (node.path("home/zynk.db"), std::fs::read(node.path("good.db")).expect("the backup"));
    let damaged = [&good[..8192], &vec![7; good.len() - 8192]].concat();
    for (start, change, next) in [
        (&[][..], "CREATE TABLE theirs (x)", "move it aside"),
        (&good, "PRAGMA user_version = 99", "upgrade zynk"),
        (&damaged, "", "zynk db restore"),
        (b"not a database at all", "", "zynk db restore"),
    ] {
        ["home/zynk.db-wal", "home/zynk.db-shm"].iter().for_each(|file| drop(std::fs::remove_file(node.path(file))));
        std::fs::write(&path, start).expect("a file");
        sql(&node, "home/zynk.db", change);
        let before = std::fs::read(&path).ok();
        assert!(
            node.fails(1, &["node", "start"]).contains(next) && node.fails(1, &["db", "check"]).contains(next),
            "{next}"
        );
        assert!(std::fs::read(&path).ok() == before, "{next}");
    }
    node.ok(&["db", "restore", "good.db"]);
    node.send("user", "it works again");
}

#[test]
fn a_store_of_zynk_3_is_adopted_whole_and_repeatably_and_retention_ages_it_out() {
    let node = Node::idle(&[]);
    sql(&node, "home/zynk.db", include_str!("zynk-3.2.sql"));
    assert!(node.fails(1, &["node", "start"]).contains("zynk db adopt"));
    assert!(node.ok(&["db", "adopt"]).contains("2 messages imported"));
    sql(
        &node,
        "home/zynk-3.2.db",
        "INSERT INTO delivery_events VALUES ('msg_0000000000000001', 2, 'received', '2020-01-02T03:05:00Z')",
    );
    assert!(node.ok(&["db", "import", "home/zynk-3.2.db"]).contains("0 messages imported, 1 updated, 1 already here"));
    let all = exported(&node);
    assert_eq!(column(&all, "delivery_status"), ["received", "unconfirmed"]);
    assert_eq!(
        (&all[0]["imported"]["from"]["agent_session_value"], &all[1]["derived_parent_id"]),
        (&json!("session-one"), &all[0]["message_id"])
    );
    assert_eq!(node.json(&["query", "total", "--agent", "claude", "--trace", "pr-1", "--json"])["count"], 1);

    node.send("user", "new");
    node.configure("[zynk]\nretention_days = 30");
    node.ok(&["node", "reload-config"]);
    until(|| column(&exported(&node), "body"), |bodies| bodies == &["null", "null", "new"]);
    assert!(!store_holds(&node, "session-one"));
}

#[test]
fn follow_prints_messages_as_they_come_and_change() {
    let node = Node::start("a");
    let first = node.send("user", "first");
    let [thread, inbox] = [&["thread", &first, "--follow"][..], &["inbox", "-f", "--json"]]
        .map(|words| Terminal::open(node.command(words), 400, 40));
    inbox.wait_for("first");
    thread.wait_for("queued (inbox)");
    node.crash();
    node.ok(&["reply", &first, "second"]);
    node.receive();
    thread.wait_for(&format!("{first} is now received"));
    [thread, inbox].iter().for_each(|terminal| _ = terminal.wait_for("second"));
}

#[test]
fn the_messages_view_reads_searches_writes_and_amends() {
    let node = Node::start("a");
    let client = attach(&node, 140, 30);
    let agent = Puppet::agent(&node, "worker");
    agent.report(&node, "working");
    node.send("worker", "about the lexer");
    agent.run("zynk send user is the parser done");
    client.wait_for("Message from worker@a");
    client.keys("\x02m");
    client.wait_for("about the lexer");
    client.wait_for("▌ is the parser done");
    client.keys("rnot yt\x1b[De\r");
    client.wait_for("▌ not yet");
    client.keys("e, sorry\r");
    client.wait_for("▌ not yet, sorry");
    client.keys("/lex");
    client.wait_for("▌ about the lexer");
    client.keys("\rx");
    client.wait_for("failed (cancelled)");
    client.keys("cwo\t\rhello\x1b[13;3uthere\r");
    client.wait_for("▌ there");
    agent.report(&node, "idle");
    assert_eq!(agent.wait_for_bodies(2), ["not yet, sorry", "hello\nthere"]);
    client.wait_for("submitted");
    client.keys("/parser");
    client.wait_for("▌ is the parser done");
    client.keys("\rg");
    client.wait_for("puppet ready");
}
