//! Times zynk and its peers from outside, taking turns in one run: `cargo bench`, or `cargo bench -- WORD` for some rows.
//! `cargo bench -- soak=MINUTES` runs the soak.

#[path = "../harness/mod.rs"]
mod harness;

mod mesh;
mod peer;
mod remote;
mod rows;
mod soak;
mod socket;
mod store;
mod survival;
mod tty;
mod ways;
mod wide;

use peer::{Kind, Peer};

type Figures = Vec<(String, f64)>;
/// Of each figure, less is better.
type Measure = fn(&Peer) -> Figures;
type Solo = fn() -> Figures;

/// What zynk alone does, and whether that needs root.
const SOLOS: &[(&str, Solo, bool)] = &[
    ("socket", socket::calls, false),
    ("ways", ways::each, false),
    ("agents", wide::idle_agents, false),
    ("recovery", survival::recovery, false),
    ("store", store::sizes, false),
    ("far", mesh::far, true),
    ("catch-up", mesh::catch_up, false),
    ("fifty", mesh::fifty, true),
    ("guests", mesh::guests, false),
];

const ALL: &[Kind] = &[Kind::Zynk, Kind::Tmux, Kind::Zellij, Kind::Bare];
const MULTIPLEXERS: &[Kind] = ALL.split_at(3).0;
const WITH_TMUX: &[Kind] = ALL.split_at(2).0;
/// Each with its number of rounds, and those who take part.
const MEASURES: &[(&str, Measure, usize, &[Kind])] = &[
    ("commands", rows::commands, 3, MULTIPLEXERS),
    ("many", socket::many_panes, 1, WITH_TMUX),
    ("start", rows::start, 9, MULTIPLEXERS),
    ("flood", rows::flood, 3, ALL),
    ("keys", rows::keys, 3, MULTIPLEXERS),
    ("memory", rows::memory, 1, MULTIPLEXERS),
    ("stalled", rows::stalled, 1, WITH_TMUX),
    ("output", wide::output, 1, MULTIPLEXERS),
    ("history", wide::history, 3, WITH_TMUX),
    ("crowd", wide::crowd, 1, WITH_TMUX),
];

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|word| word == name);
    let version = |name: &str| {
        Some(
            String::from_utf8_lossy(&std::process::Command::new(name).arg("-V").output().ok()?.stdout)
                .trim()
                .to_owned(),
        )
    };
    let [tmux, zellij] = ["tmux", "zellij"].map(|name| version(name).ok_or(format!("{name}: not installed")));
    let head = |peer: &Result<String, String>| peer.clone().unwrap_or_else(|missing| missing);
    println!(
        "| | zynk | {} | {} | bare PTY | ratio to the best peer |\n|---|--:|--:|--:|--:|--:|",
        head(&tmux),
        head(&zellij)
    );
    for (_, measure, rounds, kinds) in MEASURES.iter().filter(|(name, ..)| is_wanted(name)) {
        let peers =
            [(Kind::Zynk, true), (Kind::Tmux, tmux.is_ok()), (Kind::Zellij, zellij.is_ok()), (Kind::Bare, true)];
        let results: Vec<_> =
            (0..*rounds)
                .map(|_| {
                    peers.map(|(kind, is_installed)| {
                        if is_installed && kinds.contains(&kind) { measure(&Peer::new(kind)) } else { Vec::new() }
                    })
                })
                .collect();
        for (row, (name, _)) in results[0][0].iter().enumerate() {
            let medians = [0, 1, 2, 3].map(|peer| {
                quantile(
                    results.iter().map(|round| round[peer].get(row).map_or(f64::NAN, |figure| figure.1)).collect(),
                    0.5,
                )
            });
            let cells = medians.map(|median| if median.is_nan() { String::new() } else { format!("{median:.2}") });
            println!("| {name} | {} | {:.2} |", cells.join(" | "), medians[0] / medians[1].min(medians[2]));
        }
    }
    for (name, measure, needs_root) in SOLOS.iter().filter(|(name, ..)| is_wanted(name)) {
        match *needs_root && !rustix::process::geteuid().is_root() {
            true => println!("| {name}: skipped, since it needs root | | | |"),
            false => measure().iter().for_each(|(name, value)| println!("| {name} | {value:.2} | | |")),
        }
    }
    if let Some(minutes) = wanted.iter().find_map(|word| word.strip_prefix("soak=")?.parse().ok()) {
        soak::run(minutes);
    }
    match is_wanted("remote") {
        true if rustix::process::geteuid().is_root()
            && ["tmux", "mosh"].iter().all(|name| !peer::on_path(name).is_empty()) =>
        {
            remote::table()
        }
        true => println!("remote: skipped, since it needs root, tmux and mosh"),
        false => {}
    }
}
