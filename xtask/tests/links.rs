//! Every relative link in a Markdown page leads to a file, and to a heading if it names one.

use std::fs;
use std::path::Path;

/// The lines of a page that lie outside its code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut in_code = false;
    page.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        in_code ^= is_fence;
        !in_code && !is_fence
    })
}

/// The targets of a page's inline links, other than those with a scheme.
fn relative_links(page: &str) -> impl Iterator<Item = &str> {
    prose(page)
        .flat_map(|line| line.split('`').step_by(2))
        .flat_map(|text| text.split("](").skip(1))
        .filter_map(|rest| rest.split([')', ' ']).next())
        .filter(|target| !target.contains(':'))
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    prose(page).filter(|line| line.starts_with('#')).map(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    })
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if anchor.is_empty() || target.extension().is_none_or(|extension| extension != "md") {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).any(|found| found == anchor))
}

#[test]
fn relative_links_resolve() {
    let pages = xtask::files("md").unwrap();
    assert!(pages.contains(&xtask::root().join("docs/testing.md")));
    let mut broken = Vec::new();
    for page in &pages {
        let text = fs::read_to_string(page).unwrap();
        let links = relative_links(&text).filter(|link| !resolves(page, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn links_and_headings_are_found_outside_code() {
    let page = "## `ebla serve`: flags\n[`a`](a.md#b), `f[0](x)`, [c](https://example.com)\n\
                ```\n# [d](d.md)\n```\n[e](e.md \"title\")";
    assert_eq!(relative_links(page).collect::<Vec<_>>(), ["a.md#b", "e.md"]);
    assert_eq!(anchors(page).collect::<Vec<_>>(), ["ebla-serve-flags"]);
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let page = xtask::root().join("docs/testing.md");
    assert!(resolves(&page, "#testing") && resolves(&page, "../LICENSE"));
    assert!(!resolves(&page, "#no-such-heading") && !resolves(&page, "no-such-page.md"));
}
