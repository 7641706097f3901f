//! Equal stretches of the run, in which the time of many ranks is summed up.

use crate::export::perfetto::pace::Nanos;

#[derive(Clone, Copy)]
pub struct Bins {
    start: Nanos,
    end: Nanos,
    pub width: Nanos,
    pub count: usize,
}

impl Bins {
    /// At most `count` bins. The last may be shorter than the others.
    pub fn new([start, end]: [Nanos; 2], count: usize) -> Self {
        let length = end.saturating_sub(start).max(1);
        let width = length.div_ceil(count.max(1) as u64);
        Self { start, end: start + length, width, count: length.div_ceil(width) as usize }
    }

    /// The bin of a time. The first and the last take whatever lies beyond them.
    #[inline]
    pub fn of(&self, time: Nanos) -> usize {
        ((time.saturating_sub(self.start) / self.width) as usize).min(self.count - 1)
    }

    pub fn times(&self, bin: usize) -> [Nanos; 2] {
        let start = self.start + bin as u64 * self.width;
        [start, self.end.min(start + self.width)]
    }

    /// Calls `add` with each bin that an interval touches, and the part of the interval in it.
    #[inline]
    pub fn spread(&self, [mut start, end]: [Nanos; 2], mut add: impl FnMut(usize, Nanos)) {
        let mut bin = self.of(start);
        while let edge = self.times(bin)[1]
            && edge < end
            && bin + 1 < self.count
        {
            add(bin, edge - start);
            (start, bin) = (edge, bin + 1);
        }
        add(bin, end.saturating_sub(start));
    }
}
