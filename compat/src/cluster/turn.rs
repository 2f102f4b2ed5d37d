//! One server's turn, and the folder that keeps its data, times and answers.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use promgrid::cli::client::{Reply, Response};
use promgrid::dashboard::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::load::{Recipe, Resources};
use super::panels::key;
use crate::bench::{Contender, fastest};
use crate::peers::Server;

pub struct Turn {
    contender: Contender,
    recipe: Recipe,
    folder: PathBuf,
    server: Option<Server>,
    pub record: Record,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// There once the history is loaded.
    pub resources: Option<Resources>,
    /// By the request's [`key`].
    answers: BTreeMap<String, Answer>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Answer {
    /// The name of the file that holds the reply.
    number: usize,
    status: u16,
    seconds: f64,
    has_data: bool,
}

impl Turn {
    /// Goes on from what an earlier run left in `root`.
    pub fn open(contender: Contender, recipe: Recipe, root: &Path) -> Result<Self> {
        let folder = root.join(contender.program().to_string());
        fs::create_dir_all(folder.join("replies"))?;
        let record = read_json(&folder.join("record.json"))?.unwrap_or_default();
        Ok(Self { contender, recipe, folder, server: None, record })
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// Has every request asked anew.
    pub fn forget_answers(&mut self) {
        self.record.answers.clear();
    }

    /// Starts and loads it, unless that has been done.
    pub fn server(&mut self) -> Result<&Server> {
        let server = match self.server.take() {
            Some(server) => server,
            None => self.start()?,
        };
        Ok(self.server.insert(server))
    }

    fn start(&mut self) -> Result<Server> {
        eprintln!("{}", self.contender);
        let data = self.data_folder();
        if self.record.resources.is_none() && data.exists() {
            fs::remove_dir_all(data)?;
        }
        let server = self.contender.plain_launch().folder(&self.folder).start()?;
        match self.record.resources {
            Some(_) => self.contender.settle(&server)?,
            None => self.record.resources = Some(self.recipe.load(self.contender, &server)?),
        }
        Ok(server)
    }

    /// Times, from raw samples, each request that has no answer yet.
    pub fn ask<'a>(&mut self, requests: impl IntoIterator<Item = &'a Request>) -> Result<()> {
        for request in requests {
            if self.record.answers.contains_key(&key(request)) {
                continue;
            }
            let (contender, client) = (self.contender, self.server()?.client());
            let ask = || client.query_unread(&request.text, request.when, contender.raw());
            let response =
                if contender == Contender::Prometheus { ask() } else { fastest(contender, ask) }?;
            let (number, status) = (self.record.answers.len(), response.status);
            fs::write(self.reply_file(number), &response.body)?;
            let seconds = response.elapsed.as_secs_f64();
            let has_data = response.text().contains(r#""result":[{"#);
            self.record.answers.insert(key(request), Answer { number, status, seconds, has_data });
        }
        Ok(())
    }

    /// Stops the server, and saves the record.
    pub fn finish(&mut self) -> Result<()> {
        if self.record.resources.is_none() {
            self.server()?;
        }
        if let (Some(mut server), Some(resources)) =
            (self.server.take(), &mut self.record.resources)
        {
            server.stop()?;
            (resources.raw_disk_bytes, resources.disk_bytes) =
                self.contender.disk(&server.data_folder())?;
        }
        Ok(fs::write(self.folder.join("record.json"), serde_json::to_vec(&self.record)?)?)
    }

    /// A refusal earns no time.
    pub fn seconds(&self, request: &Request) -> Option<f64> {
        let answer = self.record.answers.get(&key(request))?;
        (answer.status == 200).then_some(answer.seconds)
    }

    pub fn has_data(&self, request: &Request) -> bool {
        self.record.answers.get(&key(request)).is_some_and(|answer| answer.has_data)
    }

    pub fn reply(&self, request: &Request) -> Result<Reply> {
        let answer = self.record.answers.get(&key(request)).context("it was not asked")?;
        let (body, (headers, elapsed)) =
            (fs::read(self.reply_file(answer.number))?, Default::default());
        Reply::read(&Response { status: answer.status, headers, body, elapsed })
    }

    fn reply_file(&self, number: usize) -> PathBuf {
        self.folder.join(format!("replies/{number}.json"))
    }
}

/// Nothing if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || serde_json::from_slice(&fs::read(path)?).map_err(anyhow::Error::from);
    path.exists().then(read).transpose().with_context(|| path.display().to_string())
}
