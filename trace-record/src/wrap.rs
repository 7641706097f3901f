//! Turning the rows of the table into exported functions.

/// Defines a wrapper for each row.
///
/// A row is `NAME(parameters) => handler(arguments);`. The handler is a method of
/// [`Call`](crate::calls::Call), and its last argument is a closure that makes the real call. If
/// the arguments end with `; parameter`, the closure takes a replacement for that parameter.
/// `NAME + _c` also defines the large-count twin, where the MPI has those.
macro_rules! wrappers {
    ($(
        $name:ident $(+ $twin:ident)? ($($parameter:ident),*) => $handler:ident $arguments:tt;
    )*) => {
        $(wrappers!(@row $name $($twin)? ($($parameter),*) $handler $arguments);)*

        /// Each row's name, its parameters, and whether it has a large-count twin.
        #[cfg(test)]
        pub const ROWS: &[(&str, &[&str], bool)] = &[$(
            (stringify!($name), &[$(stringify!($parameter)),*], !stringify!($($twin)?).is_empty())
        ),*];
    };
    (@row $name:ident _c $($rest:tt)*) => {
        wrappers!(@row $name $($rest)*);
        #[cfg(large_counts)]
        wrappers!(@function $name, concat!(stringify!($name), "_c"), true, $($rest)*);
    };
    (@row $name:ident $($rest:tt)*) => {
        wrappers!(@function $name, stringify!($name), false, $($rest)*);
    };
    (@function $name:ident, $symbol:expr, $large:literal,
        ($($parameter:ident),*) $handler:ident ($($argument:expr),* $(; $replaced:ident)?)
    ) => {
        const _: () = {
            #[allow(clippy::too_many_arguments)]
            unsafe fn real($($parameter: Arg),*) -> std::ffi::c_int {
                pmpi!($symbol => $($parameter),*)
            }

            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn wrapper($($parameter: Arg),*) -> std::ffi::c_int {
                static STATE: $crate::calls::LazyState = $crate::calls::LazyState::new();
                match Call::new(stringify!($name), &STATE, $large) {
                    Some(call) => $crate::bypass::during(|| call.$handler(
                        $($argument,)*
                        $($replaced,)?
                        |$($replaced)?| $crate::bypass::except_during(|| real($($parameter),*)),
                    )),
                    None => real($($parameter),*),
                }
            }
        };
    };
}
pub(crate) use wrappers;

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::table::ROWS;

    /// A row has no types to get wrong, but it must have the right number of parameters, and
    /// those that handlers read in the right places.
    #[test]
    #[ignore = "needs MPI"]
    fn every_row_agrees_with_the_header() {
        let arguments = ["-E", "-P", "-include", "mpi.h", "-x", "c", "/dev/null"];
        let header = Command::new(env!("BUILT_WITH_MPICC")).args(arguments).output().unwrap();
        let header = String::from_utf8(header.stdout).unwrap();
        for &(name, parameters, has_twin) in ROWS {
            let suffixes = ["", "_c"];
            for suffix in &suffixes[..1 + usize::from(has_twin && cfg!(large_counts))] {
                let (_, rest) = header.split_once(&format!(" P{name}{suffix}(")).expect(name);
                let declared = rest.split_once(')').unwrap().0.split(',').map(str::trim);
                let declared: Vec<_> =
                    declared.filter(|it| !["void", "..."].contains(it)).collect();
                assert_eq!(parameters.len(), declared.len(), "{name}{suffix}");
                for (&ours, declared) in parameters.iter().zip(declared) {
                    let expected = match ours {
                        "comm" | "new" => "MPI_Comm",
                        "status" | "statuses" => "MPI_Status",
                        "ty" | "rty" | "tys" | "rtys" => "MPI_Datatype",
                        "req" | "reqs" => "MPI_Request",
                        "tag" | "rtag" => "tag",
                        "root" => "root",
                        _ => "",
                    };
                    assert!(declared.contains(expected), "{name}: {ours} is {declared}");
                }
            }
        }
    }
}
