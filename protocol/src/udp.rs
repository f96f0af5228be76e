//! The UDP socket under QUIC. While a person types over it, small packets go twice, so that a lost one costs no time.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, Runtime, UdpPoller};

/// A key or its echo fits in this. Bulk data does not, and stays under congestion control alone.
const SMALL: usize = 500;

/// Packets are doubled for as long as a clone of this is held.
#[derive(Debug, Clone, Default)]
pub struct Urgency(Arc<()>);

#[derive(Debug)]
struct Socket {
    inner: Arc<dyn AsyncUdpSocket>,
    urgency: std::sync::Weak<()>,
}

impl Urgency {
    pub fn socket(&self, socket: std::net::UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        Ok(Arc::new(Socket { inner: quinn::TokioRuntime.wrap_udp_socket(socket)?, urgency: Arc::downgrade(&self.0) }))
    }
}

impl AsyncUdpSocket for Socket {
    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.inner.try_send(transmit)?;
        // The receiver drops the second copy by its packet number.
        if transmit.contents.len() <= SMALL && self.urgency.strong_count() > 1 {
            let _ = self.inner.try_send(transmit);
        }
        Ok(())
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.inner.clone().create_io_poller()
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        self.inner.poll_recv(cx, buffers, meta)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.inner.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.inner.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.inner.may_fragment()
    }
}
