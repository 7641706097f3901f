//! Call paths: the return addresses in the program's own code above a call.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use trace_format::log::{CallSite, Logger};
use trace_format::{Module, Site};

use super::extent::Stack;
use super::python::Python;
use super::role::Role;
use super::trails::{Trail, Trails};
use super::unwind::{Frame, Rule};
use crate::loader::Object;
use crate::lock::Biased;
use crate::thread::Thread;

/// The most frames that a path may be set to have.
pub const MOST_DEPTH: usize = 64;

/// The most frames of MPI and the runtime that are passed over in search of the program's.
const MOST_HIDDEN: usize = 64;

/// Recursion can make ever more paths. Beyond this many, a new one is cut to its first frame.
const MOST_PATHS: usize = 1 << 16;

type Path = SmallVec<[usize; 16]>;

/// The paths that one log has described.
pub struct Paths {
    depth: usize,
    known: Biased<Known>,
    python: Python,
}

#[derive(Default)]
struct Known {
    places: HashMap<usize, Place>,
    sites: HashMap<Box<[usize]>, CallSite>,
    trails: Trails<CallSite>,
    libraries: Vec<Arc<Library>>,
}

/// The executable or a library, once a path has been through it.
struct Library {
    object: Object,
    role: Role,
    module: Arc<Module>,
}

/// What is known of a return address.
#[derive(Clone, Copy)]
struct Place {
    rule: Rule,
    is_shown: bool,
    is_interpreter: bool,
}

impl Paths {
    pub fn new(depth: usize) -> Self {
        Self { depth, known: Biased::default(), python: Python::default() }
    }

    /// The site of a call from `caller`, which is described to `log` if it is new.
    #[inline]
    pub fn site(&self, log: &Logger, thread: &Thread, caller: Frame) -> Option<CallSite> {
        if self.depth == 0 {
            return None;
        }
        let mut stack = Stack::above(caller.stack_pointer, thread);
        let recalled = self.known.lock().trails.recall(caller, &mut stack);
        recalled.or_else(|| self.find(log, caller, stack))
    }

    #[inline(never)]
    fn find(&self, log: &Logger, caller: Frame, stack: Stack) -> Option<CallSite> {
        let (path, trail) = self.unwind(caller, stack);
        let site = self.site_of(log, path)?;
        if let Some(trail) = trail {
            self.known.lock().trails.keep(caller, trail, site);
        }
        Some(site)
    }

    /// A path through Python has no trail, since its frames are not on the stack.
    fn unwind(&self, caller: Frame, mut stack: Stack) -> (Path, Option<Trail>) {
        let (mut path, mut trail, mut frame) = (Path::new(), Trail::new(), Some(caller));
        let mut known = self.known.lock();
        for _ in 0..self.depth + MOST_HIDDEN {
            let Some(current @ Frame { return_address, .. }) = frame else { break };
            let place = match known.places.get(&return_address) {
                Some(&place) => place,
                None => {
                    drop(known);
                    let place = self.place(return_address);
                    known = self.known.lock();
                    *known.places.entry(return_address).or_insert(place)
                }
            };
            if place.is_shown {
                path.push(return_address);
                if path.len() == self.depth {
                    break;
                }
            } else if place.is_interpreter {
                drop(known);
                self.python.walk(&mut |line| {
                    path.push(line);
                    path.len() < self.depth
                });
                return (path, None);
            }
            frame = trail.step(place.rule, current, &mut stack);
        }
        (path, Some(trail))
    }

    fn site_of(&self, log: &Logger, mut path: Path) -> Option<CallSite> {
        let known = self.known.lock();
        let mut site = known.sites.get(&path[..]).copied();
        if site.is_none() && known.sites.len() >= MOST_PATHS {
            path.truncate(1);
            site = known.sites.get(&path[..]).copied();
        }
        drop(known);
        site.or_else(|| (!path.is_empty()).then(|| self.describe(log, &path)))
    }

    #[cold]
    fn describe(&self, log: &Logger, path: &[usize]) -> CallSite {
        let mut site = Site::default();
        site.frames.extend(path.iter().map(|&address| self.frame(address)));
        let site = log.describe_site(&site);
        *self.known.lock().sites.entry(path.into()).or_insert(site)
    }

    fn frame(&self, address: usize) -> trace_format::Frame {
        self.python.frame(address).unwrap_or_else(|| {
            let mut frame = trace_format::Frame::default();
            frame.address = self.library(address).map(|library| {
                (Arc::clone(&library.module), address.wrapping_sub(library.object.bias) as u64)
            });
            frame
        })
    }

    #[cold]
    fn place(&self, return_address: usize) -> Place {
        let Some(library) = self.library(return_address) else {
            return Place { rule: Rule::Unknown, is_shown: false, is_interpreter: false };
        };
        let rule = Rule::find(&library.object, return_address);
        let is_shown = library.role == Role::Program && !matches!(rule, Rule::Outermost);
        Place { rule, is_shown, is_interpreter: library.role == Role::Interpreter }
    }

    fn library(&self, address: usize) -> Option<Arc<Library>> {
        let known =
            self.known.lock().libraries.iter().find(|it| it.object.contains(address)).cloned();
        known.or_else(|| {
            let (object, mut module) = (Object::containing(address)?, Module::default());
            (module.path, module.build_id) = (object.path(), object.build_id().to_vec());
            let library =
                Arc::new(Library { role: Role::of(&object), object, module: Arc::new(module) });
            self.known.lock().libraries.push(Arc::clone(&library));
            Some(library)
        })
    }

    /// Forgets the code that has been unloaded, since other code may take its place.
    pub fn retain(&self, is_loaded: &dyn Fn(usize) -> bool) {
        let mut known = self.known.lock();
        let count = known.libraries.len();
        known.libraries.retain(|library| library.object.start().is_some_and(is_loaded));
        if known.libraries.len() == count {
            return;
        }
        known.trails.clear();
        known.places.retain(|&address, _| is_loaded(address));
        known.sites.retain(|path, _| path.iter().all(|&address| is_loaded(address)));
    }
}
