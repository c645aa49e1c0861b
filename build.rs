//! Lets the tests on real data be reported as skipped, not as passed, where there is none.

fn main() {
    println!("cargo::rerun-if-env-changed=ARES_REAL_DATA");
    println!("cargo::rustc-check-cfg=cfg(real_data)");
    if std::env::var_os("ARES_REAL_DATA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=real_data");
    }
}
