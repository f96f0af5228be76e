//! zynk beside ssh + tmux and mosh + tmux, at an 80 ms round trip. It needs root, sshd and mosh.

use std::time::Duration;

use crate::harness::{Host, Sshd, Wire};
use crate::mesh::ROUND_TRIP;
use crate::peer::on_path;
use crate::quantile;
use crate::rows::{median, millis};
use crate::tty::Tty;

fn echoes(tty: &mut Tty, count: usize) -> Vec<f64> {
    let echo = |(index, key): (usize, &str)| {
        // A line's first key is never predicted.
        if index % 50 == 0 {
            tty.keys("\x15");
            tty.drain(4 * ROUND_TRIP);
            tty.keys("-");
            tty.drain(8 * ROUND_TRIP);
        }
        let time = millis(|| {
            tty.keys(key);
            tty.wait_for(key);
        });
        tty.drain(Duration::from_millis(if time < 40.0 { 150 } else { 30 }));
        time
    };
    ["Q", "Z", "Y"].into_iter().cycle().take(count).enumerate().map(echo).collect()
}

pub(crate) fn table() {
    let (wire, hosts) = Wire::between_new_hosts(ROUND_TRIP);
    let [laptop, host] = hosts.each_ref().map(Host::idle_node);
    let _sshd = Sshd::start(&host, "192.0.2.2", &laptop);
    Sshd::install_zynk(&host);
    host.write("login", "export LANG=C.UTF-8");
    host.write("tmux.conf", "set -g default-command sh\n");
    let tmux = on_path("tmux");
    let tmux = [&tmux, "-S", "tmux.sock", "-f", "tmux.conf", "new-session", "-A", "-s", "main"];
    let attach = |peer: usize, predicts: bool| {
        laptop.configure(&format!("[remote]\npredict_echo = {predicts}"));
        let mut command = laptop.program([crate::harness::ZYNK, "ssh", "mosh"][peer]);
        match peer {
            0 => command.args(["--remote", "far"]),
            1 => command.args(["-t", "far"]).args(tmux),
            _ => command
                .args([if predicts { "-a" } else { "-n" }, "--experimental-remote-ip=remote", "far", "--"])
                .args(tmux),
        };
        let mut tty = Tty::open(command);
        tty.wait_for("sh>");
        tty
    };
    let row = |name: &str, measure: &dyn Fn(usize) -> f64| {
        let [ours, ssh, mosh] = [0, 1, 2].map(measure);
        println!("| {name} | {ours:.2} | {ssh:.2} | {mosh:.2} | {:.2} |", ours / ssh.min(mosh));
    };
    println!("\n| At 80 ms | zynk | ssh + tmux | mosh + tmux | ratio |\n|---|--:|--:|--:|--:|");
    row("First attach, ms", &|peer| millis(|| attach(peer, false)));
    row("Attach, ms", &|peer| median(5, || attach(peer, false)));
    row("Echo, ms, p50", &|peer| quantile(echoes(&mut attach(peer, false), 100), 0.5));
    row("Predicted echo, ms, p50", &|peer| quantile(echoes(&mut attach(peer, true), 50), 0.5));
    row("Echo at 5% loss, ms, p99", &|peer| {
        let mut tty = attach(peer, false);
        wire.lose(5);
        let times = echoes(&mut tty, 400);
        wire.lose(0);
        quantile(times, 0.99)
    });
}
