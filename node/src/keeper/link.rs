//! The node's end of its channel to the keeper. It holds all that the keeper does, so that it can equip a new one.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{mpsc, oneshot, watch};
use zynk_protocol::home::KEEPER_ROLE;
use zynk_protocol::ids::TerminalId;
use zynk_protocol::{Error, Result};

use super::wire::{self, Ending, Exit, Launch, Succession, ToKeeper, ToNode};
use crate::{Options, os};

/// A terminal's master, and the program that was started on it.
pub(crate) struct Pty {
    pub(crate) master: AsyncFd<OwnedFd>,
    /// Memory that the keeper holds too.
    pub(crate) vault: Arc<File>,
    pub(crate) pid: u32,
}

#[allow(unsafe_code)]
fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

impl Pty {
    fn new(pid: u32, descriptors: Vec<OwnedFd>) -> Result<Arc<Self>> {
        let [master, vault] =
            descriptors.try_into().map_err(|_| Error::new("spawn_failed", "the node has no file descriptors left"))?;
        Ok(Arc::new(Self { master: register(master).map_err(Error::internal)?, vault: Arc::new(vault.into()), pid }))
    }
}

/// What a new node finds waiting.
pub(crate) struct Inheritance {
    pub(crate) listener: UnixListener,
    /// What the last node wrote here is still there.
    pub(crate) memory: File,
    pub(crate) terminals: HashMap<TerminalId, Arc<Pty>>,
    pub(crate) succession: Succession,
    pub(crate) exits: mpsc::UnboundedReceiver<(TerminalId, Exit)>,
}

/// A message, and who waits for its answer or for it to have gone.
enum Errand {
    Spawn(Launch, oneshot::Sender<Result<Arc<Pty>>>),
    Tell(ToKeeper, oneshot::Sender<()>),
}

#[derive(Clone)]
pub(crate) struct Keeper {
    errands: mpsc::UnboundedSender<Errand>,
    pub(crate) pid: watch::Receiver<u32>,
}

struct Link {
    channel: AsyncFd<OwnedFd>,
    shared: [OwnedFd; 2],
    held: HashMap<TerminalId, (Arc<Pty>, Option<Exit>)>,
    awaited: HashMap<TerminalId, oneshot::Sender<Result<Arc<Pty>>>>,
    exits: mpsc::UnboundedSender<(TerminalId, Exit)>,
    pid: watch::Sender<u32>,
    options: Options,
    upgrades: bool,
}

impl Keeper {
    pub(crate) fn connect(options: Options) -> io::Result<(Self, Inheritance)> {
        let (channel, mut terminals) = (wire::inherited()?, HashMap::new());
        let ([listener, memory], succession): ([OwnedFd; 2], _) = loop {
            match wire::receive(&channel)? {
                (ToNode::Terminal(terminal, Ok(pid)), descriptors) => {
                    terminals.insert(terminal, Pty::new(pid, descriptors).map_err(io::Error::other)?);
                }
                (ToNode::Socket(succession), descriptors) => {
                    break (descriptors.try_into().map_err(|_| io::ErrorKind::InvalidData)?, succession);
                }
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        };
        let ((errands, waiting), (exited, exits)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (teller, pid) = watch::channel(std::os::unix::process::parent_id());
        let link = Link {
            channel: register(channel)?,
            shared: [listener.try_clone()?, memory.try_clone()?],
            held: terminals.iter().map(|(terminal, pty)| (*terminal, (pty.clone(), None))).collect(),
            awaited: HashMap::new(),
            exits: exited,
            pid: teller,
            options: Options { adopt: true, name: None, listen: None, foreground: false, ..options },
            upgrades: succession.upgrades,
        };
        tokio::spawn(link.run(waiting));
        Ok((
            Self { errands, pid },
            Inheritance { listener: listener.into(), memory: memory.into(), terminals, succession, exits },
        ))
    }

    fn tell(&self, message: ToKeeper) -> oneshot::Receiver<()> {
        let (done, told) = oneshot::channel();
        let _ = self.errands.send(Errand::Tell(message, done));
        told
    }

    pub(crate) async fn started(&self, outcome: Result<()>) {
        let _ = self.tell(ToKeeper::Started(outcome)).await;
    }

    pub(crate) async fn ending(&self, ending: Ending) {
        let _ = self.tell(ToKeeper::Ending(ending)).await;
    }

    pub(crate) async fn spawn(&self, launch: Launch) -> Result<Arc<Pty>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.errands.send(Errand::Spawn(launch, reply));
        answer.await.map_err(|_| Error::new("spawn_failed", "the keeper ended meanwhile").next("try again"))?
    }

    pub(crate) fn close(&self, terminal: TerminalId) {
        drop(self.tell(ToKeeper::Close(terminal)));
    }
}

impl Link {
    async fn run(mut self, mut errands: mpsc::UnboundedReceiver<Errand>) {
        loop {
            tokio::select! {
                biased;
                received = self.channel.async_io(Interest::READABLE, |channel| wire::receive(channel)) => match received {
                    Ok((message, descriptors)) => self.hear(message, descriptors),
                    Err(_) => {
                        self.awaited.clear();
                        // The old one may still hold its lock.
                        tokio::time::sleep(Duration::from_millis(50)).await;
                        match self.replace_keeper().await {
                            Ok(()) => tracing::warn!("the keeper has ended, and process {} takes its place", *self.pid.borrow()),
                            Err(cause) => {
                                tracing::error!("the keeper has ended, and cannot be replaced: {cause}");
                                tokio::time::sleep(Duration::from_secs(5)).await;
                            }
                        }
                    }
                },
                errand = errands.recv() => match errand {
                    Some(errand) => self.run_errand(errand).await,
                    None => return,
                },
            }
        }
    }

