//! Categories: the kinds of state and of instant that a trace defines.

use crate::Color;
use crate::cargo::CargoFormat;
use crate::mpi::{Function, Operation};

/// A category's position in [`Trace::categories`](crate::Trace::categories).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CategoryId(pub(crate) u32);

impl CategoryId {
    /// The position, for tables with an entry for each category.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Whether a category's occurrences take time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// They have a start and an end.
    State,
    /// They happen at one time.
    Instant,
}

/// What a state is for, in a trace that knows [`Fact::Overlap`](crate::Fact::Overlap).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purpose {
    /// It is this step of the main loop. All ranks give a step the same number.
    Step(u64),
    /// The program has marked a stretch of its code.
    Annotation,
    /// The host computes, or gives a device work.
    Operator,
    /// The host hands a call to the thread or stream that makes it, or waits for its end.
    Handover,
    /// A device computes.
    Kernel,
    /// A device copies or fills memory.
    Copy,
}

/// A kind of state or of instant, with its name and look.
#[derive(Clone, Debug, PartialEq)]
pub struct Category {
    pub(crate) name: String,
    shape: Shape,
    function: Option<Function>,
    pub(crate) group: Option<String>,
    pub(crate) purpose: Option<Purpose>,
    pub(crate) color: Color,
    pub(crate) format: CargoFormat,
    pub(crate) number: Option<i32>,
    pub(crate) clog2_events: Option<[i32; 2]>,
}

impl Category {
    /// A category with no cargo and no numbers. Without a colour it gets one made from its name.
    pub(crate) fn new(shape: Shape, name: String, color: Option<Color>) -> Self {
        let function = Function::named(&name).filter(|_| shape == Shape::State);
        let color = color.unwrap_or_else(|| {
            Color::spread(name.bytes().map(u32::from).fold(0, u32::wrapping_add))
        });
        Self {
            name,
            shape,
            function,
            group: None,
            purpose: None,
            color,
            format: CargoFormat::default(),
            number: None,
            clog2_events: None,
        }
    }

    /// Makes it a call that does what `function` does, or no call, whatever its name says.
    pub(crate) fn acting_as(self, function: Option<Function>) -> Self {
        Self { function, ..self }
    }

    /// The name. Bytes that were not UTF-8 have become U+FFFD.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tracer's own word for a class of categories, such as PyTorch's `cpu_op` or `kernel`.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// What the state is for, if the trace says.
    #[inline]
    pub fn purpose(&self) -> Option<Purpose> {
        self.purpose
    }

    /// Whether this is a state or an instant.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The MPI function that the state is a call of, if any. A call of another library, such as NCCL,
    /// has the function that does the same.
    #[inline]
    pub fn function(&self) -> Option<Function> {
        self.function
    }

    /// What that function does.
    #[inline]
    pub fn operation(&self) -> Option<Operation> {
        self.function.map(Function::operation)
    }

    /// Whether the state is an MPI call, and not the program's own or the tracer's.
    #[inline]
    pub fn is_mpi(&self) -> bool {
        self.function.is_some()
    }

    /// The colour that the trace gives, or else a default.
    pub fn color(&self) -> Color {
        self.color
    }

    /// How to read the cargo.
    #[inline]
    pub fn format(&self) -> &CargoFormat {
        &self.format
    }

    /// The state id or category index in the file, if it has one. It need not be unique.
    pub fn number(&self) -> Option<i32> {
        self.number
    }

    /// In a CLOG2 trace, the numbers of the start and end events. An instant has its own twice.
    pub fn clog2_events(&self) -> Option<[i32; 2]> {
        self.clog2_events
    }
}
