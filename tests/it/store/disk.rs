//! Disks that keep only what was synced, and that fail when told to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fmt, fs, io};

use promgrid::store::{DiskProxy, DiskStep};
use tempfile::TempDir;

type Perform<'a> = &'a mut dyn FnMut() -> io::Result<()>;

/// Leaves out the syncs, which a test that cuts no power need not wait for.
#[derive(Debug)]
pub struct Hasty;

impl DiskProxy for Hasty {
    fn step(&self, step: DiskStep<'_>, perform: Perform<'_>) -> io::Result<()> {
        if matches!(step, DiskStep::Sync(_) | DiskStep::SyncFolder(_)) { Ok(()) } else { perform() }
    }
}

/// The files that a crash leaves.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image(BTreeMap<OsString, Vec<u8>>);

impl Image {
    pub fn unpack(&self) -> TempDir {
        let folder = TempDir::new().unwrap();
        self.0.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        folder
    }
}

/// What becomes of a step.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Done,
    Refused,
    /// For a sync: it reports success, as if it had been taken out of the code.
    Skipped,
}

/// One folder's files, as a process sees them and as the platters hold them.
#[derive(Default)]
pub struct Platters {
    /// Files are numbered as they are created.
    names: BTreeMap<OsString, usize>,
    written: Vec<Vec<u8>>,
    synced_names: BTreeMap<OsString, usize>,
    synced: Vec<Vec<u8>>,
}

impl Platters {
    fn image(names: &BTreeMap<OsString, usize>, bytes: impl Fn(usize) -> Vec<u8>) -> Image {
        Image(names.iter().map(|(name, &file)| (name.clone(), bytes(file))).collect())
    }

    pub fn after_power_cut(&self) -> Image {
        Self::image(&self.synced_names, |file| self.synced[file].clone())
    }

    pub fn after_kill(&self) -> Image {
        Self::image(&self.names, |file| self.written[file].clone())
    }

    /// The two above, and cuts that keep some of what was not synced: any one directory entry, or
    /// all of them and each file's length, with the first or the last of its new bytes.
    pub fn after_any_crash(&self) -> Vec<Image> {
        let torn = |keep_end: bool| {
            Self::image(&self.names, |file| {
                let (mut bytes, synced) = (self.written[file].clone(), self.synced[file].len());
                let unsynced = bytes.get_mut(synced..).unwrap_or_default();
                let (start, end) = unsynced.split_at_mut(unsynced.len() / 2);
                if keep_end { start } else { end }.fill(0);
                bytes
            })
        };
        let mut images = vec![self.after_power_cut(), self.after_kill(), torn(false), torn(true)];
        for name in self.names.keys().chain(self.synced_names.keys()) {
            let mut names = self.synced_names.clone();
            names.remove(name);
            names.extend(self.names.get(name).map(|&file| (name.clone(), file)));
            if names != self.synced_names {
                images.push(Self::image(&names, |file| self.synced[file].clone()));
            }
        }
        images
    }

    fn file(&self, path: &Path) -> usize {
        self.names[path.file_name().unwrap()]
    }

    fn record(&mut self, step: DiskStep<'_>) {
        let name = |path: &Path| path.file_name().unwrap().to_owned();
        match step {
            DiskStep::Create(path) => {
                self.names.insert(name(path), self.written.len());
                self.written.push(Vec::new());
                self.synced.push(Vec::new());
            }
            DiskStep::Write(path) | DiskStep::Truncate(path) => {
                let file = self.file(path);
                self.written[file] = fs::read(path).unwrap();
            }
            DiskStep::Sync(path) => {
                let file = self.file(path);
                self.synced[file] = self.written[file].clone();
            }
            DiskStep::Rename { from, to } => {
                let file = self.names.remove(&name(from)).unwrap();
                self.names.insert(name(to), file);
            }
            DiskStep::Remove(path) => drop(self.names.remove(&name(path))),
            DiskStep::SyncFolder(_) => self.synced_names = self.names.clone(),
        }
    }

    /// A write that fails may have got halfway, and a sync that fails loses what it should write.
    fn spoil(&mut self, step: DiskStep<'_>, perform: Perform<'_>) {
        let (DiskStep::Write(path) | DiskStep::Sync(path)) = step else { return };
        let file = self.file(path);
        if let DiskStep::Write(_) = step {
            perform().unwrap();
            let bytes = fs::read(path).unwrap();
            self.written[file] = bytes[..bytes.len().midpoint(self.written[file].len())].to_vec();
        } else {
            self.written[file].iter_mut().skip(self.synced[file].len()).for_each(|byte| *byte = 0);
        }
        fs::write(path, &self.written[file]).unwrap();
    }
}

type Decide = Box<dyn FnMut(DiskStep<'_>, &Platters) -> Fate + Send>;

pub struct Simulated(Mutex<(Platters, Decide)>);

impl Simulated {
    /// `decide` is shown each step, and the disk just before it.
    pub fn new(decide: impl FnMut(DiskStep<'_>, &Platters) -> Fate + Send + 'static) -> Arc<Self> {
        Arc::new(Self(Mutex::new((Platters::default(), Box::new(decide)))))
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Platters) -> T) -> T {
        look(&self.0.lock().unwrap().0)
    }
}

impl fmt::Debug for Simulated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Simulated")
    }
}

impl DiskProxy for Simulated {
    fn step(&self, step: DiskStep<'_>, perform: Perform<'_>) -> io::Result<()> {
        let (platters, decide) = &mut *self.0.lock().unwrap();
        match decide(step, platters) {
            Fate::Done => Hasty.step(step, perform).map(|()| platters.record(step)),
            Fate::Skipped => Ok(()),
            Fate::Refused => {
                platters.spoil(step, perform);
                Err(io::ErrorKind::StorageFull.into())
            }
        }
    }
}
