//! Output of other shapes, full histories and crowds. Each is run at two sizes, ten times apart, where it has a size.

use std::time::Duration;

use crate::harness::{Node, Puppet, until};
use crate::peer::{Peer, cpu_seconds, pss_megabytes};
use crate::rows::{MARK, Reader, echoes, figures, millis, plain};
use crate::{Figures, quantile};

/// What Claude Code and Codex printed while they worked.
const AGENTS: [&str; 2] =
    [include_str!("../recordings/claude/working.ansi"), include_str!("../recordings/codex/working.ansi")];
const BUILD: &str = "\x1b[1m\x1b[92m   Compiling\x1b[0m crate-NUMBER v0.3.1\n\x1b[1m\x1b[96m    Building\x1b[0m [=======>    ] NUMBER/412: rustls, tokio\r\x1b[K";

/// Without the queries, whose answers nobody would read.
fn redraws() -> String {
    let is_query = |rest: &str| {
        rest.starts_with([']', 'P', '_'])
            || rest.chars().find(char::is_ascii_alphabetic).is_some_and(|end| "cnpqtu".contains(end))
    };
    AGENTS
        .concat()
        .split('\x1b')
        .filter(|rest| rest.starts_with('[') && !is_query(rest))
        .flat_map(|rest| ["\x1b", rest])
        .collect()
}

pub(crate) fn output(peer: &Peer) -> Figures {
    let (mut tty, mut all) = (peer.attach(), Vec::new());
    let (processes, redraws) = (peer.processes(&tty), redraws());
    let shapes: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("`seq`", &|number| format!("{number}\n")),
        ("a build log", &|number| BUILD.replace("NUMBER", &number.to_string())),
        ("one line", &|number| format!("{number:x} ")),
        ("agents' redraws", &|_| redraws.clone()),
    ];
    for ((name, part), megabytes) in shapes.iter().flat_map(|shape| [(shape, 1), (shape, 10)]) {
        let mut text = String::new();
        (0..).map(part).take_while(|part| (text.push_str(part), text.len() < megabytes * 1_000_000).1).count();
        peer.node.write("flood", &text);
        tty.keys("printf '\\033c'\r");
        tty.drain(Duration::from_millis(500));
        let before = cpu_seconds(&processes);
        tty.keys(&format!("cat flood; printf '\\033[?1049l\\033[?1004l\\n'; {MARK}\r"));
        tty.wait_for("§§");
        tty.drain(Duration::from_secs(1));
        all.push((format!("{megabytes} MB of {name}, CPU ms"), (cpu_seconds(&processes) - before) * 1000.0));
    }
    all
}

pub(crate) fn history(peer: &Peer) -> Figures {
    peer.node.write("history", &format!("{}needle ‡‡\n{}", plain(100_000), plain(500_000)));
    let mut tty = peer.attach();
    tty.keys(&format!("cat history; {MARK}\r"));
    tty.wait_for("§§");
    tty.drain(Duration::from_secs(1));
    let read = millis(|| assert!(peer.read(0, 10_000).contains("needle")));
    let search = millis(|| {
        tty.keys(if peer.is_zynk() { "\x02[?needle\r" } else { "\x02[" });
        (!peer.is_zynk()).then(|| peer.run(&[], &["send-keys", "-X", "search-backward", "needle"]));
        tty.wait_for("‡‡");
    });
    tty.keys("q");
    tty.drain(Duration::from_millis(300));

    let resize = |cols| {
        tty.drain(Duration::from_millis(600));

        let processes = peer.processes(&tty);
        let before = cpu_seconds(&processes);
        tty.resize(cols);
        tty.drain(Duration::from_millis(600));
        (cpu_seconds(&processes) - before) * 1000.0
    };
    let resizes = [70, 200].map(resize).iter().sum::<f64>() / 2.0;
    tty.keys("\x15");
    peer.type_line(
        0,
        "clear; stty -icanon -echo; echo pasting$?; head -c 1000000 >/dev/null; printf '\\302\\266\\302\\266'",
    );
    tty.during(|| until(|| peer.read(0, 0), |screen| screen.contains("pasting0")));
    let paste = millis(|| {
        tty.keys(&format!("\x1b[200~{}\x1b[201~", &plain(1_000_000)[..1_000_000]));
        tty.wait_for("¶¶");
    });

    figures([
        ("Read all of a full history, ms", read),
        ("Search it in copy mode, ms", search),
        ("Resize it, CPU ms", resizes),
        ("A 1 MB paste, ms", paste),
    ])
}

