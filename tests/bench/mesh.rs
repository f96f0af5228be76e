//! Figures of the mesh, which no peer has. Those on a slow link need root.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Host, Node, Pair, Wire, corpus, mesh, text, until};
use crate::peer::{cpu_seconds, pss_megabytes};
use crate::rows::{Reader, figures, millis};
use crate::{Figures, quantile};

pub(crate) const ROUND_TRIP: Duration = Duration::from_millis(80);

pub(crate) fn far() -> Figures {
    let (_wire, hosts) = Wire::between_new_hosts(ROUND_TRIP);
    let Pair { laptop, gpu, .. } = &Pair::join_on(hosts, "0.0.0.0");
    let pane = gpu.shell();
    let mut reader = Reader::start(gpu, |line| drop(gpu.ok(&["pane", "run", &pane, line])));
    gpu.ok(&["agent", "rename", &pane, "reader"]);
    laptop.send("reader@gpu", "warm");
    reader.until("\"TEXT\"]\n");
    let land = |_| {
        let started = Instant::now();
        let mut sending = laptop
            .command(&["send", "reader@gpu", "hello"])
            .stdout(std::process::Stdio::null())
            .spawn()
            .expect("zynk runs");
        reader.until("\"TEXT\"]\n");
        let time = started.elapsed();
        assert!(sending.wait().is_ok_and(|status| status.success()));
        time.div_duration_f64(ROUND_TRIP)
    };
    figures([("Message lands in a far pane, round trips at 80 ms", quantile((0..40).map(land).collect(), 0.5))])
}

pub(crate) fn catch_up() -> Figures {
    let [a, b] = mesh(["a", "b"]);
    b.ok(&["node", "stop"]);
    corpus::send_all(&a, "user", &corpus::filler(1).take(100_000).collect::<Vec<_>>());
    let last = a.send("user", "the last");
    let time = millis(|| {
        b.ok(&["node", "start"]);
        until(|| b.request("message.show", json!({ "message_id": last })), |shown| shown["error"].is_null())
    });
    let memory = pss_megabytes(&[b.status()["pid"].to_string()]);
    assert_eq!(b.json(&["db", "status", "--json"])["messages"], 100_001);
    figures([("Catching up on 100,000 messages, s", time / 1000.0), ("The node that did so, PSS MB", memory)])
}

pub(crate) fn fifty() -> Figures {
    let host = Host::new();
    let nodes: Vec<_> = (0..50).map(|number| host.node(&format!("n{number}"), "127.0.0.1:0")).collect();
    let ticket = nodes[0].ok(&["node", "invite", "--uses", "49"]);
    let joining = millis(|| {
        nodes[1..].iter().for_each(|node| drop(node.request("node.join", json!({ "ticket": ticket }))));
        nodes.iter().for_each(|node| {
            drop(until(|| node.request("node.status", json!({})), |status| status["result"]["peers_online"] == 49))
        });
    });
    let spreading = millis(|| {
        let id = text(
            &nodes[7].request("message.send", json!({ "to": "user", "body": "to all" }))["result"]["sent"]["message_id"],
        );
        nodes.iter().for_each(|node| {
            drop(until(|| node.request("message.show", json!({ "message_id": id })), |shown| shown["error"].is_null()))
        });
    });
    // Links that only the joining needed are dropped meanwhile.
    std::thread::sleep(Duration::from_secs(30));
    let processes: Vec<_> = nodes.iter().map(|node| node.status()["pid"].to_string()).collect();
    let bytes = || {
        let devices = std::fs::read_to_string(format!("/proc/{}/net/dev", processes[0])).expect("the counters");
        devices
            .split_once("lo:")
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok())
            .expect("a count")
    };
    let before = (bytes(), cpu_seconds(&processes));
    std::thread::sleep(Duration::from_secs(20));
    let (traffic, cpu) = ((bytes() - before.0) / 20.0 / 50.0, (cpu_seconds(&processes) - before.1) / 20.0 / 50.0);
    let links = nodes.iter().map(|node| node.ok(&["node", "list"]).matches(" ms").count()).sum::<usize>() / 2;
    assert!(nodes.iter().all(|node| node.status()["peers_online"] == 49));
    figures([
        ("50 nodes join and all see each other, s", joining / 1000.0),
        ("A message is on all 50, ms", spreading),
        ("Their links, of 1,225 pairs", links as f64),
        ("Idle traffic, bytes a second sent by each", traffic),
        ("Idle CPU of each, % of a core", cpu * 100.0),
    ])
}

pub(crate) fn guests() -> Figures {
    let dev = Node::start("dev");
    let (ticket, pid) =
        (dev.ok(&["node", "invite", "--guest", "--uses", "9999", "--ttl", "1h"]), dev.status()["pid"].to_string());
    let run = |count| {
        for _ in 0..count {
            let job = Node::idle(&[]);
            job.ok(&["node", "join", &ticket, "--name", "job", "--listen", "127.0.0.1:0"]);
            job.ok(&["inbox"]);
        }
        until(|| dev.status()["peers"].clone(), |peers| *peers == 0);
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count) as f64;
        [
            pss_megabytes(std::slice::from_ref(&pid)),
            descriptors,
            dev.path("home/zynk.db").metadata().map_or(0, |file| file.len()) as f64 / 1024.0,
        ]
    };
    let (before, after) = (run(1000), run(1000));
    figures([
        ("Growth over a second 1,000 finished guests: PSS MB", after[0] - before[0]),
        ("Descriptors", after[1] - before[1]),
        ("Store, KB", after[2] - before[2]),
    ])
}
