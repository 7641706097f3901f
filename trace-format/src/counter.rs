//! Counters: quantities that a tracer measures as the program runs, such as cycles or watts.

/// A counter's position in [`Trace::counters`](crate::Trace::counters), the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CounterId(pub(crate) u32);

impl CounterId {
    /// The position, for tables with an entry for each counter.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A quantity that is measured.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub(crate) name: String,
    pub(crate) unit: String,
    pub(crate) is_cumulative: bool,
}

impl Counter {
    /// The name, such as `PAPI_TOT_CYC`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The unit of its values, which is empty for a plain count.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// Whether the trace says that each value is a total since the start of the run.
    pub fn is_cumulative(&self) -> bool {
        self.is_cumulative
    }
}

/// One value of a counter. That of a whole process or host is placed on the rank's first thread.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// What was measured.
    pub counter: CounterId,
    /// The value, in the counter's unit.
    pub value: f64,
}
