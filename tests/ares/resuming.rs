//! Tests that a `whatif` or a `tune` that was stopped resumes from its stored results.

use std::fs;
use std::path::PathBuf;

use crate::support::{Folder, TRACE};

fn stored(folder: &Folder) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(
        fs::read_dir(folder.path("kept"))
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    files.sort();
    files
}

#[test]
fn only_the_missing_results_are_worked_out_again_and_the_answer_is_the_same() {
    let calls = [
        "whatif data/site --price p=10 --budget 20".to_owned(),
        "tune data/site --learner weights -o new.conf".into(),
        format!("tune {TRACE} --until 12h --evaluations 30 -o t.ares"),
    ];
    for call in calls {
        let folder = Folder::with_samples();
        let whole = folder.json(&call);
        assert!(!folder.path("whatif.cells").exists() && !folder.path("tune.cells").exists());
        assert_eq!(folder.json(&format!("{call} --cells kept")), whole);

        let files = stored(&folder);
        let (lost, kept) = files.split_at(files.len() / 2);
        lost.iter().for_each(|file| fs::remove_file(file).unwrap());
        let written = || {
            Vec::from_iter(
                kept.iter()
                    .map(|file| file.metadata().unwrap().modified().unwrap()),
            )
        };
        let before = written();
        assert_eq!(folder.json(&format!("{call} --cells kept")), whole);
        assert!(
            lost.len() > 3 && stored(&folder) == files && written() == before,
            "{call}"
        );
    }
}

#[test]
fn a_stored_result_is_not_used_once_an_included_file_has_changed() {
    let folder = Folder::with_samples();
    folder.write(
        "other.conf",
        folder.text("data/site/slurm.conf") + "Include more.conf\n",
    );
    let delay_with = |line: &str| {
        folder.write("more.conf", line);
        folder.json("whatif data/site --try other.conf --repeats 0 --cells kept")["runs"][1]["delay_min"].take()
    };
    assert_ne!(
        delay_with("PriorityFavorSmall=NO\n"),
        delay_with("PriorityFavorSmall=YES\n")
    );
}
