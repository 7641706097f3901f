//! Writing a merged file.

use std::io::Write;
use std::ops::RangeInclusive;

use super::record::section;
use super::{Arrow, Description, Interval};
use crate::legacy::frames::Sink;
use crate::{ByteOrder, Error, ErrorKind, Result};

/// Writes an RLOG file, which is complete after [`Self::finish`]. It does no buffering.
///
/// A section starts with its length, so its entries are counted beforehand and then given one by
/// one. MPICH's tools expect the arrows first, by the later of their times, and then the intervals
/// of each rank, by level and within that by their ends.
#[derive(Debug)]
pub struct Writer<W> {
    sink: Sink<W>,
    section: i32,
    /// The entries that the current section still lacks.
    owed: u64,
}

impl<W: Write> Writer<W> {
    /// Starts a file. The last of `ranks` must get a section, or the file will seem cut.
    ///
    /// # Errors
    ///
    /// If the descriptions pass a section's limit of 2 GiB, or `out` fails.
    pub fn new(
        out: W,
        order: ByteOrder,
        ranks: RangeInclusive<i32>,
        descriptions: &[Description<'_>],
    ) -> Result<Self> {
        let mut writer = Self { sink: Sink { out, order }, section: section::HEADER, owed: 0 };
        writer.sink.i32s([section::HEADER, 8, *ranks.start(), *ranks.end()])?;
        let count = descriptions.len() as u64;
        writer.begin(section::DESCRIPTIONS, 0, count, Description::LENGTH, "descriptions")?;
        for description in descriptions {
            writer.pay(section::DESCRIPTIONS)?;
            writer.sink.put(Description::LENGTH, |f| description.encode(f))?;
        }
        Ok(writer)
    }

    /// Starts the section for `count` arrows.
    ///
    /// # Errors
    ///
    /// If they pass a section's limit of 2 GiB, the last section lacks entries, or the output fails.
    pub fn begin_arrows(&mut self, count: u64) -> Result<()> {
        self.begin(section::ARROWS, 0, count, Arrow::LENGTH, "messages")
    }

    /// Starts the section of a rank that has `counts` intervals at its levels, outermost first.
    ///
    /// # Errors
    ///
    /// As for [`Self::begin_arrows`].
    pub fn begin_rank(&mut self, rank: i32, counts: &[u64]) -> Result<()> {
        let total = counts.iter().copied().fold(0, u64::saturating_add);
        let what = format!("states of rank {rank}");
        self.begin(section::INTERVALS, 8 + 4 * counts.len(), total, Interval::LENGTH, &what)?;
        self.sink.i32s([rank, counts.len() as i32])?;
        counts.iter().try_for_each(|&count| self.sink.i32s([count as i32]))
    }

    /// Adds an arrow.
    ///
    /// # Errors
    ///
    /// If it was not counted in [`Self::begin_arrows`], or the output fails.
    #[inline]
    pub fn write_arrow(&mut self, arrow: &Arrow) -> Result<()> {
        self.pay(section::ARROWS)?;
        self.sink.put(Arrow::LENGTH, |f| arrow.encode(f))
    }

    /// Adds an interval.
    ///
    /// # Errors
    ///
    /// If it was not counted in [`Self::begin_rank`], or the output fails.
    #[inline]
    pub fn write_interval(&mut self, interval: &Interval) -> Result<()> {
        self.pay(section::INTERVALS)?;
        self.sink.put(Interval::LENGTH, |f| interval.encode(f))
    }

    /// Returns the output, flushed.
    ///
    /// # Errors
    ///
    /// If the last section lacks entries, or the output fails.
    pub fn finish(self) -> Result<W> {
        if self.owed > 0 { Err(miscounted()) } else { self.sink.finish() }
    }

    fn begin(
        &mut self,
        section: i32,
        head: usize,
        count: u64,
        each: usize,
        what: &str,
    ) -> Result<()> {
        if self.owed > 0 {
            return Err(miscounted());
        }
        let length = count.saturating_mul(each as u64).saturating_add(head as u64);
        let length = i32::try_from(length).map_err(|_| {
            let most = (i32::MAX as usize).saturating_sub(head) / each;
            let message = format!(
                "the {count} {what} pass the 2 GiB limit of an RLOG section, which holds {most}; \
                 write a part of the trace, or another format"
            );
            Error::new(ErrorKind::Limit, message)
        })?;
        (self.section, self.owed) = (section, count);
        self.sink.i32s([section, length])
    }

    #[inline]
    fn pay(&mut self, section: i32) -> Result<()> {
        let owed = self.owed.checked_sub(1).filter(|_| self.section == section);
        self.owed = owed.ok_or_else(miscounted)?;
        Ok(())
    }
}

fn miscounted() -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        "an RLOG section was not given the entries that it began with",
    )
}
