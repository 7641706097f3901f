//! The parts that all pages have. A page has no script and loads nothing.

use std::fmt::{self, Formatter};

use crate::render::escape::Text;
use crate::render::tables::table::Table;
use crate::text::counted;

pub fn open(title: &str, subject: &str, f: &mut Formatter<'_>) -> fmt::Result {
    let (subject, style) = (Text(subject), include_str!("style.css"));
    write!(
        f,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{title}: {subject}</title>
<style>
{style}</style>
<main>
<header><h1>{title}</h1><p>{subject}</p></header>
"#
    )
}

pub fn close(warnings: &[String], f: &mut Formatter<'_>) -> fmt::Result {
    if !warnings.is_empty() {
        writeln!(f, "<section><h2>Warnings</h2>")?;
        list("warnings", warnings, f)?;
        writeln!(f, "</section>")?;
    }
    writeln!(f, "<footer>trace-convert {}</footer>\n</main>\n</html>", env!("CARGO_PKG_VERSION"))
}

pub fn list(class: &str, items: &[String], f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, r#"<ul class="{class}">"#)?;
    items.iter().try_for_each(|item| writeln!(f, "<li>{}</li>", Text(item)))?;
    writeln!(f, "</ul>")
}

pub fn tables(tables: &[Table], are_open: bool, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "<section><h2>Tables</h2>")?;
    for table in tables {
        let open = if are_open { " open" } else { "" };
        writeln!(f, "<details{open}><summary>{}</summary>", table.title)?;
        let words = if table.ends_in_words { " words" } else { "" };
        write!(f, r#"<table class="labels{}{words}"><tr>"#, table.labels.min(2))?;
        table.columns.iter().try_for_each(|column| write!(f, "<th>{column}"))?;
        for row in &table.rows {
            write!(f, "\n<tr>")?;
            row.iter().try_for_each(|cell| write!(f, "<td>{}", Text(cell)))?;
        }
        writeln!(f, "</table>")?;
        if table.left_out > 0 {
            writeln!(f, "<p>{} with --verbose</p>", counted(table.left_out as u64, "more row"))?;
        }
        writeln!(f, "</details>")?;
    }
    writeln!(f, "</section>")
}
