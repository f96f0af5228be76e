//! The workloads. Each checks that its work was done.

use std::io::Read;
use std::time::{Duration, Instant};

use crate::harness::{Node, until};
use crate::peer::{Kind, Peer, cpu_seconds, megabytes, pss_megabytes};
use crate::tty::Tty;
use crate::{Figures, quantile};

/// Prints `§§`, which its own echo does not hold.
pub(crate) const MARK: &str = r"printf '\302\247\302\247\n'";

pub(crate) fn millis<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _kept = work();
    started.elapsed().as_secs_f64() * 1000.0
}

pub(crate) fn median<T>(rounds: usize, mut work: impl FnMut() -> T) -> f64 {
    quantile((0..rounds).map(|_| millis(&mut work)).collect(), 0.5)
}

pub(crate) fn figures<const N: usize>(named: [(&str, f64); N]) -> Figures {
    named.map(|(name, value)| (name.to_owned(), value)).into()
}

/// Lines of about 80 columns, of words drawn at random, each word dressed by `dress`.
fn log(bytes: usize, words: &str, dress: fn(&str, u64) -> String) -> String {
    let (words, mut seed, mut text): (Vec<_>, u64, String) = (words.split(' ').collect(), 7, String::new());
    for number in 0.. {
        text += &format!("{number:07}");
        for _ in 0..11 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            text.extend([" ", &dress(words[(seed >> 33) as usize % words.len()], seed >> 56)]);
        }
        text.push('\n');
        if text.len() >= bytes {
            break;
        }
    }
    text
}

pub(crate) fn plain(bytes: usize) -> String {
    let words = "compile warning src/main.rs test passed unused import value borrow linking finished error crate module at in of to 0x";
    log(bytes, words, |word, random| if random < 64 { format!("{word}{random:x}") } else { word.to_owned() })
}

/// What `cat` in a pane has read.
pub(crate) struct Reader(std::fs::File);

impl Reader {
    pub(crate) fn start(node: &Node, enter: impl FnOnce(&str)) -> Self {
        rustix::fs::mkfifoat(rustix::fs::CWD, node.path("landed"), 0o600.into()).expect("a FIFO");
        enter("cat >~/landed");
        Self(std::fs::File::open(node.path("landed")).expect("the FIFO"))
    }

    pub(crate) fn until(&mut self, end: &str) -> String {
        let (mut got, mut buffer) = (String::new(), [0; 4096]);
        while !got.ends_with(end) {
            let length = self.0.read(&mut buffer).ok().filter(|length| *length > 0).expect("the FIFO");
            got += &String::from_utf8_lossy(&buffer[..length]);
        }
        got
    }
}

pub(crate) fn commands(peer: &Peer) -> Figures {
    peer.attach().during(|| commands_while_attached(peer))
}

fn commands_while_attached(peer: &Peer) -> Figures {
    let (pane, mut reader) = (peer.pane(0), Reader::start(&peer.node, |line| peer.type_line(0, line)));
    peer.is_zynk().then(|| peer.node.ok(&["agent", "rename", &pane, "reader"]));
    let mut sends = Vec::new();
    for number in 0..300 {
        let body = format!("please look at change {number}");
        let end = if peer.is_zynk() { "\"TEXT\"]\n" } else { "\n" };
        sends.push(millis(|| {
            if peer.is_zynk() {
                drop(peer.node.ok(&["send", "reader", &body]))
            } else {
                peer.type_line(0, &body)
            }
            assert!(reader.until(end).contains(&body));
        }));
    }

    figures([
        ("Message to a local pane, whole process, ms, p50", quantile(sends.clone(), 0.5)),
        ("The same, p99", quantile(sends, 0.99)),
        ("List panes, whole process, ms", median(200, || peer.list())),
        ("Read a pane, whole process, ms", median(200, || peer.read(0, 30))),
    ])
}

pub(crate) fn start(peer: &Peer) -> Figures {
    figures([("Cold start to a prompt, ms", millis(|| peer.attach())), ("Attach, ms", millis(|| peer.attach()))])
}

