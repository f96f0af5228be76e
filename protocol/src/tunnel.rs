//! QUIC packets inside byte streams, as a socket. So a link through a member or `ssh` is encrypted end to end like any other.

use std::collections::HashMap;
use std::io::{self, IoSliceMut};
use std::net::{Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::link::Route;

/// Packets that may wait for one stream. More are dropped, as by a router.
const QUEUE: usize = 512;
/// Longer than a connection may be silent.
const IDLE: Duration = Duration::from_secs(15);
const MAX_PACKET: usize = 1500;
/// Each stream gets a made-up address in the prefix that is reserved for discarding (RFC 6666).
const PREFIX: u128 = 0x0100 << 112;

type Packet = (SocketAddr, Vec<u8>);
type Stream = (Route, mpsc::Sender<Vec<u8>>);

#[derive(Debug)]
pub struct Switch {
    arrived: (mpsc::Sender<Packet>, Mutex<mpsc::Receiver<Packet>>),
    streams: Mutex<HashMap<SocketAddr, Stream>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Switch {
    pub fn new() -> Arc<Self> {
        let (sender, receiver) = mpsc::channel(QUEUE);
        Arc::new(Self { arrived: (sender, receiver.into()), streams: Mutex::default() })
    }

    pub fn endpoint(self: &Arc<Self>, server: Option<quinn::ServerConfig>) -> crate::Result<quinn::Endpoint> {
        quinn::Endpoint::new_with_abstract_socket(
            Default::default(),
            server,
            self.clone(),
            Arc::new(quinn::TokioRuntime),
        )
        .map_err(crate::Error::internal)
    }

    /// Returns the address of whoever is at the stream's other end. `holding` is dropped when the stream ends.
    pub fn plug(
        self: &Arc<Self>,
        route: Route,
        reader: impl AsyncRead + Send + Unpin + 'static,
        mut writer: impl AsyncWrite + Send + Unpin + 'static,
        holding: impl Send + 'static,
    ) -> SocketAddr {
        let address =
            SocketAddr::new(Ipv6Addr::from(PREFIX | u128::from(u64::from_le_bytes(crate::ids::random()))).into(), 1);
        let ((sender, mut leaving), switch) = (mpsc::channel(QUEUE), self.clone());
        locked(&self.streams).insert(address, (route, sender));
        tokio::spawn(async move {
            let (mut reader, mut packets) = (BufReader::with_capacity(32 << 10, reader), Vec::new());
            let read = async {
                loop {
                    let length = usize::from(tokio::time::timeout(IDLE, reader.read_u16()).await.ok()?.ok()?);
                    let mut packet = vec![0; Some(length).filter(|length| (1..=MAX_PACKET).contains(length))?];
                    tokio::time::timeout(IDLE, reader.read_exact(&mut packet)).await.ok()?.ok()?;
                    switch.arrived.0.send((address, packet)).await.ok()?;
                }
            };
            let write = async {
                while leaving.recv_many(&mut packets, 32).await > 0 && writer.write_all(&packets.concat()).await.is_ok()
                {
                    packets.clear();
                }
                None::<()>
            };
            tokio::select! { ended = read => ended, ended = write => ended };
            locked(&switch.streams).remove(&address);
            drop(holding);
        });
        address
    }

    /// The route behind an address, and a wait for its end.
    pub fn route(&self, address: SocketAddr) -> (Route, impl Future<Output = ()> + use<>) {
        let (route, stream) = locked(&self.streams).get(&address).cloned().unzip();
        let ended =
            async move { if let Some(stream) = stream { stream.closed().await } else { std::future::pending().await } };
        (route.unwrap_or(Route::Direct), ended)
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl AsyncUdpSocket for Switch {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        if let Some((_, stream)) = locked(&self.streams).get(&transmit.destination) {
            let _ = stream.try_send([&(transmit.contents.len() as u16).to_be_bytes(), transmit.contents].concat());
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let (addr, packet) = ready!(locked(&self.arrived.1).poll_recv(cx)).ok_or(io::ErrorKind::NotConnected)?;
        let len = packet.len().min(buffers[0].len());
        buffers[0][..len].copy_from_slice(&packet[..len]);
        meta[0] = RecvMeta { addr, len, stride: len, ecn: None, dst_ip: None };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(SocketAddr::new(Ipv6Addr::from(PREFIX).into(), 1))
    }
}
