//! Which frames of a stack are the program's, and what the others say of the reason for its time.

use foldhash::{HashMap, HashSet};
use trace_format::{Frame, StackId, Stacks, ThreadState};

use super::Reason;
use super::gather::Key;

/// How the files of the runtimes of languages start, and those of OpenMP.
const RUNTIMES: &str = "libc.so libc-2 libm.so libm-2 libmvec libpthread librt libdl ld-linux ld-2 \
    [vdso] libgcc_s libstdc++ libc++ libgfortran libquadmath libifcore libimf libsvml libintlc libirc \
    libflang libpython python libffi libmpi.so libmpich libopen-pal";
const OPENMP: &str = "libgomp libomp libiomp libnvomp";

/// How the names of the standard library of C++ start.
const TEMPLATES: [&str; 4] = ["std::", "__gnu_cxx::", "_ZSt", "_ZNSt"];

/// Parts of the paths of sources that are installed, and so not the user's to change.
const INSTALLED: [&str; 5] =
    ["/usr/include/", "/usr/lib/", "/include/c++/", "-packages/", "/lib/python"];

/// The runtimes' functions that read or write files, and how the names of Fortran's start.
const FILE_CALLS: &str = "read write pread pwrite readv writev preadv pwritev open openat creat close \
    fsync fdatasync sync lseek stat fstat lstat fstatat xstat fxstat unlink rename mkdir ftruncate \
    fopen fclose fflush fread fwrite fprintf vfprintf printf fscanf fputs puts fputc fgets getline fseek";
const FORTRAN_FILE_CALLS: [&str; 4] =
    ["gfortran_st_", "gfortran_transfer_", "for_write", "for_read"];

/// What Python calls the parts of a function that have frames of their own.
const COMPREHENSIONS: [&str; 4] = ["<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"];

/// The system calls that give or take pages.
const MEMORY_CALLS: &str = "mmap munmap mremap madvise brk sbrk mprotect";

/// Whose a frame is, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    OpenMp,
    /// The runtime of a language, such as the C library or the templates of C++.
    Runtime,
    /// A library or a program, where not even the function is known.
    Unnamed,
    /// The same, where it is known but has no line of the user's.
    Library,
    User,
}

impl Owner {
    pub fn of(frame: &Frame) -> Self {
        let module = module(frame);
        let is_one_of = |names: &str| {
            module.is_some_and(|module| names.split(' ').any(|name| module.starts_with(name)))
        };
        let function = frame.function.as_deref();
        if is_one_of(OPENMP) {
            Self::OpenMp
        } else if is_one_of(RUNTIMES)
            || function.is_some_and(|name| TEMPLATES.iter().any(|it| name.starts_with(it)))
        {
            Self::Runtime
        } else if frame.line.is_some() && frame.file.as_deref().is_some_and(is_users_file) {
            Self::User
        } else if function.is_some() {
            Self::Library
        } else {
            Self::Unnamed
        }
    }
}

pub fn is_users_file(path: &str) -> bool {
    // Python gives code that has no file a name in angle brackets.
    !path.starts_with('<') && !INSTALLED.iter().any(|part| path.contains(part))
}

/// The name by which a program calls a function of the C library, which has several for each.
pub fn usual_name(symbol: &str) -> &str {
    let name = symbol.split('@').next().unwrap_or(symbol);
    let variants = ["_avx", "_evex", "_sse", "_fma"];
    let name = variants.iter().fold(name, |name, it| name.split(it).next().unwrap_or(name));
    let prefixes = ["__GI_", "__", "_", "libc_", "IO_", "new_", "isoc99_", "isoc23_"];
    let name = prefixes.iter().fold(name, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    ["_chk", "_nocancel", "64"].iter().fold(name, |name, it| name.strip_suffix(it).unwrap_or(name))
}

/// Frames of one function have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

/// A frame, and what is known of it.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub frame: &'a Frame,
    pub function: FunctionId,
    pub owner: Owner,
    /// What being below it says of a thread that runs, and of one that is in a system call.
    hints: [Option<Reason>; 2],
}

pub struct Functions<'a> {
    stacks: &'a Stacks,
    /// For each location, its frames.
    links: Vec<Vec<Link<'a>>>,
    names: Vec<&'a str>,
    /// Those that are inlined into several others, as operators and accessors are. Their time is
    /// counted as their callers' own.
    shared: HashSet<FunctionId>,
}

impl<'a> Functions<'a> {
    pub fn new(stacks: &'a Stacks) -> Self {
        let (mut ids, mut names) = (HashMap::default(), Vec::new());
        let mut link = |frame: &'a Frame| {
            let owner = Owner::of(frame);
            let name = match frame.function.as_deref() {
                Some(name) if owner == Owner::Runtime => usual_name(name),
                name => name.or_else(|| module(frame)).unwrap_or("an unknown place"),
            };
            // Python's functions have no address, and the same names recur in different files.
            let file = frame.file.as_ref().filter(|_| frame.address.is_none());
            let function = *ids.entry((name, file)).or_insert_with(|| {
                names.push(name);
                FunctionId(names.len() as u32 - 1)
            });
            let hints = if owner == Owner::Runtime { hints(name) } else { [None; 2] };
            Link { frame, function, owner, hints }
        };
        let links = stacks.locations().iter().map(|it| it.frames.iter().map(&mut link).collect());
        let mut functions =
            Self { stacks, links: links.collect(), names, shared: HashSet::default() };

