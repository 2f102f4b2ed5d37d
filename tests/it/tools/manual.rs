//! The README, the changelog and the pages under `docs/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use promgrid::api::routes;
use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<PathBuf> {
    let entries = [".", "docs"].map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The page without its blocks of code, in which `#` starts no heading.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them of the headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|own: char| !own.is_alphanumeric() && own != '-' && own != '_', "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages() {
        for found in link.captures_iter(&prose(&page)) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |anchor: regex::Match| anchors(&target).contains(anchor.as_str());
            if !(target.exists() && found.get(2).is_none_or(has_heading)) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
            checked += 1;
        }
    }
    assert!(checked > 100 && broken.is_empty(), "of {checked} links: {broken:#?}");
}

#[test]
fn the_page_on_the_api_names_every_route() {
    let page = prose(&Path::new(ROOT).join("docs/api.md"));
    let paths = routes().map(|route| route.path).filter(|path| !path.starts_with("/page/"));
    // Neighbours share a row, in which all but the first are shortened to their last part.
    let is_named = |path: &str| {
        let last = path.rsplit('/').next().unwrap();
        let whole = path.replace("{name}", "<name>");
        page.contains(&format!("`{whole}`")) || page.contains(&format!(", `{last}`"))
    };
    assert_eq!(Vec::from_iter(paths.filter(|path| !is_named(path))), [""; 0]);
}