pub(crate) fn crowd(peer: &Peer) -> Figures {
    let (mut tty, mut all) = (peer.attach(), Vec::new());
    let processes = peer.processes(&tty);
    peer.node.write("redraws", &redraws());
    let replay = "perl -e '$| = 1; $/ = \\400; @all = <>; for (;;) { print, select undef, undef, undef, 0.05 for @all }' redraws";
    peer.node.install("claude", replay);
    for (from, count) in [(1, 5), (6, 50)] {
        tty.during(|| (from..=count).for_each(|pane| (peer.open_tab(), peer.type_line(pane, "claude")).1));
        tty.drain(Duration::from_secs(2));
        let before = cpu_seconds(&processes);
        tty.drain(Duration::from_secs(5));
        all.push((
            format!("{count} agents redraw 20 times a second in hidden tabs, % of a core"),
            (cpu_seconds(&processes) - before) * 20.0,
        ));
    }
    all.push(("Key to echo meanwhile, ms, p99".to_owned(), quantile(echoes(&mut tty), 0.99)));
    tty.during(|| {
        (1..=50).for_each(|pane| {
            drop(peer.run(&["pane", "close", &peer.pane(pane)], &["kill-pane", "-t", &peer.pane(pane)]))
        })
    });

    tty.keys("\x15");
    let mut others: Vec<_> = (1..10).map(|_| peer.attach()).collect();
    let everywhere = |key: &str| {
        tty.drain(Duration::from_millis(20));
        millis(|| {
            tty.keys(key);
            others.iter_mut().chain([&mut tty]).for_each(|client| client.wait_for(key));
        })
    };
    all.push((
        "Key to echo on all of 10 clients, ms".to_owned(),
        quantile(["Q", "Z", "Y"].repeat(20).into_iter().map(everywhere).collect(), 0.5),
    ));
    drop(others);

    tty.keys("\x15");
    let senders = tty.during(|| {
        let mut reader = Reader::start(&peer.node, |line| peer.type_line(0, line));
        peer.is_zynk().then(|| peer.node.ok(&["agent", "rename", &peer.pane(0), "reader"]));
        let send = || {
            (0..20).for_each(|_| {
                drop(peer.run(&["send", "reader", "¤"], &["send-keys", "-t", &peer.pane(0), "¤", "Enter"]))
            })
        };
        millis(|| {
            std::thread::scope(|scope| {
                (0..20).for_each(|_| drop(scope.spawn(send)));
                let mut landed = 0;
                while landed < 400 {
                    landed += reader.until("\n").matches('¤').count();
                }
            });
        })
    });
    all.push(("20 senders, 20 messages each, to one pane, ms".to_owned(), senders));
    all
}

pub(crate) fn idle_agents() -> Figures {
    let (node, history) = (Node::start("a"), plain(1_000_000).replace('\n', "\r\n"));
    let agents: Vec<_> = (0..20).map(|_| Puppet::start(&node, &node.shell(), "claude")).collect();
    agents.iter().for_each(|agent| agent.show(&node, history.clone() + include_str!("../recordings/claude/idle.ansi")));
    let processes = ["pid", "keeper_pid"].map(|field| node.status()[field].to_string());
    std::thread::sleep(Duration::from_secs(3));
    let before = cpu_seconds(&processes);
    std::thread::sleep(Duration::from_secs(10));
    let idle = (cpu_seconds(&processes) - before) * 10.0;
    let list = quantile((0..200).map(|_| millis(|| node.ok(&["agent", "list"]))).collect(), 0.95);
    let redraws = format!("\x1b[?1049h{}", redraws().replace("?1049", "?1")).repeat(100);
    let [first, second] = [(); 2].map(|()| {
        (0..100_000_000 / redraws.len()).for_each(|_| agents[0].show(&node, &redraws));
        pss_megabytes(&processes)
    });
    figures([
        ("20 idle agents with full history, % of a core", idle),
        ("`agent list` of them, ms, p95", list),
        ("Growth over a second 100 MB on the alternate screen, MB", second - first),
    ])
}
