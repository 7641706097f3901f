//! An open run with a cut of it, and saved clocks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use trace_convert::export::table::Rows;
use trace_convert::export::{self, Format, PendingArchive, Target};
use trace_convert::render::{self, Form};
use trace_convert::{Cut, Filter, Options, RankSet, Selection, clock};

use crate::errors::{self, Failure};
use crate::faults::{lost_pages, unless_cut};
use crate::files;
use crate::stream::Table;
use crate::worker::{Cancel, wait_for, wait_for_output};

/// How often the inputs are opened before a file that keeps shrinking is an error.
const ATTEMPTS: usize = 8;

/// It comes with its file.
#[pyclass(frozen, module = "trace_convert._native")]
pub struct SavedClocks(clock::Saved, PathBuf);

#[pymethods]
impl SavedClocks {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        wait_for(py, |_| Ok(Self(clock::Saved::read(&path)?, std::path::absolute(path)?)))
    }

    fn event_counts(&self) -> Vec<(u32, u64)> {
        self.0.event_counts().collect()
    }
}

#[pyclass(frozen, module = "trace_convert._native")]
#[derive(Clone)]
pub struct Run {
    whole: trace_convert::Run,
    cut: Cut,
    /// The file of the saved clocks that it applies.
    saved_clocks: Option<PathBuf>,
    /// Whether a part of its files is gone, and reads as zeros from now on.
    has_lost_pages: Arc<AtomicBool>,
}

impl Run {
    /// What the cut keeps. Work on it stops once `cancel` is set.
    pub fn selection(&self, cancel: Option<&Cancel>) -> trace_convert::Result<Selection> {
        let callback = cancel.cloned().unwrap_or_default().callback();
        self.whole.with_progress(callback).select(&self.cut)
    }

    /// Does `work`, which reads the run, unless that has lost a part of its files or does meanwhile.
    pub fn read<T>(&self, work: impl FnOnce() -> trace_convert::Result<T>) -> Result<T, Failure> {
        let is_sound = !self.has_lost_pages.load(Ordering::SeqCst);
        let Some(outcome) = is_sound.then(|| unless_cut(work)).flatten() else {
            self.has_lost_pages.store(true, Ordering::SeqCst);
            return Err(Failure::cut_short());
        };
        Ok(outcome?)
    }

    /// Makes of `work` a job that another thread can do.
    fn job<T, W>(&self, work: W) -> impl FnOnce(&Cancel) -> Result<T, Failure> + Send + use<T, W>
    where
        W: FnOnce(&Selection, &Cancel) -> trace_convert::Result<T> + Send,
    {
        let run = self.clone();
        move |cancel| run.read(|| work(&run.selection(Some(cancel))?, cancel))
    }
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
impl Run {
    #[new]
    fn open(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        repairs: bool,
        saved: Option<&Bound<'_, SavedClocks>>,
        ranks: Option<Vec<u32>>,
        threads: Option<usize>,
        temp_dir: Option<PathBuf>,
        mmap: bool,
    ) -> PyResult<Self> {
        let (mut options, mut cut) = (Options::new(), Cut::new());
        options.clock(if repairs { clock::Mode::Auto } else { clock::Mode::Recorded }).mmap(mmap);
        threads.map(|threads| options.threads(threads));
        temp_dir.map(|folder| options.temp_dir(folder));
        let ranks = ranks.map(RankSet::from_iter);
        saved.map(|saved| options.saved_clocks(saved.get().0.clone(), ranks.clone()));
        cut.ranks(ranks);
        let saved_clocks = saved.map(|saved| saved.get().1.clone());
        let (run, warnings) = wait_for(py, move |cancel| {
            options.progress(cancel.callback());
            // A log may shrink when its job ends.
            let opened = (0..ATTEMPTS).find_map(|_| unless_cut(|| options.open(&paths)));
            let whole = opened.ok_or_else(Failure::cut_short)??;
            let warnings = whole.select(&cut)?.warnings();
            Ok((Self { whole, cut, saved_clocks, has_lost_pages: Arc::default() }, warnings))
        })?;
        errors::warn(py, &warnings).map(|()| run)
    }

