//! The panes' programs and their terminals, as the keeper holds them.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal, kill_process_group, pidfd_open};
use zynk_protocol::ids::TerminalId;
use zynk_protocol::{Error, Result};

use super::{Exit, Launch};

/// How long a program has between the hang-up and the kill.
const GRACE: Duration = Duration::from_secs(2);

/// A terminal stays until the node closes it, so that an exit is not lost while no node runs.
pub(super) struct Program {
    pub(super) pid: Pid,
    /// The master, and the memory in which the node keeps the pane's checkpoint.
    descriptors: [OwnedFd; 2],
    /// Tells of the end of one that an earlier keeper started, and that may not be our child.
    pub(super) watch: Option<OwnedFd>,
    pub(super) exit: Option<Exit>,
}

impl Program {
    pub(super) fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        self.descriptors.each_ref().map(AsFd::as_fd)
    }
}

pub(super) struct Programs {
    pub(super) open: HashMap<TerminalId, Program>,
    /// Process groups that were hung up, and when to kill them.
    closing: Vec<(Pid, Instant)>,
    /// The keeper raises its own limit on descriptors. Programs get the one that the user had.
    user_limit: Rlimit,
}

/// A file with no name, which never reaches a disk.
pub(super) fn memory() -> Result<OwnedFd> {
    rustix::fs::memfd_create("zynk", rustix::fs::MemfdFlags::CLOEXEC).map_err(Error::internal)
}

impl Programs {
    pub(super) fn new(user_limit: u64) -> Self {
        let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
        let user_limit = Rlimit { current: Some(user_limit), maximum };
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: user_limit.maximum, ..user_limit });
        Self { open: HashMap::new(), closing: Vec::new(), user_limit }
    }

    #[allow(unsafe_code)]
    pub(super) fn spawn(&mut self, launch: Launch) -> Result<&Program> {
        let (program, arguments) =
            launch.argv.split_first().ok_or_else(|| Error::invalid_params("the command is empty"))?;
        let failed = |cause| {
            Error::new("spawn_failed", format!("cannot start {program} in {}: {cause}", launch.cwd))
                .next("check the command, or `terminal.default_shell` and $SHELL")
        };
        let vault = memory()?;
        let (master, slave) = pty_process::blocking::open().map_err(failed)?;
        master.resize(pty_process::Size::new(launch.size.rows, launch.size.cols)).map_err(failed)?;
        if let Ok(mut modes) = rustix::termios::tcgetattr(&master) {
            modes.input_modes |= rustix::termios::InputModes::IUTF8;
            let _ = rustix::termios::tcsetattr(&master, rustix::termios::OptionalActions::Now, &modes);
        }
        let mut command = pty_process::blocking::Command::new(program).args(arguments).current_dir(&launch.cwd);
        if launch.login {
            command = command.arg0(format!("-{}", program.rsplit('/').next().unwrap_or(program)));
        }
        for (name, value) in &launch.env {
            command = match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let limit = self.user_limit;
        let as_from_a_terminal = move || {
            // Whoever started the node may have had these ignored, as `nohup` and `&` do.
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                // SAFETY: restoring a default action installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(rustix::process::setrlimit(Resource::Nofile, limit)?)
        };
        // SAFETY: the closure makes only system calls that are safe between fork and exec.
        let child = unsafe { command.pre_exec(as_from_a_terminal) }.spawn(slave).map_err(failed)?;
        let program =
            Program { pid: Pid::from_child(&child), descriptors: [master.into(), vault], watch: None, exit: None };
        Ok(self.open.entry(launch.terminal).insert_entry(program).into_mut())
    }

    pub(super) fn adopt(&mut self, terminal: TerminalId, pid: Pid, exit: Option<Exit>, descriptors: [OwnedFd; 2]) {
        let watch = exit.is_none().then(|| pidfd_open(pid, PidfdFlags::empty()).ok()).flatten();
        let exit = exit.or(watch.is_none().then_some(Exit { code: None }));
        self.open.insert(terminal, Program { pid, descriptors, watch, exit });
    }

    pub(super) fn close(&mut self, terminal: TerminalId) {
        // The number of a process that has ended may be another's by now.
        let Some(Program { pid, descriptors: [master, _], exit: None, .. }) = self.open.remove(&terminal) else {
            return;
        };
        for group in [Some(pid), rustix::termios::tcgetpgrp(master).ok()].into_iter().flatten() {
            let _ = kill_process_group(group, Signal::HUP);
            let _ = kill_process_group(group, Signal::CONT);
            self.closing.push((group, Instant::now() + GRACE));
        }
    }

    pub(super) fn close_all(&mut self) {
        let terminals: Vec<_> = self.open.keys().copied().collect();
        terminals.into_iter().for_each(|terminal| self.close(terminal));
    }

    /// Notes that a program has ended, and returns its terminal.
    pub(super) fn reaped(&mut self, pid: Pid, exit: Exit) -> Option<TerminalId> {
        let (terminal, program) =
            self.open.iter_mut().find(|(_, program)| program.pid == pid && program.exit.is_none())?;
        (program.exit, program.watch) = (Some(exit), None);
        Some(*terminal)
    }

    /// Kills what outlived its grace. Returns when to look again.
    pub(super) fn finish_closing(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.closing.retain(|&(group, due)| {
            if due <= now {
                let _ = kill_process_group(group, Signal::KILL);
            }
            due > now && rustix::process::test_kill_process_group(group).is_ok()
        });
        // Only the end of our own children is signalled, so other members of a group must be looked for.
        (!self.closing.is_empty()).then(|| now + Duration::from_millis(20))
    }
}
