//! This is the entry point of the `ares` command, which the library's `fronts::cli` implements.

fn main() -> std::process::ExitCode {
    ares::run_command_line()
}
