//! What the program tells its user, on standard error.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trace_convert::text::printable;
use trace_convert::{Progress, Stage};
use trace_format::Warnings;

#[derive(Clone, Copy, Debug)]
pub struct Console {
    quiet: bool,
}

impl Console {
    pub fn new(quiet: bool) -> Self {
        Self { quiet }
    }

    /// Draws the library's progress as a bar, which shows only on a terminal and clears itself.
    pub fn progress(self) -> impl Fn(Progress) -> ControlFlow<()> + Send + Sync {
        let shown = Mutex::new(None::<(Stage, ProgressBar)>);
        move |Progress { stage, done, total, .. }| {
            let mut shown = shown.lock().unwrap_or_else(PoisonError::into_inner);
            // Of two stages that run side by side, the first keeps the bar until it ends.
            if !self.quiet && shown.as_ref().is_none_or(|shown| shown.0 == stage) {
                let (_, bar) = shown.get_or_insert_with(|| (stage, new_bar(stage, total)));
                bar.set_position(done);
                shown.take_if(|_| done == total);
            }
            ControlFlow::Continue(())
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet
    }

    pub fn say(&self, line: &str) {
        if !self.quiet {
            print_line(line);
        }
    }

    /// Says what matters even with `--quiet`.
    pub fn tell(&self, line: &str) {
        print_line(line);
    }

    pub fn warn(&self, warnings: &Warnings) {
        warnings.iter().for_each(|warning| print_line(&format!("warning: {warning}")));
    }

    pub fn error(&self, error: &anyhow::Error) {
        print_line(&format!("error: {error:#}"));
    }
}

fn new_bar(stage: Stage, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {percent:>3}% {eta:>4}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total)
        .with_style(style)
        .with_message(stage.to_string())
        .with_finish(ProgressFinish::AndClear)
}

fn print_line(line: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}
