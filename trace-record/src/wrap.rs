//! Turning the rows of the table into exported functions.

/// Exports each row under its `MPI_` and its `PMPI_` name.
///
/// A row is `NAME(parameters) => handler(arguments);`, where the handler is a method of
/// [`Call`](crate::calls::Call). `NAME + _c` also exports the large-count twin.
macro_rules! wrappers {
    ($(
        $name:ident $(+ $twin:ident)? ($($parameter:ident),*) => $handler:ident $arguments:tt;
    )*) => {
        $(const _: () = {
            #[allow(unused_variables, reason = "a row names all parameters, to count them")]
            unsafe fn handler(call: &$crate::calls::Call) -> std::ffi::c_int {
                let [$($parameter,)* ..] = call.arguments;
                call.$handler $arguments
            }
            const PARAMETERS: &[&str] = &[$(stringify!($parameter)),*];
            wrappers!(@export $name, "");
            $(wrappers!(@export $name, stringify!($twin));)?
        };)*

        /// Each row's name, its parameters, and whether it has a large-count twin.
        #[cfg(test)]
        pub const ROWS: &[(&str, &[&str], bool)] = &[$(
            (stringify!($name), &[$(stringify!($parameter)),*], !stringify!($($twin)?).is_empty())
        ),*];
    };
    (@export $name:ident, $suffix:expr) => {
        const _: () = {
            static ROW: $crate::calls::Row = $crate::calls::Row {
                name: stringify!($name),
                parameters: PARAMETERS,
                is_large: !$suffix.is_empty(),
                real: $crate::loader::Symbol::terminated(concat!("P", stringify!($name), $suffix, "\0")),
                state: std::sync::OnceLock::new(),
                handler,
            };
            $crate::stub::stub!(concat!(stringify!($name), $suffix), $crate::entry::enter, ROW, 0);
            $crate::stub::stub!(concat!("P", stringify!($name), $suffix), $crate::entry::enter, ROW, 1);
        };
    };
}
pub(crate) use wrappers;
