//! mpiP's calls, with the text and numbers that the file holds.

/// One MPI call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub(super) rank: u32,
    pub(super) function: &'a str,
    /// The lists between the parentheses of the second line and of the third.
    pub(super) parameters: &'a str,
    pub(super) values: &'a str,
    pub(super) start: i64,
    pub(super) end: Option<i64>,
}

/// One argument of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// Its type, such as `const void`, without the star of a pointer.
    pub type_name: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its value, or the low 32 bits of a pointer.
    pub value: i32,
    /// Whether it is a pointer, whose target was not recorded.
    pub is_pointer: bool,
}

impl<'a> Call<'a> {
    /// The world rank.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The function's name, such as `MPI_Send`.
    pub fn function(&self) -> &'a str {
        self.function
    }

    /// The arguments, in the order of the function's parameters.
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'a>> + use<'a> {
        // The star is on what MPI passes by value.
        let mut stars = list(self.parameters).map(|parameter| parameter.contains('*'));
        list(self.values).filter_map(move |text| argument(text, stars.next() != Some(true)))
    }

    /// When it started, in microseconds since 1970.
    pub fn start_micros(&self) -> i64 {
        self.start
    }

    /// When it returned, unless the file stops before that.
    pub fn end_micros(&self) -> Option<i64> {
        self.end
    }
}

/// Whether each item of a list of values is an argument.
pub(super) fn are_arguments(values: &str) -> bool {
    list(values).all(|item| argument(item, false).is_some())
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim_ascii).filter(|item| !item.is_empty())
}

fn argument(text: &str, is_pointer: bool) -> Option<Argument<'_>> {
    let (declaration, value) = text.split_once('=')?;
    let (type_name, name) = declaration.rsplit_once(' ')?;
    Some(Argument { type_name, name, value: value.trim_ascii().parse().ok()?, is_pointer })
}