pub(crate) fn flood(peer: &Peer) -> Figures {
    let size = 30_000_000;
    let colour = log(size, "compile warning test passed import value", |word, random| {
        format!("\x1b[38;5;{random}m{word}\x1b[0m")
    });
    let unicode = log(size, "编译 警告 テスト 成功 naïve größe ошибка λόγος ✓ → 한국어 🚀", |word, _| word.to_owned());
    let (mut tty, mut all) = (peer.attach(), Vec::new());
    let processes = peer.processes(&tty);
    for (name, text) in [("plain", plain(size)), ("colour", colour), ("Unicode", unicode)] {
        tty.keys("clear\r");
        tty.drain(Duration::from_millis(200));
        std::fs::write(peer.node.path("flood"), &text).expect("a file");
        let before = cpu_seconds(&processes);
        let wall = millis(|| {
            tty.keys(&format!("cat flood; {MARK}\r"));
            tty.wait_for("§§");
        });
        // Work that is put off until the pane is quiet counts too.
        tty.drain(Duration::from_secs(1));
        all.extend([
            (format!("30 MB {name} flood, CPU s"), cpu_seconds(&processes) - before),
            ("The same, wall s".to_owned(), wall / 1000.0),
        ]);
        if peer.kind == Kind::Bare {
            continue;
        }
        let (kept, lines) = (tty.during(|| peer.read(0, 9000)), text.lines().count());
        assert!(
            [lines - 8900, lines - 1].iter().all(|line| kept.contains(&format!("{line:07}"))),
            "history is missing"
        );
    }
    all
}

pub(crate) fn echoes(tty: &mut Tty) -> Vec<f64> {
    let echo = |(index, key): (usize, &str)| {
        tty.keys(if index % 20 == 0 { "\x15" } else { "" });
        tty.drain(Duration::from_millis(12));
        millis(|| {
            tty.keys(key);
            tty.wait_for(key);
        })
    };
    ["Q", "Z", "Y"].into_iter().cycle().take(200).enumerate().map(echo).collect()
}

pub(crate) fn keys(peer: &Peer) -> Figures {
    std::fs::write(peer.node.path("flood"), plain(10_000_000)).expect("a file");
    let (mut tty, endless) = (peer.attach(), format!("cat {}", ["flood"; 300].join(" ")));
    let idle = echoes(&mut tty);
    tty.keys("\x15PS1=$(printf '\\302\\247\\302\\247')\r");
    let interrupt = |_| {
        tty.keys(&format!("{endless}\r"));
        tty.drain(Duration::from_millis(313));
        millis(|| {
            tty.keys("\x03");
            tty.wait_for("§§");
        })
    };
    let interrupts = (0..7).map(interrupt).collect();
    tty.during(|| peer.run_beside(&endless));
    figures([
        ("Key to echo, ms, p50", quantile(idle, 0.5)),
        ("Beside a flooding pane, p99", quantile(echoes(&mut tty), 0.99)),
        ("Ctrl-C to prompt in a flood, ms", quantile(interrupts, 0.5)),
    ])
}

pub(crate) fn memory(peer: &Peer) -> Figures {
    std::fs::write(peer.node.path("history"), plain(1_000_000)).expect("a file");
    let mut tty = peer.attach();
    tty.during(|| (1..50).for_each(|_| peer.open_tab()));
    let processes = peer.processes(&tty);
    tty.drain(Duration::from_secs(12));
    let (empty, code) = (pss_megabytes(&processes), megabytes(&processes, "Pss_File:"));
    let before = cpu_seconds(&processes);
    tty.drain(Duration::from_secs(10));
    let idle = (cpu_seconds(&processes) - before) * 1000.0;
    for pane in 0..50 {
        tty.during(|| {
            peer.reach_tab(pane);
            peer.type_line(pane, &format!("cat history; {MARK}"));
            until(|| peer.read(pane, 0), |screen| screen.contains("§§"));
        });
    }
    tty.drain(Duration::from_secs(3));
    let full = pss_megabytes(&processes);
    assert!(tty.during(|| peer.read(49, 10_000)).lines().count() > 9000, "history is missing");
    figures([
        ("50 empty panes, PSS MB", empty),
        ("Of that, clean pages of files", code),
        ("50 idle panes, CPU ms in 10 s", idle),
        ("50 panes with full history, PSS MB", full),
    ])
}

pub(crate) fn stalled(peer: &Peer) -> Figures {
    std::fs::write(peer.node.path("flood"), plain(30_000_000)).expect("a file");
    let tty = peer.attach();
    let processes = peer.processes(&tty);
    let flood = |round: u32| {
        peer.type_line(0, &format!("cat flood flood; echo end$(({round}))"));
        until(|| peer.read(0, 0), |screen| screen.contains(&format!("end{round}")));
        pss_megabytes(&processes)
    };
    // Nothing reads the client's terminal meanwhile.
    let (first, second) = (flood(1), flood(2));
    figures([("Growth over 60 MB behind a stalled client, MB", second - first)])
}
