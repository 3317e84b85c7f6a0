//! A progress bar over the bytes of input files. It appears only on a terminal, and after a delay.

use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const SHOW_AFTER: Duration = Duration::from_millis(700);

pub(super) struct Progress(ProgressBar);

impl Progress {
    pub fn new<'a>(activity: &'static str, files: impl IntoIterator<Item = &'a Path>) -> Self {
        let size = |file: &Path| {
            file.metadata()
                .ok()
                .filter(|metadata| metadata.is_file())
                .map(|metadata| metadata.len())
        };
        let total: Option<u64> = files.into_iter().map(size).sum();
        let template = match total {
            Some(_) => "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "{msg} {spinner} {bytes}, {bytes_per_sec}",
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        Self(
            bar.with_style(style)
                .with_message(activity)
                .with_finish(ProgressFinish::AndClear),
        )
    }

    pub fn advance(&self, bytes: usize) {
        if self.0.is_hidden() && self.0.elapsed() > SHOW_AFTER {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.inc(bytes as u64);
    }

    /// Hides the bar while `write` prints to the terminal.
    pub fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}
