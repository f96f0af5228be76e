//! Three nodes with 100 busy panes, through crashes, upgrades, silences and clients that come and go.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::harness::{Node, Puppet, column, corpus, mesh, signal, until};
use crate::peer::{megabytes, pss_megabytes};
use crate::tty::Tty;

fn usage(node: &Node) -> String {
    let status = node.status();
    let count = |what: &str| std::fs::read_dir(format!("/proc/{}/{what}", status["pid"])).map_or(0, Iterator::count);
    let processes = ["pid", "keeper_pid"].map(|field| status[field].to_string());
    format!(
        "{:.0} MB ({:.1} anonymous, {:.1} of files), {} fds, {} threads, {} tasks",
        pss_megabytes(&processes),
        megabytes(&processes, "Pss_Anon:"),
        megabytes(&processes, "Pss_File:"),
        count("fd"),
        count("task"),
        status["tasks"]
    )
}

/// Only the last two nodes crash and upgrade, so that a leak in the first has the whole time to show.
pub(crate) fn run(minutes: u64) {
    let (names, mut random) = (["a", "b", "c"], fastrand::Rng::with_seed(1));
    let nodes = mesh(names);
    let agents = nodes.each_ref().map(|node| Puppet::agent(node, "worker"));
    let busy = "awk 'BEGIN { for (;;) { for (i = 0; i < 60; i++) print \"line\", n++, rand(); fflush(); system(\"sleep 2\") } }'";
    (0..100).for_each(|pane| drop(nodes[pane % 3].ok(&["run", "--tab", "--shell", "--", busy])));
    // The events that a node keeps, and the store's caches, would otherwise take hours to fill, and pass for a leak.
    corpus::send_all(&nodes[0], "user", &vec!["fills the caches".to_owned(); 30_000]);
    let (started, mut sent, mut rounds) = (Instant::now(), Vec::new(), 0..);
    for minute in 1..=minutes {
        while started.elapsed().as_secs() < minute * 60 {
            let (round, victim) = (rounds.next().unwrap_or(0), &nodes[random.usize(1..3)]);
            let mut client = Tty::open(nodes[round % 3].command(&[]));
            let frozen = (round % 5 == 0).then(|| victim.status()["pid"].clone());
            frozen.iter().for_each(|pid| signal(pid, Signal::STOP));
            for _ in 0..5 {
                let (from, to) = (if frozen.is_some() { 0 } else { random.usize(..3) }, random.usize(..3));
                sent.push((to, nodes[from].send(&format!("worker@{}", names[to]), "soak")));
            }
            client.drain(Duration::from_secs(if round % 25 == 0 { 40 } else { 2 }));
            frozen.iter().for_each(|pid| signal(pid, Signal::CONT));
            match round % 10 {
                3 => victim.crash(),
                7 => drop(victim.ok(&["node", "upgrade"])),
                _ => {}
            }
        }
        println!("minute {minute}: {} messages; {}", sent.len(), nodes.each_ref().map(usage).join(" | "));
    }
    let mut unconfirmed = 0;
    let typed = |to: usize, id: &str| agents[to].input().matches(&format!("[zynk {id}")).count();
    for (to, id) in &sent {
        let statuses = || {
            nodes
                .iter()
                .flat_map(|node| column(&node.json(&["thread", id, "--json"])["messages"], "delivery_status"))
                .collect::<Vec<_>>()
        };
        let status =
            until(statuses, |all| all.len() == 3 && all.iter().all(|status| *status == all[0] && status != "queued"))
                .remove(0);
        unconfirmed += usize::from(status == "unconfirmed");
        assert!(
            typed(*to, id) <= 1 && (status == "unconfirmed" || status == "submitted" && typed(*to, id) == 1),
            "{id} is {status}"
        );
    }
    assert_eq!(nodes.iter().filter_map(|node| node.status()["panes"].as_u64()).sum::<u64>(), 103);
    println!(
        "{} messages in {:?} rounds: {unconfirmed} unconfirmed, and the rest typed once",
        sent.len(),
        rounds.start
    );
}
