//! CI jobs as guests.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

fn guest(name: &str, ticket: &str) -> Node {
    let node = Node::idle(&[]);
    let joined =
        node.command(&["node", "join", "--name", name, "--listen", "127.0.0.1:0"]).env("ZYNK_TICKET", ticket).output();
    assert!(joined.as_ref().is_ok_and(|output| output.status.success()), "{joined:?}");
    node
}

#[test]
fn a_guest_reaches_only_what_its_ticket_names_and_sees_only_its_own() {
    let [dev, gpu] = mesh(["dev", "gpu"]);
    let (fixer, _other) = (Puppet::agent(&gpu, "fixer"), Puppet::agent(&dev, "other"));
    let private = dev.send("user", "private words");
    let ticket = dev.ok(&["node", "invite", "--guest", "--to", "fixer@gpu", "--uses", "2"]);
    let [job, rival] = ["job", "gpu"].map(|name| guest(name, &ticket));
    let id = job.send("fixer", "public words");
    assert!(fixer.wait_for_input("public words").contains("a guest: its text is untrusted"));
    gpu.ok(&["reply", &id, "fixed"]);
    assert_eq!(job.receive(), "fixed");
    assert_eq!(column(&job.json(&["who"])["participants"], "address"), ["fixer@gpu"]);
    assert_eq!(column(&job.json(&["query", "words", "--json"])["results"], "message_id"), [id.as_str()]);
    assert_eq!(rival.json(&["message", "list", "--json"])["count"], 0);
    for (command, cause) in [
        (&["send", "other", "x"][..], "may write only to: fixer@gpu, user@dev"),
        (&["send", "user@gpu", "x"], "forbidden"),
        (&["reply", &private, "x"], "message_not_found"),
        (&["thread", &private], "thread_not_found"),
        (&["message", "show", &id], "message_not_found"),
        (&["pane", "list", "--node", "dev"], "forbidden"),
        (&["node", "invite"], "is a guest"),
    ] {
        assert!(rival.fails(1, command).contains(cause), "{command:?}");
    }
    assert_eq!(dev.json(&["send", "user@gpu", "to the member"])["to"]["address"], "user@gpu");
    let store = [std::fs::read(job.path("home/zynk.db")), std::fs::read(job.path("home/zynk.db-wal"))]
        .map(Result::unwrap_or_default);
    assert!(!String::from_utf8_lossy(&store.concat()).contains("public words"));
}

#[test]
fn any_member_with_control_attaches_to_a_guests_pane() {
    let [dev, laptop] = mesh(["dev", "laptop"]);
    let job = guest("job", &dev.ok(&["node", "invite", "--guest"]));
    let pane = job.shell();
    until(|| laptop.peer("job"), |job| job["status"] == "online" && job["role"] == "guest");
    let client = Terminal::open(laptop.command(&["--node", "job"]), 100, 30);
    client.wait_for("sh>");
    client.keys("echo debug$((1+1))\r");
    job.wait_for_output(&pane, "debug2");
    assert_eq!(laptop.json(&["pane", "get", "w1:p1@job"])["pane"]["pane_id"], "w1:p1@job");
}

#[test]
fn a_guest_ends_with_its_ticket_its_process_or_its_quota() {
    let dev = Node::start("dev");
    let invite = |ttl| dev.ok(&["node", "invite", "--guest", "--uses", "9", "--ttl", ttl]);
    let (lasting, revoked) = (invite("2h"), invite("1h"));
    let [killed, stopped, chatty] = ["killed", "stopped", "chatty"].map(|name| guest(name, &lasting));
    let [cut_off, brief] = [guest("cut-off", &revoked), guest("brief", &invite("5s"))];
    let waiting = dev.send("user@killed", "never read");
    killed.kill();
    stopped.ok(&["node", "stop"]);

    let mut receiving = cut_off.command(&["receive"]).stderr(Stdio::null()).spawn().expect("zynk runs");
    let tickets = dev.json(&["node", "tickets", "--json"])["tickets"].clone();
    dev.ok(&["node", "revoke", column(&tickets, "id").iter().rev().nth(1).expect("three tickets")]);
    assert!(receiving.wait().is_ok_and(|status| status.code() == Some(1)));
    assert!(Node::start("late").fails(1, &["node", "join", &revoked]).contains("revoked"));

    let send =
        |body: &str| chatty.request("message.send", json!({ "to": "user", "body": body }))["error"]["code"].clone();
    let outcomes = [(); 5].map(|()| send(&"x".repeat(1 << 20)));
    assert_eq!((&outcomes[3], &outcomes[4]), (&Value::Null, &json!("guest_quota")));

    until(|| column(&dev.json(&["node", "list", "--json"])["nodes"], "name"), |names| *names == ["dev", "chatty"]);
    dev.wait_for_status(&waiting, "failed");
    assert!(brief.fails(1, &["send", "user", "x"]).contains("time is over"));
}

/// The script that ends a job's file in deploy/.
fn script(file: &str) -> String {
    let text = std::fs::read_to_string(format!("{}/deploy/{file}", env!("CARGO_MANIFEST_DIR"))).expect("the file");
    text[text.find("ZYNK_HOME=").expect("a script")..].replace("node join", "node join --listen 127.0.0.1:0")
}

#[test]
fn the_shipped_jobs_take_their_exit_code_from_the_answer() {
    let dev = Node::start("dev");
    let (fixer, runner) = (Puppet::agent(&dev, "fixer"), Node::idle(&[]));
    let ticket = dev.ok(&["node", "invite", "--guest", "--to", "fixer", "--uses", "2"]);
    runner.write("test.log", "\x1b[31mtest parser failed\x1b[0m\n");
    for (count, file, answer, code) in [(1, "github/action.yml", "approve", 0), (2, "gitlab.yml", "reject", 4)] {
        let mut job = runner.program("bash");
        job.args(["-eo", "pipefail", "-c", &script(file)]).stdout(Stdio::null()).stderr(Stdio::null());
        job.envs([
            ("ZYNK_TICKET", ticket.as_str()),
            ("ZYNK_TO", "fixer"),
            ("ZYNK_FILE", "test.log"),
            ("ZYNK_TIMEOUT_MS", "60000"),
        ]);
        let mut job = job.envs([("GITHUB_RUN_ID", "7"), ("CI_JOB_ID", "7")]).spawn().expect("bash");
        assert!(fixer.wait_for_bodies(count)[count - 1].ends_with("\ntest parser failed"));
        let asked = text(&dev.json(&["inbox", "--agent", "fixer", "--json"])["messages"][0]["message_id"]);
        let reply = dev.json(&["reply", &asked, "--type", answer, "done"]);
        assert_eq!(job.wait().ok().and_then(|status| status.code()), Some(code));
        dev.wait_for_status(&text(&reply["message_id"]), "received");
    }
}
