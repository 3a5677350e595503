//! `docs/compatibility.md` lists as served exactly the calls that are.

use std::collections::BTreeSet;

use ebla_wire::transport::Method;

/// The paths of the calls in the tables under the headings that name a service, and whether each is
/// said to be served.
fn listed() -> Vec<(String, bool)> {
    let (mut calls, mut service) = (Vec::new(), None);
    for line in include_str!("../../../../docs/compatibility.md").lines() {
        if line.starts_with('#') {
            service = line.strip_prefix("### `").and_then(|rest| rest.strip_suffix('`'));
        } else if let (Some(service), Some((names, state))) = (service, line.split_once(" | ")) {
            let is_served = !state.starts_with("`UNIMPLEMENTED`");
            let names = names.split('`').skip(1).step_by(2);
            calls.extend(names.map(|name| (format!("/{service}/{name}"), is_served)));
        }
    }
    calls
}

#[test]
fn the_page_lists_every_call_once() {
    let listed = listed();
    for (path, is_served) in &listed {
        assert_eq!(Method::from_path(path).is_some(), *is_served, "{path}");
    }
    let paths: BTreeSet<_> = listed.iter().map(|(path, _)| &path[..]).collect();
    assert_eq!(paths.len(), listed.len(), "a call is listed twice");
    let missing: Vec<_> = Method::ALL.iter().filter(|it| !paths.contains(it.path())).collect();
    assert!(missing.is_empty(), "not listed: {missing:?}");
}
