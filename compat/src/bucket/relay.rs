//! A relay on loopback that makes a server slow, or cuts it off.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

#[derive(Default)]
pub struct Conditions {
    /// Added to each request.
    pub delay_millis: AtomicU64,
    pub is_down: AtomicBool,
    /// If not zero, it goes down once so many more bytes have been sent to the server.
    pub bytes_until_down: AtomicU64,
}

/// Relays to `server` until the program ends.
pub fn start(server: SocketAddr) -> io::Result<(SocketAddr, Arc<Conditions>)> {
    let (listener, conditions) =
        (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, Arc::<Conditions>::default());
    let (address, shared) = (listener.local_addr()?, conditions.clone());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let conditions = shared.clone();
            // Connections that break are what it is for.
            thread::spawn(move || relay(&client, &TcpStream::connect(server)?, &conditions));
        }
    });
    Ok((address, conditions))
}

fn relay(client: &TcpStream, server: &TcpStream, conditions: &Conditions) -> io::Result<()> {
    let awaits_answer = AtomicBool::new(false);
    let copy = |mut from: &TcpStream, mut to: &TcpStream, before_write: &dyn Fn(u64)| {
        let mut buffer = vec![0; 64 << 10];
        to.set_nodelay(true)?;
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            before_write(length as u64);
            if conditions.is_down.load(Relaxed) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both))
    };
    thread::scope(|threads| {
        threads.spawn(|| {
            copy(client, server, &|length| {
                awaits_answer.store(true, Relaxed);
                let spend = |left: u64| (left > 0).then(|| left.saturating_sub(length));
                if conditions
                    .bytes_until_down
                    .try_update(Relaxed, Relaxed, spend)
                    .is_ok_and(|left| left <= length)
                {
                    conditions.is_down.store(true, Relaxed);
                }
            })
        });
        copy(server, client, &|_| {
            if awaits_answer.swap(false, Relaxed) {
                thread::sleep(Duration::from_millis(conditions.delay_millis.load(Relaxed)));
            }
        })
    })
}
