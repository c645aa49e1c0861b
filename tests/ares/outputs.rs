//! Tests that a command which fails or is interrupted loses no existing file and leaves no
//! temporary file behind.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use crate::support::{Folder, TRACE, failed};

fn entries(folder: &Folder) -> usize {
    fs::read_dir(folder.path("")).unwrap().count()
}

#[test]
fn a_closed_pipe_costs_no_other_output() {
    let folder = Folder::with_samples();
    let calls = [
        (
            format!("replay {TRACE} --jobs-out - --report page.html"),
            "page.html",
        ),
        ("generate --quotas-out tree.csv".into(), "tree.csv"),
    ];
    for (call, file) in calls {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(
            folder
                .command(&call)
                .stdout(writer)
                .output()
                .unwrap()
                .status
                .success()
        );
        assert!(folder.bytes(file).len() > 100, "{call}");
    }
}

#[test]
fn a_command_that_is_killed_leaves_nothing() {
    let (folder, temporary) = (Folder::empty(), Folder::empty());
    // The command has begun to copy its input, and waits for the rest.
    let mut command = folder.command("replay - --capacity 1 --jobs-out jobs.csv --svg charts/new");
    let mut child = command
        .env("TMPDIR", temporary.path(""))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all("0,1,1\n".repeat(1 << 20).as_bytes())
        .unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    // The command has staged the quota tree, and waits for someone to read the trace.
    let mut child = folder
        .command("generate --jobs 1000000 --quotas-out tree.csv")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 100]).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!((entries(&folder), entries(&temporary)), (0, 0));
}

#[test]
fn a_read_only_file_and_a_redirected_input_are_kept() {
    let folder = Folder::with_samples();
    let (trace, before) = (
        folder.path("data/trace.csv"),
        folder.bytes("data/trace.csv"),
    );
    let mut command = folder.command("replay - --capacity 9000 --jobs-out data/trace.csv");
    assert!(
        failed(
            2,
            command.stdin(File::open(&trace).unwrap()).output().unwrap()
        )
        .contains("is also an input")
    );
    let mut permissions = fs::metadata(&trace).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&trace, permissions).unwrap();
    assert!(
        folder
            .fails(1, "generate -o data/trace.csv")
            .contains("it is read-only")
    );
    assert!(folder.bytes("data/trace.csv") == before);
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let folder = Folder::with_samples();
    assert!(
        folder
            .fails(2, "train data/labelled.csv -o model.onnx")
            .contains("name it model.ares")
    );
    assert!(
        folder
            .fails(2, &format!("replay {TRACE} --report page.pdf"))
            .contains("name it page.html")
    );
    folder.fails(2, &format!("replay {TRACE} --svg charts --policy best"));
    assert_eq!(entries(&folder), 3);
}

#[test]
fn a_workbook_with_no_room_for_its_rows_says_so_and_leaves_nothing() {
    let folder = Folder::with_samples();
    let mut command = folder.command(&format!("replay {TRACE} --jobs-out jobs.xlsx"));
    let said = failed(
        1,
        command
            .env("TMPDIR", folder.path("nowhere"))
            .output()
            .unwrap(),
    );
    assert!(
        said.contains("set TMPDIR") && !folder.path("jobs.xlsx").exists(),
        "{said}"
    );
}

#[test]
fn a_workbook_on_a_full_disk_gets_one_plain_line() {
    let folder = Folder::with_samples();
    std::os::unix::fs::symlink("/dev/full", folder.path("full.xlsx")).unwrap();
    let said = folder.fails(1, &format!("replay {TRACE} --jobs-out full.xlsx"));
    let after_reading = Vec::from_iter(said.lines().skip(1));
    assert_eq!(
        after_reading,
        ["error: cannot write full.xlsx: No space left on device (os error 28)"]
    );
}
