//! nginx in front of promgrid, under a prefix and with a password, as docs/page.md has it.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

use crate::peers::{Launch, Program, Server, free_port};

const PREFIX: &str = "/tools/promgrid";
const USER: &str = "operator";
const PASSWORD: &str = "open-sesame";

pub struct Proxy {
    server: Server,
    _folder: TempDir,
}

impl Proxy {
    pub fn before(upstream: &Server) -> Result<Self> {
        let (folder, port, upstream) = (TempDir::new()?, free_port()?, upstream.url());
        let spills = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        // With no master process, one signal ends all of it.
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{
              access_log off; {spills}
              server {{
                listen 127.0.0.1:{port};
                location {PREFIX}/ {{
                  auth_basic promgrid;
                  auth_basic_user_file users;
                  proxy_set_header Host $http_host;
                  proxy_set_header Authorization \"\";
                  proxy_pass {upstream}/;
                }}
                location = /favicon.ico {{ return 204; }}
              }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), config)?;
        fs::write(folder.path().join("users"), format!("{USER}:{{PLAIN}}{PASSWORD}\n"))?;
        let flags = ["-e", "stderr", "-c", "nginx.conf", "-p", &folder.path().to_string_lossy()]
            .map(String::from);
        let launch = Launch::new(Program::Nginx).args(flags).port(port);
        let server = launch.ready_when_listening().start()?;
        Ok(Self { server, _folder: folder })
    }

    /// Where the page is.
    pub fn url(&self) -> String {
        format!("{}{PREFIX}", self.server.url())
    }

    /// A browser that has been here once sends the password by itself.
    pub fn url_with_password(&self) -> String {
        self.url().replace("://", &format!("://{USER}:{PASSWORD}@"))
    }
}
