//! A 200 by 50 terminal that only looks for marks, so that it takes next to none of the time measured.

use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::Duration;

use pty_process::blocking::Pty;
use rustix::event::{PollFd, PollFlags, poll};

pub(crate) struct Tty {
    pty: Pty,
    pub(crate) child: Child,
    buffer: Vec<u8>,
}

impl Tty {
    pub(crate) fn open(command: Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().expect("a PTY");
        pty.resize(pty_process::Size::new(50, 200)).expect("a size");
        Self {
            child: pty_process::blocking::Command::from(command).spawn(pts).expect("the client starts"),
            pty,
            buffer: vec![0; 64 << 10],
        }
    }

    pub(crate) fn keys(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).expect("the terminal takes input");
    }

    fn read(&mut self, patience: Duration) -> Option<&[u8]> {
        poll(&mut [PollFd::new(&self.pty, PollFlags::IN)], Some(&patience.try_into().ok()?))
            .ok()
            .filter(|ready| *ready > 0)?;
        self.pty.read(&mut self.buffer).ok().map(|length| &self.buffer[..length])
    }

    /// The mark must be one that nothing else on the screen shares a character with.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, mark: &str) {
        let mut tail = Vec::new();
        while !String::from_utf8_lossy(&tail).contains(mark) {
            tail.drain(..tail.len().saturating_sub(mark.len()));
            tail.extend(self.read(crate::harness::DEADLINE).unwrap_or_else(|| panic!("{mark} never showed")));
        }
    }

    pub(crate) fn resize(&self, cols: u16) {
        self.pty.resize(pty_process::Size::new(50, cols)).expect("a size");
    }

    /// Keeps reading while the work is done.
    pub(crate) fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_working, done) = std::sync::mpsc::channel::<()>();
            scope.spawn(move || {
                while done.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                    self.read(Duration::from_millis(20));
                }
            });
            work()
        })
    }

    /// Keeps reading for this long.
    pub(crate) fn drain(&mut self, time: Duration) {
        let end = std::time::Instant::now() + time;
        while let Some(left) = end.checked_duration_since(std::time::Instant::now()) {
            self.read(left);
        }
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
