//! What the program tells its user, on standard error.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trace_convert::Progress;
use trace_convert::text::printable;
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
        let shown = Mutex::new(None::<ProgressBar>);
        move |Progress { stage, done, total, .. }| {
            let mut shown = shown.lock().unwrap_or_else(PoisonError::into_inner);
            if self.quiet || done == total {
                *shown = None;
            } else {
                let bar = shown.get_or_insert_with(new_bar);
                bar.set_message(stage.to_string());
                bar.set_length(total);
                bar.set_position(done);
            }
            ControlFlow::Continue(())
        }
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

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {percent:>3}% {eta:>4}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear)
}

fn print_line(line: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}
