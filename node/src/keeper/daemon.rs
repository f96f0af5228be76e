//! The keeper's own process: one per home, it starts the node and starts it again.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Resource, Signal, WaitOptions, pidfd_open};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use zynk_protocol::home::{Home, KEEPER_ROLE};
use zynk_protocol::{Error, Result};

use super::programs::Programs;
use super::wire::{self, Ending, Exit, Succession, ToKeeper, ToNode};
use crate::{Options, files, os};

/// A node that has served is restarted at once, unless it crashes more often than this allows. Then the wait doubles.
const CRASHES_AT_ONCE: u32 = 3;
/// A crash is forgotten for each such time that a node lives.
const STABLE: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const KILLED: i32 = 128 + libc::SIGKILL;
const PATIENCE: Duration = Duration::from_secs(10);
/// How long the node of an upgrade may take to serve.
const TRIAL: Duration = Duration::from_secs(20);

struct Node {
    pid: Pid,
    /// Gone once the node has closed its end.
    channel: Option<OwnedFd>,
    /// Tells of the end of one that this keeper did not start.
    watch: Option<OwnedFd>,
    since: Instant,
    ending: Option<Ending>,
    kill_at: Option<Instant>,
}

struct Daemon {
    /// The listening socket, and the memory that each node leaves to the next.
    shared: [OwnedFd; 2],
    programs: Programs,
    node: Option<Node>,
    /// The name and the address go only to the first node, which saves them.
    options: Options,
    served: bool,
    quick_crashes: u32,
    restart_at: Instant,
    stopping: bool,
    failure: Option<Error>,
    /// The program that is being upgraded to.
    trial: Option<PathBuf>,
    /// Why that failed.
    setback: Option<String>,
}

