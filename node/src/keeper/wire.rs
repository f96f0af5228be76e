//! What the keeper and the node say to each other: JSON packets, each with at most two descriptors.
//!
//! In an upgrade a keeper talks to a node of the next release, so these only ever gain variants.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zynk_protocol::Result;
use zynk_protocol::ids::TerminalId;
use zynk_protocol::screen::Size;

pub(super) const MAX_PACKET: usize = 128 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) terminal: TerminalId,
    pub(crate) argv: Vec<String>,
    /// Starts a shell as a login shell, by a dash before its name.
    pub(crate) login: bool,
    pub(crate) cwd: String,
    /// `None` removes a variable.
    pub(crate) env: Vec<(String, Option<String>)>,
    pub(crate) size: Size,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToKeeper {
    /// The node serves, or says why it cannot.
    Started(Result<()>),
    Spawn(Launch),
    /// Hangs up a terminal, and sees to it that its program ends.
    Close(TerminalId),
    /// The node is about to exit on purpose.
    Ending(Ending),
    /// For a new keeper: a terminal's master and vault, its program's pid, and whether that has ended.
    Hold(TerminalId, u32, Option<Exit>),
    /// For a new keeper: the listening socket and the memory, which end the terminals, and the node's pid.
    Socket(u32),
}

/// A program's exit code, or 128 and its signal. It is unknown for one that a keeper started which has since died.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exit {
    pub(crate) code: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ending {
    Stop,
    /// The keeper starts a node again around the same panes: from `program`, or if that fails, from its own.
    Restart {
        program: Option<std::path::PathBuf>,
    },
}

/// What a new node is told of the last.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Succession {
    /// Why an upgrade failed.
    pub(crate) setback: Option<String>,
    /// Once the node serves, the keeper becomes the node's program too, and must be given everything again.
    pub(super) upgrades: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToNode {
    /// A terminal's master and vault, and its program's pid: one that outlived the last node, or one just spawned.
    Terminal(TerminalId, Result<u32>),
    /// The listening socket, and memory that each node leaves to the next. It ends the terminals that a new node starts with.
    Socket(Succession),
    Exited(TerminalId, Exit),
}

pub(super) fn send(socket: impl AsFd, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    let packet = serde_json::to_vec(message)?;
    if packet.len() > MAX_PACKET {
        return Err(io::ErrorKind::ArgumentListTooLong.into());
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&packet)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(super) fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let (_, length) = rustix::net::recv(&socket, &mut [0_u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC)?;
    let mut packet = vec![0; length];
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut packet)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptors = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors.collect()),
        _ => None,
    });
    Ok((serde_json::from_slice(&packet)?, descriptors.unwrap_or_default()))
}

pub(super) fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// Takes the channel that this process was given as its standard input.
pub(super) fn inherited() -> io::Result<OwnedFd> {
    let channel = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(channel)
}
