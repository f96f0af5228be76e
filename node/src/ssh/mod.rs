//! The node's own SSH server. Listed keys get the client or one zynk command, and nothing else.

mod access;
mod connection;
mod session;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{HashAlg, PrivateKey};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, watch};
use zynk_protocol::info::node::SshKey;
use zynk_protocol::{Error, Result};

use crate::actor::Task;
use crate::files;
use access::Access;

const DEFAULT_ADDRESSES: [&str; 2] = ["[::]:7522", "0.0.0.0:7522"];

/// What every connection shares.
struct Shared {
    config: Arc<russh::server::Config>,
    access: watch::Receiver<Access>,
    /// The variables by which a command finds this node.
    variables: Vec<(String, String)>,
}

struct Listening {
    address: SocketAddr,
    fingerprint: String,
    /// Its connections end with it.
    _task: Task,
}

pub(crate) struct Server {
    folder: PathBuf,
    variables: Vec<(String, String)>,
    access: watch::Sender<Access>,
    listening: Mutex<Option<Listening>>,
}

impl Server {
    /// Listens if it was enabled. The panes must not be held up by a failure to.
    pub(crate) async fn restore(folder: PathBuf, variables: Vec<(String, String)>) -> Self {
        let access = Access::load(&folder).inspect_err(|cause| tracing::error!("{cause}")).unwrap_or_default();
        let (listen, access) = (access.listen, watch::Sender::new(access));
        let server = Self { folder, variables, access, listening: Mutex::default() };
        if listen.is_some()
            && let Err(cause) = server.enable(None).await
        {
            tracing::error!("{cause}");
        }
        server
    }

    /// A change holds only once it is on disk.
    pub(crate) fn change(&self, change: impl FnOnce(&mut Access) -> Result<()>) -> Result<()> {
        let mut access = Access::load(&self.folder)?;
        change(&mut access)?;
        access.save(&self.folder).map(|()| drop(self.access.send_replace(access)))
    }

    fn host_key(&self) -> Result<PrivateKey> {
        let path = self.folder.join("ssh_host.key");
        if !path.exists() {
            files::replace(&path, &zynk_protocol::ids::random::<32>()).map_err(files::failed(&path))?;
        }
        let seed =
            std::fs::read(&path).and_then(|seed| seed.try_into().map_err(|_| std::io::ErrorKind::InvalidData.into()));
        Ok(Ed25519Keypair::from_seed(&seed.map_err(files::failed(&path))?).into())
    }

    pub(crate) async fn enable(&self, listen: Option<String>) -> Result<()> {
        let (mut listening, last) = (self.listening.lock().await, self.access.borrow().listen);
        let wanted = listen.or(last.map(|last| last.to_string()));
        if listening.as_ref().is_some_and(|now| Some(now.address.to_string()) == wanted) {
            return Ok(());
        }
        let bound = match &wanted {
            Some(address) => TcpListener::bind(address).await,
            None => {
                TcpListener::bind(
                    &DEFAULT_ADDRESSES.iter().flat_map(|address| address.parse()).collect::<Vec<SocketAddr>>()[..],
                )
                .await
            }
        };
        let (address, listener) =
            bound.and_then(|listener| Ok((listener.local_addr()?, listener))).map_err(|cause| {
                Error::new(
                    "listen_failed",
                    format!("cannot serve SSH on {}: {cause}", wanted.as_deref().unwrap_or("port 7522")),
                )
                .next("choose another address with `zynk node ssh enable --listen HOST:PORT`")
            })?;
        let key = self.host_key()?;
        self.change(|access| {
            access.listen = Some(address);
            Ok(())
        })?;
        let (fingerprint, mut config) =
            (key.fingerprint(HashAlg::Sha256).to_string(), russh::server::Config::default());
        (config.keys, config.methods) = (vec![key], [russh::MethodKind::PublicKey][..].into());
        (config.auth_rejection_time, config.auth_rejection_time_initial) =
            (Duration::from_millis(100), Some(Duration::ZERO));
        (config.inactivity_timeout, config.keepalive_interval, config.max_channels) =
            (None, Some(Duration::from_secs(30)), 8);
        let shared =
            Shared { config: config.into(), access: self.access.subscribe(), variables: self.variables.clone() };
        *listening = Some(Listening {
            address,
            fingerprint,
            _task: Task::spawn(connection::accept_all(listener, shared.into())),
        });
        Ok(())
    }

    pub(crate) async fn disable(&self) -> Result<()> {
        *self.listening.lock().await = None;
        self.change(|access| {
            access.listen = None;
            Ok(())
        })
    }

    /// The address, and the host key's fingerprint.
    pub(crate) async fn serving(&self) -> Option<(String, String)> {
        self.listening.lock().await.as_ref().map(|now| (now.address.to_string(), now.fingerprint.clone()))
    }

    pub(crate) fn keys(&self) -> Vec<SshKey> {
        self.access.borrow().keys.clone()
    }
}
