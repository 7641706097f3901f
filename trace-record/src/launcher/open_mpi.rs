//! Open MPI gives ranks on other hosts only the variables that it is told to.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use super::{set_variable, variables};
use crate::loader::Symbol;
use crate::notices::job_folder;
use crate::thread::unless_bypassed;

/// From version 5 on, the launcher passes on all that match a list of patterns.
pub fn pass_on() {
    const PATTERNS: &str = "PMIX_MCA_pmdl_ompi_include_envars";
    let mut patterns = env::var(PATTERNS).unwrap_or_else(|_| "OMPI_*".into());
    variables().iter().for_each(|(name, _)| patterns += &format!(",{name}"));
    set_variable(PATTERNS, patterns);
}

/// An array of `NAME=value` that Open MPI allocates and frees.
type Environment = *mut *mut c_char;

/// Up to version 4, the launcher calls this to learn which variables its files name with `-x`.
///
/// It refuses to start if there are any beside the list `mca_base_env_list`, which may come from any
/// of several files. Only at this moment is it known which of the two ways is open.
#[unsafe(no_mangle)]
unsafe extern "C" fn mca_base_var_process_env_list_from_file(named: *mut Environment) -> c_int {
    static REAL: Symbol = Symbol::new(c"mca_base_var_process_env_list_from_file");
    static SETENV: Symbol = Symbol::new(c"opal_setenv");
    const LIST: &str = "OMPI_MCA_mca_base_env_list";
    // SAFETY: this is the function that the recorder hides, and it is given the same argument.
    let code = unsafe {
        REAL.function::<unsafe extern "C" fn(*mut Environment) -> c_int>().map_or(0, |it| it(named))
    };
    unless_bypassed(|| {
        job_folder()?;
        if let Ok(list) = env::var(LIST) {
            let delimiter = list_delimiter()?;
            // Later entries win, so the user's come last.
            let ours = variables().into_iter().filter(|(_, value)| !value.contains(&delimiter));
            let ours = ours.map(|(name, value)| format!("{name}={value}{delimiter}"));
            set_variable(LIST, ours.collect::<String>() + &list);
            return Some(());
        }
        type Setenv =
            unsafe extern "C" fn(*const c_char, *const c_char, bool, *mut Environment) -> c_int;
        for (name, value) in variables() {
            let (name, value) = (CString::new(name).ok()?, CString::new(value).ok()?);
            // SAFETY: that is the type of `opal_setenv`, which copies both strings into the array.
            unsafe { SETENV.function::<Setenv>()?(name.as_ptr(), value.as_ptr(), false, named) };
        }
        Some(())
    });
    code
}

/// The value of the parameter `mca_base_env_list_delimiter`.
fn list_delimiter() -> Option<String> {
    static FIND: Symbol = Symbol::new(c"mca_base_var_find_by_name");
    static GET: Symbol = Symbol::new(c"mca_base_var_get_value");
    type Find = unsafe extern "C" fn(*const c_char, &mut c_int) -> c_int;
    type Get =
        unsafe extern "C" fn(c_int, &mut Option<&*const c_char>, *mut c_void, *mut c_void) -> c_int;
    let (mut index, mut storage) = (-1, None);
    // SAFETY: these are the functions' types in `mca_base_var.h`. The second gives the address of
    // the parameter's storage, which for this one holds a C string or a null.
    unsafe {
        FIND.function::<Find>()?(c"mca_base_env_list_delimiter".as_ptr(), &mut index);
        GET.function::<Get>()?(index, &mut storage, ptr::null_mut(), ptr::null_mut());
        let text = storage.filter(|text| !text.is_null())?;
        Some(CStr::from_ptr(*text).to_str().ok()?.to_owned()).filter(|text| text.len() == 1)
    }
}