/// Runs until the node stops. Once the node serves, an empty line goes to standard output.
pub(crate) fn run(home: &Home, mut options: Options) -> Result<()> {
    files::create_folder(&home.dir).map_err(files::failed(&home.dir))?;
    let _lock = files::lock(&home.dir.join("keeper.lock"))?;
    let limit = *options.files.get_or_insert(rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
    let mut programs = Programs::new(limit);
    let (shared, node) = match std::mem::take(&mut options.adopt) {
        true => adopt(&mut programs).map(|(shared, node)| (shared, Some(node))).map_err(Error::internal)?,
        false => ([listen(home)?.into(), super::programs::memory()?], None),
    };
    let (served, (quick_crashes, stopping, failure, trial, setback)) = (node.is_some(), Default::default());
    let restart_at = Instant::now();
    let mut daemon = Daemon {
        shared,
        programs,
        node,
        options,
        served,
        quick_crashes,
        restart_at,
        stopping,
        failure,
        trial,
        setback,
    };
    let outcome = daemon.serve().map_err(Error::internal);
    let _ = fs::remove_file(&home.socket);
    daemon.failure.map_or(outcome, Err)
}

fn listen(home: &Home) -> Result<UnixListener> {
    if fs::symlink_metadata(&home.socket).is_ok_and(|found| found.file_type().is_socket()) && home.connect().is_err() {
        let _ = fs::remove_file(&home.socket);
    }
    let bound = home.bind().and_then(|listener| {
        fs::set_permissions(&home.socket, fs::Permissions::from_mode(0o600))?;
        Ok(listener)
    });
    bound.map_err(files::failed(&home.socket))
}

/// Takes everything over from a node whose keeper has died, or has become this program.
fn adopt(programs: &mut Programs) -> io::Result<([OwnedFd; 2], Node)> {
    let (channel, pid_of) =
        (wire::inherited()?, |pid: u32| Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidData));
    loop {
        match wire::receive(&channel)? {
            (ToKeeper::Hold(terminal, pid, exit), descriptors) => {
                programs.adopt(
                    terminal,
                    pid_of(pid)?,
                    exit,
                    descriptors.try_into().map_err(|_| io::ErrorKind::InvalidData)?,
                );
            }
            (ToKeeper::Socket(pid), descriptors) => {
                let shared: [OwnedFd; 2] = descriptors.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
                // `zynk node stop` finds the keeper as the process that last did this.
                rustix::net::listen(&shared[0], i32::MAX)?;
                let (pid, since) = (pid_of(pid)?, Instant::now());
                let watch = Some(pidfd_open(pid, PidfdFlags::empty())?);
                return Ok((shared, Node { pid, channel: Some(channel), watch, since, ending: None, kill_at: None }));
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

impl Daemon {
    fn serve(&mut self) -> io::Result<()> {
        let (mut signals, alarm) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        let asked_to_stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, asked_to_stop.clone())?;
            }
            signal_hook::low_level::pipe::register(signal, alarm.try_clone()?)?;
        }
        self.tell_exits();
        loop {
            if asked_to_stop.swap(false, Ordering::Relaxed) {
                self.stop();
            }
            let (closing, now) = (self.programs.finish_closing(), Instant::now());
            let next = match &mut self.node {
                Some(node) => {
                    node.kill_at
                        .take_if(|due| *due <= now)
                        .map(|_| rustix::process::kill_process(node.pid, Signal::KILL));
                    node.kill_at
                }
                None if self.stopping && closing.is_none() => return Ok(()),
                None if self.stopping => None,
                None if self.restart_at > now => Some(self.restart_at),
                None => {
                    self.start_node()
                        .unwrap_or_else(|cause| self.node_failed(&format!("cannot be run: {cause}"), Duration::ZERO));
                    continue;
                }
            };
            let wait = closing.into_iter().chain(next).min().map(|due| due.saturating_duration_since(now));
            let channel = self.node.as_ref().and_then(|node| node.channel.as_ref());
            let others = self.programs.open.values().map(|program| (program.pid, &program.watch));
            let others = others.chain(self.node.iter().map(|node| (node.pid, &node.watch)));
            let (pids, mut watched): (Vec<_>, Vec<_>) =
                others.filter_map(|(pid, watch)| Some((pid, PollFd::new(watch.as_ref()?, PollFlags::IN)))).unzip();
            watched.push(PollFd::new(&signals, PollFlags::IN));
            watched.extend(channel.map(|channel| PollFd::new(channel, PollFlags::IN)));
            let _ = poll(&mut watched, wait.and_then(|wait| wait.try_into().ok()).as_ref());
            let ready: Vec<_> = watched.iter().map(|source| !source.revents().is_empty()).collect();
            // What a dying node said last is read before it is reaped.
            if channel.is_some() && ready.last() == Some(&true) {
                self.listen_to_node();
                continue;
            }
            let _ = signals.read(&mut [0; 64]);
            while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
                self.reaped(pid, status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)));
            }
            pids.into_iter().zip(ready).filter(|(_, ended)| *ended).for_each(|(pid, _)| self.reaped(pid, None));
        }
    }

    fn tell(&self, message: &ToNode, descriptors: &[BorrowedFd]) {
        if let Some(Node { channel: Some(channel), .. }) = &self.node {
            let _ = wire::send(channel, message, descriptors);
        }
    }

    fn tell_exits(&self) {
        for (terminal, exit) in
            self.programs.open.iter().filter_map(|(terminal, program)| Some((*terminal, program.exit?)))
        {
            self.tell(&ToNode::Exited(terminal, exit), &[]);
        }
    }

    fn start_node(&mut self) -> io::Result<()> {
        let ((ours, theirs), now) = (wire::pair()?, Instant::now());
        let mut command = self.trial.as_ref().map_or_else(os::own_program, Command::new);
        command.arg(crate::NODE_ROLE).args(self.options.to_arguments());
        let pid = Pid::from_child(&command.stdin(theirs).stdout(Stdio::null()).process_group(0).spawn()?);
        drop(command);
        // A node that hangs must not take the keeper with it.
        rustix::net::sockopt::set_socket_timeout(&ours, rustix::net::sockopt::Timeout::Send, Some(PATIENCE))?;
        let kill_at = self.trial.as_ref().map(|_| now + TRIAL);
        self.node = Some(Node { pid, channel: Some(ours), watch: None, since: now, ending: None, kill_at });
        for (terminal, program) in &self.programs.open {
            self.tell(&ToNode::Terminal(*terminal, Ok(program.pid.as_raw_pid() as u32)), &program.descriptors());
        }
        let succession = Succession { setback: self.setback.clone(), upgrades: self.trial.is_some() };
        self.tell(&ToNode::Socket(succession), &self.shared.each_ref().map(AsFd::as_fd));
        self.tell_exits();
        Ok(())
    }

    fn listen_to_node(&mut self) {
        let Some(node) = &mut self.node else { return };
        let Some(Ok((message, _))) = node.channel.as_ref().map(wire::receive) else { return node.channel = None };
        match message {
            ToKeeper::Started(Ok(())) => {
                (self.options.name, self.options.listen, self.setback) = Default::default();
                if self.trial.take().is_some() && !self.stopping {
                    node.kill_at = None;
                    tracing::error!("the keeper stays as it was: {}", become_keeper_of(node, &self.options));
                } else if !std::mem::replace(&mut self.served, true) {
                    let _ = writeln!(io::stdout());
                }
            }
            ToKeeper::Started(Err(cause)) if !self.served => self.failure = Some(cause),
            ToKeeper::Started(Err(cause)) => tracing::error!("the node cannot start: {cause}"),
            ToKeeper::Spawn(launch) => {
                match (launch.terminal, self.programs.spawn(launch).map(|program| program.pid)) {
                    (terminal, Ok(pid)) => {
                        self.tell(
                            &ToNode::Terminal(terminal, Ok(pid.as_raw_pid() as u32)),
                            &self.programs.open[&terminal].descriptors(),
                        );
                    }
                    (terminal, Err(cause)) => self.tell(&ToNode::Terminal(terminal, Err(cause)), &[]),
                }
            }
            ToKeeper::Close(terminal) => self.programs.close(terminal),
            ToKeeper::Ending(ending) => node.ending = Some(ending),
            ToKeeper::Hold(..) | ToKeeper::Socket(_) => {}
        }
    }

    fn reaped(&mut self, pid: Pid, code: Option<i32>) {
        let exit = Exit { code };
        if let Some(terminal) = self.programs.reaped(pid, exit) {
            self.tell(&ToNode::Exited(terminal, exit), &[]);
        }
        let Some(mut node) = self.node.take_if(|node| node.pid == pid) else { return };
        // Its last words may have come since the channel was looked at.
        let channel = node.channel.filter(|channel| rustix::io::ioctl_fionbio(channel, true).is_ok());
        for (message, _) in std::iter::from_fn(|| wire::receive(channel.as_ref()?).ok()) {
            match message {
                ToKeeper::Ending(ending) => node.ending = Some(ending),
                ToKeeper::Started(Err(cause)) if !self.served => self.failure = Some(cause),
                ToKeeper::Close(terminal) => self.programs.close(terminal),
                _ => {}
            }
        }
        match (node.ending, code) {
            _ if self.stopping => self.stop(),
            (Some(Ending::Stop), _) => self.stop(),
            (Some(Ending::Restart { program }), _) => self.trial = program,
            // Someone else did this, so the next node may well live.
            (None, Some(KILLED)) => {
                self.quick_crashes = self.quick_crashes.min(CRASHES_AT_ONCE + 2);
                self.node_failed("was killed", node.since.elapsed());
            }
            (None, Some(code @ 129..)) => {
                self.node_failed(&format!("was ended by signal {}", code - 128), node.since.elapsed())
            }
            (None, Some(code)) => self.node_failed(&format!("exited with code {code}"), node.since.elapsed()),
            (None, None) => self.node_failed("has ended", node.since.elapsed()),
        }
    }

    fn node_failed(&mut self, how: &str, lived: Duration) {
        if !self.served {
            self.failure.get_or_insert_with(|| Error::internal(format!("the node {how} while starting")));
            return self.stop();
        }
        if self.trial.take().is_some() {
            return tracing::error!(
                "{}",
                self.setback.insert(format!("the new program {how}, so the old one goes on"))
            );
        }
        self.quick_crashes = self.quick_crashes.saturating_sub(lived.div_duration_f32(STABLE) as u32) + 1;
        let doublings = self.quick_crashes.saturating_sub(CRASHES_AT_ONCE).min(10);
        let wait = (Duration::from_millis(10) * ((1 << doublings) - 1)).min(LONGEST_WAIT);
        tracing::error!("the node {how}; its panes live on, and it restarts in {wait:?}");
        self.restart_at = Instant::now() + wait;
    }

    /// The node goes first, so that it saves its panes as they were rather than watch them end.
    fn stop(&mut self) {
        self.stopping = true;
        match &mut self.node {
            Some(node) => {
                node.kill_at.get_or_insert(Instant::now() + PATIENCE);
                let _ = [Signal::TERM, Signal::CONT].map(|signal| rustix::process::kill_process(node.pid, signal));
            }
            None => self.programs.close_all(),
        }
    }
}

/// Replaces this program by the node's, in the same process, so the panes' programs stay its children.
fn become_keeper_of(node: &Node, options: &Options) -> io::Error {
    match node.channel.as_ref().map(OwnedFd::try_clone) {
        Some(Ok(channel)) => {
            let options = Options { adopt: true, ..options.clone() };
            os::program_of(node.pid.as_raw_pid()).arg(KEEPER_ROLE).args(options.to_arguments()).stdin(channel).exec()
        }
        _ => io::ErrorKind::NotConnected.into(),
    }
}
