//! A connection that has been turned to frames. It never blocks, so a node that hangs holds up nothing else.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use zynk_protocol::attach::{ToClient, ToNode};
use zynk_protocol::calls::node::Attach;
use zynk_protocol::calls::{Reply, Request, Response, Scope};
use zynk_protocol::{Error, Result, frame};

use super::Door;

/// More than the outbox holds. Beyond it, what is sent to a node that takes nothing is dropped.
const MAX_UNSENT: usize = 96 << 20;
const READ_SIZE: usize = 256 << 10;

pub(crate) struct Attached {
    stream: UnixStream,
    unsent: Vec<u8>,
    received: Vec<u8>,
    pub(crate) accepted: bool,
}

fn closed() -> Error {
    Error::new("transport_failed", "the connection to the node was lost")
}

impl Attached {
    /// Frames may be sent at once, without waiting for the node's answer.
    pub(crate) fn open(door: &Door, scope: Scope, attach: &Attach) -> Result<Self> {
        let stream = door.open()?;
        stream.set_nonblocking(true).map_err(Error::internal)?;
        let request = Request::new("attach".to_owned(), attach, scope);
        Ok(Self { stream, unsent: request.to_line().into_bytes(), received: Vec::new(), accepted: false })
    }

    pub(crate) fn send(&mut self, message: &ToNode) {
        if self.unsent.len() < MAX_UNSENT {
            frame::append(message, &mut self.unsent);
        }
    }

    pub(crate) fn flush(&mut self) {
        if !self.unsent.is_empty()
            && let Ok(written) = self.stream.write(&self.unsent)
        {
            self.unsent.drain(..written);
        }
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.stream, if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT })
    }

    /// The messages that have arrived.
    pub(crate) fn receive(&mut self) -> Result<Vec<ToClient>> {
        self.received.reserve(READ_SIZE);
        match rustix::io::read(&self.stream, rustix::buffer::spare_capacity(&mut self.received)) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => return Err(closed()),
            Ok(_) => {}
        }
        if !self.accepted {
            let Some(end) = self.received.iter().position(|&byte| byte == b'\n') else { return Ok(Vec::new()) };
            Response::<Reply>::parse(&String::from_utf8_lossy(self.received.drain(..=end).as_slice()))?.outcome()?;
            self.accepted = true;
        }
        let mut rest = &self.received[..];
        let messages = std::iter::from_fn(|| frame::take(&mut rest).transpose()).collect::<Result<_, _>>();
        self.received.drain(..self.received.len() - rest.len());
        messages.map_err(|cause| {
            Error::new("protocol_mismatch", format!("the node sent a frame that cannot be read: {cause}"))
        })
    }
}
