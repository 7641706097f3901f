//! A key that all ranks of one launch have, and no other job that runs at the same time.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{env, fs};

/// The variables that name a launch, of which the first must be set, and any that has its number of
/// processes. A launcher inside a batch job inherits the batch system's, so those come last.
const VARIABLES: [(&[&str], Option<&str>); 6] = [
    (&["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"], None),
    (&["I_MPI_HYDRA_UUID"], None),
    (&["PALS_APID"], None),
    (&["ALPS_APP_ID"], None),
    (&["FLUX_JOB_ID"], Some("FLUX_JOB_SIZE")),
    (&["SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"], Some("SLURM_STEP_NUM_TASKS")),
];

/// The most wrappers between a launcher's daemon and a rank.
const MOST_ANCESTORS: usize = 32;

/// The launch that this process is a part of.
pub struct Launch {
    names: Vec<String>,
    processes: Option<u32>,
}

impl Launch {
    /// Ask before MPI starts, which may change the environment.
    pub fn of_process() -> Option<Self> {
        let is_hydra = env::var_os("MPI_LOCALRANKID").is_some();
        let by_proxy = is_hydra.then(hydra_proxy).flatten();
        by_proxy.map(|names| Self { names, processes: None }).or_else(|| {
            let (names, count) =
                VARIABLES.iter().find(|(names, _)| env::var_os(names[0]).is_some())?;
            Some(Self {
                names: names.iter().filter_map(|name| env::var(name).ok()).collect(),
                processes: count.and_then(|count| env::var(count).ok()?.parse().ok()),
            })
        })
    }

    /// Its key, unless the world of `ranks` ranks must have been started by some other launcher.
    pub fn of_world(&self, ranks: u32) -> Option<u64> {
        let hash = || BuildHasherDefault::<DefaultHasher>::default().hash_one((&self.names, ranks));
        (ranks > 1 && self.processes.is_none_or(|count| count == ranks)).then(hash)
    }
}

/// Hydra sets no variable for the job. But the proxy that starts each rank is told where `mpiexec`
/// listens, and which of its groups of processes this is.
fn hydra_proxy() -> Option<Vec<String>> {
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let ancestors = std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of);
    ancestors.take(MOST_ANCESTORS).find_map(|process| {
        let command = fs::read_to_string(format!("/proc/{process}/cmdline")).ok()?;
        let value = |option| command.split('\0').skip_while(|&word| word != option).nth(1);
        Some(vec![value("--control-port")?.into(), value("--pgid")?.into()])
    })
}
