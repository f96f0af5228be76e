//! Where a node keeps its state, and how its socket is reached.

use std::env;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::{Error, Result};

/// The first argument with which a client starts the keeper, and so the node.
pub const KEEPER_ROLE: &str = "--as-keeper";

#[derive(Debug, Clone)]
pub struct Home {
    pub dir: PathBuf,
    pub socket: PathBuf,
    /// The pane of this node that the environment says we run in.
    pub pane: Option<String>,
}

/// A path from the environment, made absolute. An empty variable counts as unset.
pub fn path_from_env(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

/// The working folder, if its path is text.
pub fn current_folder() -> Option<String> {
    env::current_dir().ok()?.into_os_string().into_string().ok()
}

/// Expands a leading `~`.
pub fn expand(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}

/// Writes the user's home folder as `~`.
pub fn abbreviate(path: &str) -> String {
    let home = env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| Path::new(path).strip_prefix(home).ok()) {
        Some(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
        Some(rest) => format!("~/{}", rest.display()),
        None => path.to_owned(),
    }
}

impl Home {
    pub fn from_env() -> Result<Self> {
        let own = path_from_env("ZYNK_HOME");
        let around = path_from_env("ZYNK_PANE_HOME");
        // Naming another home inside a pane leaves that pane's node, and its variables, behind.
        let inherit = own.is_none() || around.is_none() || own == around;
        let dir = own.or(around).or_else(|| Some(env::home_dir()?.join(".zynk"))).ok_or_else(|| {
            Error::new("no_home", "this account has no home folder").next("set ZYNK_HOME to a folder for zynk's state")
        })?;
        let socket = path_from_env("ZYNK_SOCKET_PATH").filter(|_| inherit);
        Ok(Self {
            socket: socket.unwrap_or_else(|| dir.join("zynk.sock")),
            pane: env::var("ZYNK_PANE_ID").ok().filter(|id| inherit && !id.is_empty()),
            dir,
        })
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("node.log")
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        self.at_socket(UnixStream::connect_addr)
    }

    pub fn bind(&self) -> io::Result<UnixListener> {
        self.at_socket(UnixListener::bind_addr)
    }

    /// A socket address holds 107 bytes, so a longer path is reached through its folder's descriptor.
    fn at_socket<T>(&self, open: impl Fn(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
        match (SocketAddr::from_pathname(&self.socket), self.socket.parent(), self.socket.file_name()) {
            (Err(_), Some(folder), Some(name)) => {
                let folder = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
                let short = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
                open(&SocketAddr::from_pathname(short)?)
            }
            (address, ..) => open(&address?),
        }
    }
}
