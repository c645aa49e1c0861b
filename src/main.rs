//! The `ares` command.

fn main() -> std::process::ExitCode {
    ares::run_command_line()
}
