//! An open run with a cut of it, and saved clocks.

use std::path::{Path, PathBuf};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use trace_convert::export::table::Rows;
use trace_convert::export::{self, Format, Target};
use trace_convert::render::{self, Form};
use trace_convert::{Cut, Filter, Options, RankSet, Selection, clock};

use crate::errors::{self, Failure};
use crate::files;
use crate::stream::Table;
use crate::worker::{Cancel, wait_for, wait_for_output};

#[pyclass(frozen, module = "trace_convert._native")]
pub struct SavedClocks(clock::Saved);

#[pymethods]
impl SavedClocks {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        wait_for(py, |_| Ok(Self(clock::Saved::read(path)?)))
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
}

impl Run {
    /// What the cut keeps. Work on it stops once `cancel` is set.
    pub fn selection(&self, cancel: Option<&Cancel>) -> trace_convert::Result<Selection> {
        let callback = cancel.cloned().unwrap_or_default().callback();
        self.whole.with_progress(callback).select(&self.cut)
    }

    /// Makes of `work` a job that another thread can do.
    fn job<T, W>(&self, work: W) -> impl FnOnce(&Cancel) -> Result<T, Failure> + Send + use<T, W>
    where
        W: FnOnce(&Selection, &Cancel) -> trace_convert::Result<T> + Send,
    {
        let run = self.clone();
        move |cancel| Ok(work(&run.selection(Some(cancel))?, cancel)?)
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
        let (run, warnings) = wait_for(py, move |cancel| {
            let whole = options.progress(cancel.callback()).open(paths)?;
            let warnings = whole.select(&cut)?.warnings();
            Ok((Self { whole, cut }, warnings))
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
        Ok(Self { whole: self.whole.clone(), cut })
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
        let job = self.job(move |selection, cancel| match target.format {
            Format::Otf2 => selection.export_archive(&options, &path),
            _ => files::replace(&path, selection.trace(), cancel, |file| match overview {
                true => Ok(selection.export_overview(&options, file)?.warnings().clone()),
                false => selection.export_seekable(&options, file),
            }),
        });
        errors::warn(py, &wait_for_output(py, job)?)
    }

    fn save_clocks(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let job = self.job(move |selection, cancel| {
            let run = selection.run();
            files::replace(&path, run.trace(), cancel, |file| run.save_clocks(file))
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
