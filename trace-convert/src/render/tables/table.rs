//! A table of text, and the forms of its numbers.

use crate::analysis::Report;
use crate::analysis::numbers::percent;

pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    /// How many columns at the left hold words and not numbers.
    pub labels: usize,
    /// Whether the last column holds words too.
    pub ends_in_words: bool,
    pub rows: Vec<Vec<String>>,
    /// How many more rows `--verbose` would show.
    pub left_out: usize,
}

macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use cells;

/// Makes the tables of a report, each with at most `limit` rows.
#[derive(Clone, Copy)]
pub struct Maker<'a> {
    pub report: &'a Report,
    pub limit: usize,
}

impl Table {
    /// A column that is empty in every row is left out.
    pub fn new(title: &str, columns: &[&str], mut rows: Vec<Vec<String>>) -> Self {
        let mut columns: Vec<_> = columns.iter().map(ToString::to_string).collect();
        for column in (0..columns.len()).rev() {
            if rows.iter().all(|row| row[column].is_empty()) {
                columns.remove(column);
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        Self {
            title: title.to_owned(),
            columns,
            labels: 1,
            ends_in_words: false,
            rows,
            left_out: 0,
        }
    }
}

impl Maker<'_> {
    pub fn table<T>(
        &self,
        title: &str,
        columns: &[&str],
        items: impl IntoIterator<Item = T>,
        row: impl FnMut(T) -> Vec<String>,
    ) -> Table {
        let mut items = items.into_iter();
        let rows = items.by_ref().take(self.limit).map(row).collect();
        Table { left_out: items.count(), ..Table::new(title, columns, rows) }
    }

    pub fn app_percent(&self, seconds: f64) -> String {
        fixed(percent(seconds, self.report.task_time.app_time_s.total))
    }
}

/// Four significant digits, without an exponent and with at most six decimals.
pub fn digits(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    format!("{value:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize)
}

pub fn ms(seconds: f64) -> String {
    digits(seconds * 1e3)
}

pub fn seconds(seconds: f64) -> String {
    format!("{seconds:.6}")
}

pub fn fixed(value: f64) -> String {
    format!("{value:.2}")
}

pub fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
