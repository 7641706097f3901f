//! The HTML page, as text and in a real browser.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use crate::common::{Sandbox, fixture, from_env};
use trace_bench::{Pattern, Workload};

const CHARTS: [&str; 7] = [
    "Ranks over time",
    "Time of each step",
    "Who waited",
    "For whom",
    "MPI time of each rank, by call",
    "Who sent to whom",
    "Message sizes",
];

fn page_of(sandbox: &Sandbox, input: &Path) -> String {
    sandbox.ok("report -o page.html", &[input]);
    String::from_utf8(sandbox.read("page.html")).unwrap()
}

fn page_of_many_ranks(sandbox: &Sandbox) -> String {
    let workload =
        Workload { slow_rank: Some((700, 1e-3)), ..Workload::new(Pattern::Halo, 1024, 20) };
    workload.write(&sandbox.path("run")).unwrap();
    page_of(sandbox, Path::new("run"))
}

/// The document that Chromium makes of `page`, and what it wrote to its console.
fn render(sandbox: &Sandbox, page: &str) -> (String, Vec<String>) {
    let path = sandbox.path("rendered.html");
    std::fs::write(&path, page).unwrap();
    let is_root = path.metadata().unwrap().uid() == 0;
    let output = Command::new(from_env("CHROMIUM"))
        .args(["--headless", "--disable-gpu", "--disable-background-networking", "--disable-sync"])
        .args(["--disable-component-update", "--no-first-run", "--enable-logging=stderr"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .args(["--dump-dom", &format!("file://{}", path.display())])
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let console = log.lines().filter(|line| line.contains(":CONSOLE")).map(str::to_owned).collect();
    (String::from_utf8(output.stdout).unwrap(), console)
}

#[test]
fn the_page_has_every_chart_loads_nothing_and_is_always_the_same() {
    let sandbox = Sandbox::new();
    let page = page_of(&sandbox, &fixture("mpe/stencil"));
    for chart in CHARTS {
        assert!(page.contains(&format!("aria-label=\"{chart}\"")), "{chart}");
    }
    for banned in ["<script", "://", "src=", "url(", "@import", "NaN"] {
        assert!(!page.contains(banned), "{banned}");
    }
    assert_eq!(page, page_of(&sandbox, &fixture("mpe/stencil")));
}

#[test]
fn names_from_the_trace_are_escaped() {
    let page = page_of(&Sandbox::new(), &fixture("mpe/user"));
    assert!(page.contains("résumé &quot;A&quot; &lt;b&gt;\\") && !page.contains("<b>"));
}

#[test]
fn the_page_stays_small_at_1024_ranks() {
    let page = page_of_many_ranks(&Sandbox::new());
    assert!(page.len() < 300_000, "{} bytes", page.len());
    assert!(page.contains("Rank 700 "));
    assert!(page.contains("Clock offsets, corrected"));
}

#[test]
#[ignore = "needs CHROMIUM"]
fn chromium_shows_the_page_without_complaint_and_names_stay_text() {
    let sandbox = Sandbox::new();
    let page = page_of(&sandbox, &fixture("mpe/user"));
    let (document, console) = render(&sandbox, &page);
    assert_eq!(console, [""; 0]);
    assert!(document.contains("<td>résumé \"A\" &lt;b&gt;\\</td>") && !document.contains("<b>"));
    assert!(document.contains("<td>=overlap,B</td>"));

    let (document, console) = render(&sandbox, &page_of_many_ranks(&sandbox));
    assert_eq!(console, [""; 0]);
    assert_eq!(document.matches("</svg>").count(), CHARTS.len() + 2);

    // A faulty drawing does reach the console that this test reads.
    let (_, console) = render(&sandbox, &page.replacen(" d=\"M", " d=\"MNaN", 1));
    assert_eq!(console.len(), 1, "{console:?}");
}
