//! The example as a user runs it, on a small site and an embedded database.
#![cfg(test)]

use std::fs;
use std::path::Path;
use std::process::Command;

fn webtable(folder: &Path, line: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_webtable"));
    command.current_dir(folder).env_clear().args(["--data", "db"]).args(line.split(' '));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn four_crawls_leave_three_versions_and_one_anchor_for_each_referrer() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let write =
        |name: &str, bytes: &[u8]| fs::write(folder.join("site").join(name), bytes).unwrap();
    fs::create_dir_all(folder.join("site/a b")).unwrap();
    write("notes.txt", b"<a href=index.html>not a page</a>");
    let page = b"\xff<a href=../index.html>Home\x1b</a><a href=//example.org>Out</a>";
    write("a b/c.html", page);
    for crawl in 1..=4 {
        write("index.html", format!("<a href='a b/c.html'>{}</a>", "C".repeat(crawl)).as_bytes());
        let report =
            webtable(folder, &format!("load site --url www.example.com --timestamp {crawl}"));
        assert!(report.contains("2 pages") && report.contains("3 links"), "{report}");
    }

    for (line, expected) in [
        ("history www.example.com/index.html", "4\t29 bytes\n3\t28 bytes\n2\t27 bytes\n"),
        ("links www.example.com/a%20b/c.html", "com.example.www/index.html\t\"CCCC\"\n"),
        ("links www.example.com/index.html", "com.example.www/a%20b/c.html\t\"Home\\u{1b}\"\n"),
        ("links https://example.org", "com.example.www/a%20b/c.html\t\"Out\"\n"),
        ("site www.example.com/i", "com.example.www/index.html\t29 bytes\n"),
        ("site example.org", ""),
    ] {
        assert_eq!(webtable(folder, line), expected, "{line}");
    }

    let client = ebla::Client::open(folder.join("db")).await.unwrap();
    let row = client.table("webtable").unwrap().get("com.example.www/a%20b/c.html").await.unwrap();
    assert_eq!(row.unwrap().value("contents", ""), Some(&page[..]));
    client.close().await.unwrap();
}
