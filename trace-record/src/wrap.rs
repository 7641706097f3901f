//! Turning the rows of the table into exported functions.

/// Exports each row under its `MPI_` and its `PMPI_` name.
///
/// A row is `NAME(parameters) => handler(arguments);`, where the handler is a method of
/// [`Call`](crate::calls::Call). A collective's row starts `NAME / NONBLOCKING / PERSISTENT`: the
/// second also takes a request, and the third an info object and a request. `+ _c` after the names
/// also exports their large-count twins.
macro_rules! wrappers {
    ($(
        $name:ident $(/ $nonblocking:ident / $persistent:ident)? $(+ $twin:ident)?
        ($($parameter:ident),*) => $handler:ident $arguments:tt;
    )*) => {
        $(const _: () = {
            #[allow(unused_variables, reason = "a row names all parameters, to count them")]
            #[allow(unused_unsafe, reason = "not every row has a pointer to read")]
            unsafe fn handler(call: &$crate::calls::Call<'_>) -> std::ffi::c_int {
                let [$($parameter,)* ..] = call.real.arguments();
                // SAFETY: the call is to this row's function, and the row takes a parameter for a
                // pointer only where MPI declares one. A test compares the rows with the header.
                unsafe { call.$handler $arguments }
            }
            const PARAMETERS: usize = <[&str]>::len(&[$(stringify!($parameter)),*]);
            wrappers!(
                @forms [$($twin)?]
                $name Blocking 0 $($nonblocking Nonblocking 1 $persistent Persistent 2)?
            );
        };)*

        /// Each row's names, its parameters, and whether it has large-count twins.
        #[cfg(test)]
        const ROWS: &[(&[&str], &[&str], bool)] = &[$((
            &[stringify!($name) $(, stringify!($nonblocking), stringify!($persistent))?],
            &[$(stringify!($parameter)),*],
            !stringify!($($twin)?).is_empty(),
        )),*];
    };
    (@forms [] $($name:ident $form:ident $more:literal)*) => {
        $(wrappers!(@export $name "" $form $more);)*
    };
    (@forms [_c] $($name:ident $form:ident $more:literal)*) => {
        $(wrappers!(@export $name "" $form $more); wrappers!(@export $name "_c" $form $more);)*
    };
    (@export $name:ident $suffix:literal $form:ident $more:literal) => {
        const _: () = {
            use $crate::entry::enter;
            use $crate::loader::Symbol;
            static ROW: $crate::calls::Row = $crate::calls::Row {
                name: stringify!($name),
                form: trace_format::mpi::Form::$form,
                parameters: PARAMETERS + $more,
                is_large: !$suffix.is_empty(),
                next: [
                    Symbol::terminated(concat!(stringify!($name), $suffix, "\0")),
                    Symbol::terminated(concat!("P", stringify!($name), $suffix, "\0")),
                ],
                state: std::sync::OnceLock::new(),
                handler,
            };
            $crate::stub::stub!(concat!(stringify!($name), $suffix), enter, ROW, 0);
            $crate::stub::stub!(concat!("P", stringify!($name), $suffix), enter, ROW, 1);
        };
    };
}
pub(crate) use wrappers;
