//! Finding the functions, files and lines of call sites and stacks that a tracer recorded as addresses.

mod binary;
mod names;
mod source;
mod split;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use trace_format::{Frame, Module, Site, Trace, Warnings};

use binary::Binary;
pub use source::quote;

/// Where Linux distributions install debug information, by build id.
const DEBUG_FOLDER: &str = "/usr/lib/debug/.build-id";

/// How much later than a run's start its program may seem to have been built, as clocks differ.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Why a module cannot be used.
enum Fault {
    Missing,
    Rebuilt,
}

/// Resolves every frame of `trace` that has only an address. An inlined call becomes several frames.
pub fn resolve(trace: &mut Trace) -> Warnings {
    let mut wanted = HashMap::<Arc<Module>, BTreeMap<u64, Vec<Frame>>>::default();
    let mut order = Vec::new();
    let sites = trace.sites().iter().chain(trace.stacks().locations());
    for (module, address) in sites.flat_map(|site| &site.frames).filter_map(unresolved) {
        if !wanted.contains_key(module) {
            order.push(Arc::clone(module));
        }
        wanted.entry(Arc::clone(module)).or_default().insert(*address, Vec::new());
    }

    let mut warnings = Warnings::default();
    for module in &order {
        match find(module, trace) {
            Ok(binaries) => {
                let addresses = wanted.entry(Arc::clone(module)).or_default();
                binaries.iter().for_each(|binary| binary.look_up(addresses));
            }
            // A system library that only calls the program is of no interest.
            Err(_) if !makes_calls(module, trace) => {}
            Err(fault) => warn(&fault, module, &mut warnings),
        }
    }

    let fill_in = |site: &mut Site| {
        for mut frame in std::mem::take(&mut site.frames) {
            let found = unresolved(&frame).map(|(module, address)| &wanted[module][address]);
            match found.filter(|frames| !frames.is_empty()) {
                Some(frames) => site.frames.extend(frames.iter().cloned().map(|mut found| {
                    found.address.clone_from(&frame.address);
                    found
                })),
                None => {
                    frame.function =
                        frame.function.as_deref().and_then(names::mangled).or(frame.function);
                    site.frames.push(frame)
                }
            }
        }
        let main = site.frames.iter().position(|frame| frame.function.as_deref() == Some("main"));
        site.frames.truncate(main.map_or(usize::MAX, |main| main + 1));
    };
    trace.sites_mut().iter_mut().for_each(fill_in);
    trace.stacks_mut().locations_mut().iter_mut().for_each(fill_in);
    trace.rename_categories(names::mangled);
    warnings
}

fn unresolved(frame: &Frame) -> Option<&(Arc<Module>, u64)> {
    frame.address.as_ref().filter(|_| frame.function.is_none() && frame.file.is_none())
}

fn makes_calls(module: &Arc<Module>, trace: &Trace) -> bool {
    let innermost = trace.sites().iter().filter_map(|site| site.frames.first());
    innermost.filter_map(unresolved).any(|(caller, _)| caller == module)
}

fn warn(fault: &Fault, module: &Module, warnings: &mut Warnings) {
    let path = module.path.display();
    match fault {
        Fault::Missing => warnings.warn(
            "missing_programs",
            "programs and libraries that cannot be read, whose call sites stay addresses",
            || format!("{path}; put a copy beside the logs, or merge them where the program is"),
        ),
        Fault::Rebuilt => warnings.warn(
            "rebuilt_programs",
            "programs and libraries that were rebuilt since the run, whose call sites stay addresses",
            || format!("{path}; put the one that ran beside the logs, or record again"),
        ),
    }
}

/// The files that describe `module`, the most telling first: its separate debug information, and
/// the module itself, where it was or beside the trace.
fn find(module: &Module, trace: &Trace) -> Result<Vec<Binary>, Fault> {
    let beside_trace = (trace.paths().first().zip(module.path.file_name()))
        .map(|(log, name)| log.with_file_name(name));
    let is_same = |binary: &Binary| match &module.build_id[..] {
        [] => binary.build_id().is_empty() && !is_newer_than_run(binary.modified(), trace),
        id => binary.build_id() == id,
    };
    let (same, other): (Vec<_>, Vec<_>) = std::iter::once(module.path.clone())
        .chain(beside_trace)
        .filter_map(|path| Binary::open(&path))
        .partition(is_same);
    let own = same.into_iter().next();
    let debug_files = installed_debug_file(&module.build_id)
        .into_iter()
        .chain(own.iter().flat_map(Binary::linked_debug_files));
    let debug = debug_files.filter_map(|path| Binary::open(&path)).find(is_same);
    match (debug, own) {
        (None, None) if other.is_empty() => Err(Fault::Missing),
        (None, None) => Err(Fault::Rebuilt),
        (debug, own) => Ok(debug.into_iter().chain(own).collect()),
    }
}

fn installed_debug_file(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let name: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(Path::new(DEBUG_FOLDER).join(format!("{first:02x}/{name}.debug")))
}

/// Without a build id, only its date tells a file from the one that ran. In our logs, the id of
/// the world holds the run's start.
fn is_newer_than_run(modified: Option<SystemTime>, trace: &Trace) -> bool {
    let start = trace.communicators()[0].global_id().and_then(|id| {
        let since_1970 = Duration::try_from_secs_f64(id.time().seconds()).ok()?;
        SystemTime::UNIX_EPOCH.checked_add(since_1970.checked_add(CLOCK_SLACK)?)
    });
    modified.zip(start).is_none_or(|(modified, start)| modified > start)
}
