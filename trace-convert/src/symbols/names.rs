//! Turning the linker's names of functions back into those of the source.

use cpp_demangle::{DemangleOptions, Symbol};

/// The name without parameters. Only DWARF tells that a final underscore is one that Fortran added.
pub fn demangle(symbol: &str, is_fortran: bool) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    // Compilers mark their copies and parts of a function as in `solve.constprop.0`.
    let symbol = symbol.split('.').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    let in_module = (symbol.strip_prefix("__").and_then(|name| name.split_once("_MOD_")))
        .or_else(|| symbol.strip_suffix('_')?.split_once("_mp_"));
    match in_module {
        Some((module, name)) => format!("{module}::{name}"),
        None if symbol == "MAIN__" => "MAIN".to_owned(),
        None if is_fortran => symbol.strip_suffix('_').unwrap_or(symbol).to_owned(),
        None => cpp(symbol).unwrap_or_else(|| symbol.to_owned()),
    }
}

/// The same for a name that a tracer has left as the linker has it. There is none for any other.
pub fn mangled(name: &str) -> Option<String> {
    let is_of_module = name.starts_with("__") && name.contains("_MOD_");
    let may_be =
        (name.starts_with("_Z") || name.starts_with("_R") || is_of_module) && !name.contains(' ');
    let is_whole = |it: &String| is_of_module || !name.starts_with(it.as_str());
    may_be.then(|| demangle(name, false)).filter(is_whole)
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok())??;
    parsed.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_are_those_of_the_source() {
        for (symbol, is_fortran, name) in [
            (
                "_ZN9LAMMPS_NS9CommBrick12forward_commEi",
                false,
                "LAMMPS_NS::CommBrick::forward_comm",
            ),
            ("_ZN4demo5solve17h0123456789abcdefE", false, "demo::solve"),
            ("__mp_MOD_mp_sum", false, "mp::mp_sum"),
            ("halo_mp_exchange_", false, "halo::exchange"),
            ("solve_", true, "solve"),
            ("solve_", false, "solve_"),
            ("step.constprop.0", false, "step"),
            ("f", false, "f"),
        ] {
            assert_eq!(demangle(symbol, is_fortran), name);
        }
    }

    #[test]
    fn of_a_tracers_names_only_the_linkers_are_changed() {
        let names = ["_ZN4Mesh6refineEv", "__heat_MOD_step", "_Zone.1", "_Read.all", "step.2"];
        let changed = [Some("Mesh::refine"), Some("heat::step"), None, None, None];
        assert_eq!(names.map(super::mangled), changed.map(|it| it.map(str::to_owned)));
    }
}
