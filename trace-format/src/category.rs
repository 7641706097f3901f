//! Categories: the kinds of state and of instant that a trace defines.

use crate::Color;
use crate::cargo::CargoFormat;
use crate::mpi::{Flow, Form, Function, Operation};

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

/// What a state means to MPI, as told by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// No MPI call: the program's own state, or the tracer's.
    User,
    /// `MPI_Barrier`.
    Barrier,
    /// A collective in which every rank needs data from every rank, such as `MPI_Allreduce`.
    AllToAll,
    /// A collective in which every rank needs data from the root: `MPI_Bcast`, `MPI_Scatter`.
    FromRoot,
    /// A collective in which the root needs data from every rank: `MPI_Reduce`, `MPI_Gather`.
    ToRoot,
    /// `MPI_Start` or `MPI_Startall`, whose sends MPE logs after they have left.
    Start,
    /// Any other MPI call.
    Call,
}

impl Role {
    fn of(function: Option<Function>) -> Self {
        let Some(function) = function else { return Self::User };
        let (is_blocking, is_even) =
            (function.form() == Form::Blocking, !function.has_varying_counts());
        match function.operation() {
            Operation::Start => Self::Start,
            Operation::Collective(flow) if is_blocking => match flow {
                Flow::Barrier => Self::Barrier,
                Flow::AllToAll => Self::AllToAll,
                Flow::FromRoot if is_even => Self::FromRoot,
                Flow::ToRoot if is_even => Self::ToRoot,
                _ => Self::Call,
            },
            _ => Self::Call,
        }
    }

    /// Whether the state is an MPI call of any kind.
    #[inline]
    pub fn is_mpi(self) -> bool {
        self != Self::User
    }
}

/// A kind of state or of instant, with its name and look.
#[derive(Clone, Debug, PartialEq)]
pub struct Category {
    name: String,
    shape: Shape,
    function: Option<Function>,
    role: Role,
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
            role: Role::of(function),
            color,
            format: CargoFormat::default(),
            number: None,
            clog2_events: None,
        }
    }

    /// The name. Bytes that were not UTF-8 have become U+FFFD.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this is a state or an instant.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The MPI function that the state is a call of, if any.
    #[inline]
    pub fn function(&self) -> Option<Function> {
        self.function
    }

    /// What the state means to MPI, in fewer kinds than [`Self::function`] tells apart.
    #[inline]
    pub fn role(&self) -> Role {
        self.role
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
