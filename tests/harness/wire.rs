//! A slow, lossy cable between two hosts, for kernels without netem.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::Host;

pub(crate) struct Wire {
    loss_percent: Arc<AtomicU8>,
}

/// A TUN device that is the host's `cable`.
#[allow(unsafe_code)]
fn end(host: &Host, address: &str) -> File {
    let namespace = File::open(format!("/run/netns/{}", host.0)).expect("the namespace");
    let open = move || {
        rustix::thread::move_into_link_name_space(std::os::fd::AsFd::as_fd(&namespace), None).expect("root");
        let (device, mut request) =
            (File::options().read(true).write(true).open("/dev/net/tun").expect("TUN"), [0_u8; 40]);
        request[..5].copy_from_slice(b"cable");
        request[16..18].copy_from_slice(&((libc::IFF_TUN | libc::IFF_NO_PI) as u16).to_ne_bytes());
        // SAFETY: `request` has the size and layout of a `struct ifreq` with a name and flags.
        assert_eq!(unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) }, 0);
        device
    };
    let device = std::thread::spawn(open).join().expect("a device");
    host.sh(&format!("ip address add {address}/24 dev cable; ip link set cable txqueuelen 10000 up"));
    device
}

impl Wire {
    /// Two hosts at 192.0.2.1 and 192.0.2.2.
    pub(crate) fn between_new_hosts(round_trip: Duration) -> (Self, [Host; 2]) {
        let (hosts, loss_percent) = ([Host::new(), Host::new()], Arc::new(AtomicU8::new(0)));
        let ends = Arc::new([end(&hosts[0], "192.0.2.1"), end(&hosts[1], "192.0.2.2")]);
        for side in 0..2 {
            let (ends, loss, mut random) =
                (ends.clone(), Arc::downgrade(&loss_percent), fastrand::Rng::with_seed(side as u64));
            std::thread::spawn(move || {
                let (mut flying, mut buffer) = (VecDeque::<(Instant, Vec<u8>)>::new(), [0; 2048]);
                while let Some(loss) = loss.upgrade().map(|loss| loss.load(Ordering::Relaxed)) {
                    let wait = flying
                        .front()
                        .map_or(Duration::from_millis(100), |(due, _)| due.saturating_duration_since(Instant::now()));
                    if poll(&mut [PollFd::new(&ends[side], PollFlags::IN)], wait.try_into().ok().as_ref()) == Ok(1) {
                        let Ok(length) = (&ends[side]).read(&mut buffer) else { return };
                        flying.extend(
                            (random.u8(..100) >= loss)
                                .then(|| (Instant::now() + round_trip / 2, buffer[..length].to_vec())),
                        );
                    }
                    while let Some((_, packet)) = flying.pop_front_if(|(due, _)| *due <= Instant::now()) {
                        let _ = (&ends[1 - side]).write(&packet);
                    }
                }
            });
        }
        (Self { loss_percent }, hosts)
    }

    /// In each direction.
    pub(crate) fn lose(&self, percent: u8) {
        self.loss_percent.store(percent, Ordering::Relaxed);
    }
}