    async fn send(&self, message: &ToKeeper, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.channel.async_io(Interest::WRITABLE, |channel| wire::send(channel, message, descriptors)).await
    }

    async fn run_errand(&mut self, errand: Errand) {
        match errand {
            Errand::Spawn(launch, reply) => match (launch.terminal, self.send(&ToKeeper::Spawn(launch), &[]).await) {
                (terminal, Ok(())) => drop(self.awaited.insert(terminal, reply)),
                (_, Err(cause)) => {
                    drop(reply.send(Err(Error::new("spawn_failed", format!("cannot start the command: {cause}")))))
                }
            },
            Errand::Tell(message, _done) => {
                let _ = self.send(&message, &[]).await;
                match message {
                    ToKeeper::Close(terminal) => drop(self.held.remove(&terminal)),
                    ToKeeper::Started(Ok(())) if self.upgrades => drop(self.hand_over().await),
                    _ => {}
                }
            }
        }
    }

    fn hear(&mut self, message: ToNode, descriptors: Vec<OwnedFd>) {
        match message {
            ToNode::Terminal(terminal, pid) => {
                let pty = pid.and_then(|pid| Pty::new(pid, descriptors));
                self.held.extend(pty.iter().map(|pty| (terminal, (pty.clone(), None))));
                self.awaited.remove(&terminal).map(|reply| reply.send(pty));
            }
            ToNode::Exited(terminal, exit) => {
                if let Some((_, known @ None)) = self.held.get_mut(&terminal) {
                    let _ = self.exits.send((terminal, *known.insert(exit)));
                }
            }
            ToNode::Socket(_) => {}
        }
    }

    async fn replace_keeper(&mut self) -> io::Result<()> {
        let ((ours, theirs), mut command) = (wire::pair()?, tokio::process::Command::from(os::own_program()));
        let keeper =
            command.arg(KEEPER_ROLE).args(self.options.to_arguments()).stdin(theirs).stdout(Stdio::null()).spawn()?;
        drop(command);
        self.pid.send_replace(keeper.id().unwrap_or_default());
        self.channel = register(ours)?;
        self.hand_over().await
    }

    async fn hand_over(&self) -> io::Result<()> {
        for (terminal, (pty, exit)) in &self.held {
            self.send(&ToKeeper::Hold(*terminal, pty.pid, *exit), &[pty.master.as_fd(), pty.vault.as_fd()]).await?;
        }
        self.send(&ToKeeper::Socket(std::process::id()), &self.shared.each_ref().map(AsFd::as_fd)).await
    }
}
