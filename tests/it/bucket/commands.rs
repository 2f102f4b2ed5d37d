//! The binary, and an S3 server on loopback that has no bucket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::api::running::Home;

struct NoBuckets {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl NoBuckets {
    fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = requests.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                counted.fetch_add(1, Relaxed);
                Self::answer(&client).ok();
            }
        });
        Self { url, requests }
    }

    fn answer(mut client: &TcpStream) -> std::io::Result<()> {
        let mut request = BufReader::new(client);
        let head = (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let length = length.last().unwrap_or(0);
        std::io::copy(&mut request.take(length), &mut std::io::sink())?;
        let body = "<Error><Code>NoSuchBucket</Code></Error>";
        let head = "HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length";
        write!(client, "{head}: {}\r\n\r\n{body}", body.len())
    }

    /// A command that has this server's address and keys in its environment, and nothing else.
    fn command(&self, home: &Home, args: &[&str]) -> Command {
        let mut command = home.command(args);
        command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
        command.env("AWS_ENDPOINT_URL_S3", &self.url);
        command
    }
}

fn complaint(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn home_with(keys: &str) -> Home {
    Home::with(&[("config.yml", &format!("bucket: {{url: 's3://metrics/p', {keys}}}"))])
}

#[test]
fn the_configured_endpoint_beats_the_environments_and_a_missing_bucket_is_named() {
    let (configured, other) = (NoBuckets::start(), NoBuckets::start());
    let home = home_with(&format!("endpoint: '{}'", configured.url));
    let complaint = complaint(&mut other.command(&home, &["--config.file=config.yml"]));
    assert!(complaint.contains("s3://metrics/p/lease: the bucket does not exist"), "{complaint}");
    assert_eq!(other.requests.load(Relaxed), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_missing_ca_store_is_named() {
    let (s3, home) = (NoBuckets::start(), home_with(""));
    home.put("certificates/none.pem", "");
    let mut command = s3.command(&home, &["--config.file=config.yml"]);
    command.envs([("SSL_CERT_FILE", "certificates/none.pem"), ("SSL_CERT_DIR", "certificates")]);
    let complaint = complaint(&mut command);
    assert!(complaint.contains("No CA certificates"), "{complaint}");
}

#[test]
fn a_url_is_never_taken_for_a_folder() {
    let (s3, home) = (NoBuckets::start(), Home::with(&[]));
    drop(Fixture::with(|options| options.folder = home.path("data")));
    for (url, cause) in [
        ("s3://b/p", "the bucket does not exist"),
        ("s3:/b/p", "expected s3://"),
        ("ftp://b/p", "expected s3://"),
    ] {
        for args in [&["backup", url][..], &["restore", url, "--storage.tsdb.path=new"]] {
            let complaint = complaint(&mut s3.command(&home, args));
            assert!(complaint.contains(cause), "{complaint}");
        }
    }
    assert_eq!(home.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_standby_stops_when_it_is_told_to() {
    let (s3, home) = (NoBuckets::start(), home_with("standby: true"));
    let mut command = s3.command(&home, &["--config.file=config.yml"]);
    let mut standby = command.stderr(Stdio::null()).spawn().unwrap();
    eventually("it to look at the lease", || s3.requests.load(Relaxed) > 0);
    kill_process(Pid::from_child(&standby), Signal::TERM).unwrap();
    assert!(standby.wait().unwrap().success());
}