        let (mut hosts, mut shared) = (HashMap::default(), HashSet::default());
        for stack in stacks.ids() {
            let count = functions.links[stacks.location(stack)].len();
            let pairs = functions.all(stack).zip(functions.all(stack).skip(1)).take(count);
            for (inner, outer) in pairs.filter(|(inner, outer)| is_inlined(inner, outer)) {
                let first = *hosts.entry(inner.function).or_insert(outer.function);
                shared.extend((first != outer.function).then_some(inner.function));
            }
        }
        functions.shared = shared;
        functions
    }

    pub fn name(&self, function: FunctionId) -> &'a str {
        self.names[function.0 as usize]
    }

    fn all(&self, stack: StackId) -> impl Iterator<Item = &Link<'a>> {
        self.stacks.path(stack).flat_map(|(it, _)| &self.links[self.stacks.location(it)])
    }

    /// The frames that are worth naming, from the innermost: all of the program and its libraries
    /// that have a name, or failing that the innermost without one. With them comes the function of a
    /// runtime that the first of them has called.
    pub fn named(&self, stack: StackId) -> (Vec<Link<'a>>, Option<FunctionId>) {
        let all = Vec::from_iter(self.all(stack).copied());
        let is_shown = |&(at, link): &(usize, &Link<'_>)| {
            let is_inlined = all.get(at + 1).is_some_and(|outer| is_inlined(link, outer));
            let is_part = is_inlined && self.shared.contains(&link.function)
                || COMPREHENSIONS.contains(&self.name(link.function));
            link.owner >= Owner::Library && !is_part
        };
        let mut named = Vec::from_iter(all.iter().enumerate().filter(is_shown).map(|it| *it.1));
        if named.is_empty() {
            named.extend(all.iter().find(|link| link.owner == Owner::Unnamed));
        }
        let below = all.iter().take_while(|link| link.owner < Owner::Library);
        let callee =
            below.filter(|it| it.owner == Owner::Runtime && it.frame.function.is_some()).last();
        (named, callee.map(|link| link.function))
    }

    /// The frames that lie below the innermost one of the program or its libraries.
    fn below_program(&self, key: &Key) -> impl Iterator<Item = &Link<'a>> {
        let all = key.stack.into_iter().flat_map(|stack| self.all(stack));
        all.take_while(|link| link.owner <= Owner::Runtime)
    }

    /// Whether a thread is in OpenMP's runtime, which means that it waits for the others of its team.
    pub fn waits_for_team(&self, key: &Key) -> bool {
        self.below_program(key).any(|link| link.owner == Owner::OpenMp)
    }

    /// The entries of gfortran's runtime often end in tail calls, and so have no frames to be known by.
    fn formats_for_fortran(&self, key: &Key) -> bool {
        let is_fortran =
            |link: &Link<'_>| module(link.frame).is_some_and(|it| it.starts_with("libgfortran"));
        let formats = |link: &Link<'_>| {
            ["printf", "strtod"].iter().any(|it| self.name(link.function).contains(it))
        };
        self.below_program(key).any(is_fortran) && self.below_program(key).any(formats)
    }

    pub fn reason(&self, key: &Key) -> Reason {
        let hint = |which: usize| self.below_program(key).find_map(|link| link.hints[which]);
        match key.state {
            ThreadState::Faulting => Reason::PageFaults,
            ThreadState::InFileCall | ThreadState::BlockedOnFile => Reason::FileIo,
            ThreadState::Blocked if !self.waits_for_team(key) => Reason::Blocked,
            _ if self.formats_for_fortran(key) => Reason::FileIo,
            ThreadState::InKernel => hint(1).unwrap_or(Reason::Computing),
            ThreadState::Running => hint(0).unwrap_or(Reason::Computing),
            _ => Reason::Computing,
        }
    }
}

/// The name of the file that a frame's code is in.
fn module(frame: &Frame) -> Option<&str> {
    frame.address.as_ref()?.0.path.file_name()?.to_str()
}

/// Frames that share an address are one call of the machine.
fn is_inlined(inner: &Link<'_>, outer: &Link<'_>) -> bool {
    let [one, other] = [inner, outer].map(|link| link.frame.address.as_ref().map(|it| it.1));
    one.is_some() && one == other && inner.function != outer.function
}

/// Formatting numbers for a file is a part of writing it.
fn hints(name: &str) -> [Option<Reason>; 2] {
    let is_one_of = |names: &str| names.split(' ').any(|it| it == name);
    let is_stream = name.starts_with("std::basic_filebuf") || name.starts_with("std::__basic_file");
    if is_one_of(FILE_CALLS)
        || is_stream
        || FORTRAN_FILE_CALLS.iter().any(|it| name.starts_with(it))
    {
        [Some(Reason::FileIo); 2]
    } else {
        [None, is_one_of(MEMORY_CALLS).then_some(Reason::PageFaults)]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_c_librarys_own_names_become_those_that_a_program_uses() {
        let symbols =
            ["__GI___libc_write", "__pwrite64", "_IO_new_fclose", "__fprintf_chk", "usleep"];
        assert_eq!(
            symbols.map(super::usual_name),
            ["write", "pwrite", "fclose", "fprintf", "usleep"]
        );
    }
}