    fn select(
        &self,
        ranks: Option<Vec<u32>>,
        start: Option<f64>,
        end: Option<f64>,
    ) -> Result<Self, Failure> {
        let mut cut = Cut::new();
        cut.ranks(ranks.map(RankSet::from_iter)).from(start).until(end);
        cut.check(self.whole.trace())?;
        Ok(Self { cut, ..self.clone() })
    }

    fn ranks(&self) -> Result<Vec<u32>, Failure> {
        Ok(self.selection(None)?.ranks().map(|rank| rank.number()).collect())
    }

    fn origin(&self) -> f64 {
        self.whole.origin().seconds()
    }

    fn describe_clocks(&self) -> String {
        self.whole.describe_clocks()
    }

    fn table(&self, rows: &str, waits: bool, halves: bool) -> PyResult<Table> {
        let rows = match rows {
            "rows" => Rows::All,
            "states" => Rows::States,
            "messages" => Rows::Messages,
            "events" => Rows::Events,
            "waits" => Rows::Waits,
            _ => return Err(PyValueError::new_err(format!("there is no table {rows:?}"))),
        };
        Ok(Table::new(self, rows, waits, halves)?)
    }

    /// As JSON.
    fn info(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let job = self.job(|selection, _| {
            let mut json = Vec::new();
            render::info(&selection.info()?, Form::Json, &mut json)?;
            Ok(json)
        });
        wait_for(py, job)
    }

    /// As JSON, as text and as a page.
    fn report(&self, py: Python<'_>, verbose: bool) -> PyResult<[Vec<u8>; 3]> {
        let job = self.job(move |selection, _| {
            let (report, mut forms) = (selection.report()?, <[Vec<u8>; 3]>::default());
            for (form, bytes) in [Form::Json, Form::Text, Form::Html].into_iter().zip(&mut forms) {
                render::report(&report, form, verbose, bytes)?;
            }
            Ok((forms, report.warnings().clone()))
        });
        let (forms, warnings) = wait_for(py, job)?;
        errors::warn(py, &warnings).map(|()| forms)
    }

    fn export(
        &self,
        py: Python<'_>,
        path: PathBuf,
        waits: bool,
        halves: bool,
        overview: bool,
        include: Vec<String>,
        exclude: Vec<String>,
        min_duration: f64,
    ) -> PyResult<()> {
        let (target, mut filter) = (target_of(&path)?, Filter::new());
        if overview && (halves || !target.format.is_perfetto()) {
            return Err(PyValueError::new_err("an overview is .pftrace or .json, without halves"));
        }
        include.iter().for_each(|pattern| _ = filter.include(pattern));
        exclude.iter().for_each(|pattern| _ = filter.exclude(pattern));
        filter.min_duration(min_duration);
        let mut options = export::Options::new(target);
        options.waits(waits).halves(halves).filter(filter);
        let saved = self.saved_clocks.clone();
        let job = self.job(move |selection, cancel| match target.format {
            Format::Otf2 => {
                let (pending, lost) = (PendingArchive::new(selection, &path)?, lost_pages());
                let warnings = selection.export_archive(&options, pending.staged_anchor())?;
                if lost_pages() != lost {
                    return Err(trace_convert::Error::cancelled());
                }
                pending.commit().map(|()| warnings)
            }
            _ => files::replace(&path, selection.trace(), saved, cancel, |file| match overview {
                true => Ok(selection.export_overview(&options, file)?.warnings().clone()),
                false => selection.export_seekable(&options, file),
            }),
        });
        errors::warn(py, &wait_for_output(py, job)?)
    }

    fn save_clocks(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let saved = self.saved_clocks.clone();
        let job = self.job(move |selection, cancel| {
            let run = selection.run();
            files::replace(&path, run.trace(), saved, cancel, |file| run.save_clocks(file))
        });
        wait_for_output(py, job)
    }
}

/// The format and the compression that a file's name asks for.
fn target_of(path: &Path) -> PyResult<Target> {
    let (bare, compression) = Target::strip_compression(path);
    let named = bare.extension().and_then(|extension| extension.to_str()?.parse::<Target>().ok());
    named.map(|named| Target::new(named.format, compression)).ok_or_else(|| {
        let (path, formats) = (path.display(), Format::list());
        PyValueError::new_err(format!(
            "cannot tell a format from {path}; end it in one of {formats}"
        ))
    })
}
