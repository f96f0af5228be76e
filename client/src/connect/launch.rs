//! Starts the local node, and waits for it to end.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use zynk_protocol::calls::node::{Configure, NodeStatus};
use zynk_protocol::calls::{Reply, Scope};
use zynk_protocol::home::{Home, KEEPER_ROLE};
use zynk_protocol::info::node as info;
use zynk_protocol::{Error, Result};

use super::{Connection, unexpected};

/// How long another start may hold the home's lock without serving.
const RACE: Duration = Duration::from_secs(10);

pub(crate) fn status(mut node: Connection) -> Result<info::NodeStatus> {
    match node.call(&NodeStatus {})? {
        Reply::NodeStatus(status) => Ok(status),
        _ => Err(unexpected()),
    }
}

fn keeper(settings: &Configure) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().map_err(Error::internal)?);
    command.arg(KEEPER_ROLE).stdin(Stdio::null()).env_remove("ZYNK_TICKET");
    command.args(settings.name.iter().map(|name| format!("name={name}")));
    command.args(settings.listen.iter().map(|listen| format!("listen={listen}")));
    Ok(command)
}

/// Waits for the keeper's word: an empty line once the node serves, or else an error.
fn started(keeper: &mut Child) -> Result<()> {
    let mut line = String::new();
    keeper.stdout.take().map(|output| BufReader::new(output).read_line(&mut line));
    if line == "\n" {
        return Ok(());
    }
    let _ = keeper.wait();
    Err(serde_json::from_str(&line).unwrap_or_else(|_| Error::internal("the node ended while starting")))
}

/// Makes sure that a node runs with these settings. Returns whether this call started it.
pub(crate) fn ensure(home: &Home, settings: &Configure) -> Result<bool> {
    let deadline = Instant::now() + RACE;
    loop {
        let outcome = match Connection::open(home, Scope::default()) {
            Ok(mut node) => node.call::<Reply, _>(settings).map(|_| false),
            Err(error) if error.code != "server_not_running" => Err(error),
            Err(_) => {
                let spawned = keeper(settings)?.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
                started(&mut spawned.map_err(Error::internal)?).map(|()| true)
            }
        };
        match outcome {
            // Another node is on its way up or down.
            Err(error)
                if ["already_running", "transport_failed"].contains(&error.code.as_str())
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

/// Waits until the node that had this process id has been replaced.
pub(crate) fn wait_for_successor(status: impl Fn() -> Result<info::NodeStatus>, pid: u32) -> Result<info::NodeStatus> {
    let deadline = Instant::now() + 4 * RACE;
    loop {
        // The keeper holds the socket meanwhile, so a call that the old node has not taken waits for the new one.
        match status() {
            Ok(status) if status.pid != pid => return Ok(status),
            Err(error) if !["transport_failed", "node_unreachable"].contains(&error.code.as_str()) => {
                return Err(error);
            }
            _ if Instant::now() > deadline => {
                return Err(Error::new("timeout", "the node has not restarted").next("see `zynk node logs`"));
            }
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Becomes the keeper. It returns only if that fails.
pub(crate) fn in_foreground(settings: &Configure) -> Error {
    keeper(settings).map_or_else(|error| error, |mut keeper| Error::internal(keeper.arg("foreground=1").exec()))
}

/// Returns once the node, its panes' programs and the keeper are gone.
pub(crate) fn stop(home: &Home) -> Result<()> {
    // The socket's owner is the keeper, so this works even if the node no longer answers.
    let pid = rustix::net::sockopt::socket_peercred(super::connect(home)?).map_err(Error::internal)?.pid;
    let keeper = pidfd_open(pid, PidfdFlags::empty()).map_err(Error::internal)?;
    pidfd_send_signal(&keeper, Signal::TERM).map_err(Error::internal)?;
    match poll(&mut [PollFd::new(&keeper, PollFlags::IN)], Some(&Timespec { tv_sec: 30, tv_nsec: 0 })) {
        Ok(1) => Ok(()),
        _ => Err(Error::new("timeout", "the node is still running after 30 s").next("see `zynk node logs`")),
    }
}
