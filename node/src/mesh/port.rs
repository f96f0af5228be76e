//! The node's UDP port and its name, and telling the mesh of both.

use std::net::SocketAddr;
use std::sync::Arc;

use quinn::Endpoint;
use zynk_protocol::log::{Profile, Record};
use zynk_protocol::{Error, Result, VERSION};

use super::{Mesh, address, handshake};
use crate::store::Durability;

impl Mesh {
    /// Opens the port if one was ever asked for.
    pub(crate) async fn open(self: &Arc<Self>, name: Option<String>, listen: Option<String>) -> Result<()> {
        let remembered = self.settings.borrow().listen.filter(|_| listen.is_none());
        if let Some(address) = remembered
            && let Err(cause) = self.listen(address)
        {
            // The panes must not be held up by an address that the machine no longer has.
            tracing::error!("{cause}; the mesh is down until `zynk node start --listen ADDR`");
        }
        self.configure(name, listen).await
    }

    pub(crate) async fn configure(self: &Arc<Self>, name: Option<String>, listen: Option<String>) -> Result<()> {
        if let Some(name) = &name {
            zynk_protocol::address::check_name("node", name)?;
        }
        if let Some(listen) = listen {
            self.listen(address::to_listen_on(&listen).await?)?;
        }
        self.settings.send_modify(|settings| settings.name = name.unwrap_or(std::mem::take(&mut settings.name)));
        self.settings.borrow().save(&self.folder)?;
        self.record_profile().await
    }

    pub(super) async fn record_profile(&self) -> Result<()> {
        let profile = self.profile();
        if self.store.roster().members.get(&self.id()).is_none_or(|me| me.profile != profile) {
            self.store.write(Durability::Written, |log| log.append(&Record::Profile(profile), None)).await?;
        }
        Ok(())
    }

    /// Port zero takes the port that was used last, or else any.
    fn listen(self: &Arc<Self>, wanted: SocketAddr) -> Result<()> {
        let last = self.settings.borrow().listen.filter(|last| wanted.port() == 0 && last.ip() == wanted.ip());
        if self.listening().is_some_and(|current| current == last.unwrap_or(wanted)) {
            return Ok(());
        }
        let failed = |cause| {
            Error::new("listen_failed", format!("cannot listen on UDP {wanted}: {cause}"))
                .next("choose another address with `--listen`")
        };
        let candidates: Vec<_> = last.into_iter().chain([wanted]).collect();
        let socket = std::net::UdpSocket::bind(&candidates[..]).map_err(failed)?;
        let bound = socket.local_addr().map_err(failed)?;
        let (socket, open) = (self.urgency.socket(socket).map_err(failed)?, self.endpoint.borrow().clone());
        match open {
            Some(endpoint) => endpoint.rebind_abstract(socket).map_err(failed)?,
            None => {
                let (config, runtime) = (Some(self.server_config()), Arc::new(quinn::TokioRuntime));
                let endpoint =
                    Endpoint::new_with_abstract_socket(Default::default(), config, socket, runtime).map_err(failed)?;
                tokio::spawn(handshake::accept_all(self.clone(), endpoint.clone()));
                self.endpoint.send_replace(Some(endpoint));
            }
        }
        self.settings.send_modify(|settings| settings.listen = Some(bound));
        Ok(())
    }

    /// Opens a port on every interface, unless one is open or was chosen.
    pub(super) async fn ensure_listening(self: &Arc<Self>, defaults: &[SocketAddr]) -> Result<()> {
        let chosen = self.settings.borrow().listen;
        let mut tries = chosen.map_or(defaults.to_vec(), |chosen| vec![chosen]).into_iter();
        while self.listening().is_none()
            && let Some(address) = tries.next()
        {
            self.listen(address).or_else(|cause| if tries.len() == 0 { Err(cause) } else { Ok(()) })?;
        }
        self.configure(None, None).await
    }

    pub(crate) fn listening(&self) -> Option<SocketAddr> {
        self.endpoint.borrow().as_ref()?.local_addr().ok()
    }

    pub(super) fn profile(&self) -> Profile {
        let addresses = self.listening().map(address::advertised).unwrap_or_default();
        Profile { name: self.settings.borrow().name.clone(), version: VERSION.to_owned(), addresses }
    }
}
