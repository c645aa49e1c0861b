//! Slurm's lists of resources, such as `cpu=8,mem=62.50G,gres/gpu:a100=2`.

use crate::core::workload::site::Tres;

/// `None` for a resource that the mock does not count.
pub fn tres_named(name: &str) -> Option<Tres> {
    Some(match name.trim().to_lowercase().as_str() {
        "cpu" => Tres::Cpu,
        "mem" => Tres::Memory,
        "node" => Tres::Node,
        "billing" => Tres::Billing,
        "gres/gpu" => Tres::Gpu(String::new()),
        other => Tres::Gpu(other.strip_prefix("gres/gpu:")?.into()),
    })
}

pub fn entries(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .map(|entry| entry.split_once('=').unwrap_or((entry, "")))
}

/// A number, and the power of 1024 that its suffix names.
pub fn scaled(text: &str) -> Option<(f64, Option<i32>)> {
    let power = text.bytes().last().and_then(|last| {
        b"KMGTP"
            .iter()
            .position(|unit| unit.eq_ignore_ascii_case(&last))
    });
    let number: f64 = text[..text.len() - usize::from(power.is_some())]
        .parse()
        .ok()?;
    (0.0..1e15)
        .contains(&number)
        .then_some((number, power.map(|power| power as i32 + 1)))
}

/// An amount of the resource; memory in megabytes.
pub fn amount(tres: &Tres, text: &str) -> Option<u64> {
    const LARGEST: f64 = 1e15;
    let (number, power) = scaled(text)?;
    let unit = 1024f64.powi(if *tres == Tres::Memory {
        power.unwrap_or(2) - 2
    } else {
        power.unwrap_or(0)
    });
    // Slurm rounds to two decimals, and a job that fitted must not seem too large for that.
    let is_rounded = *tres == Tres::Memory && (number * 4.0).fract() != 0.0;
    Some(
        (if is_rounded {
            (number - 0.005) * unit
        } else {
            (number * unit).round()
        })
        .min(LARGEST) as u64,
    )
}

/// The types and counts of the GPUs in a list such as `gpu:a100:4(S:0-1),gpu:2,nic:1`, and whether
/// it has anything else.
pub fn gpus_in_gres(list: &str) -> Option<(Vec<(String, u32)>, bool)> {
    let plain: String = list.split(['(', ')']).step_by(2).collect();
    let (mut gpus, mut has_others) = (Vec::new(), false);
    for entry in plain
        .to_lowercase()
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
    {
        let mut words: Vec<&str> = entry
            .split([':', '='])
            .filter(|word| *word != "gres")
            .collect();
        let count = words.last().and_then(|last| amount(&Tres::Cpu, last));
        words.truncate(words.len() - usize::from(count.is_some()));
        match words[..] {
            ["gpu" | "gres/gpu", ref kind @ ..] if !kind.contains(&"no_consume") => {
                gpus.push((
                    kind.concat(),
                    u16::try_from(count.unwrap_or(1)).ok()?.into(),
                ));
            }
            _ => has_others = true,
        }
    }
    Some((gpus, has_others))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_come_in_units_of_1024() {
        let memory = ["4000M", "62.50G", "1T", "2048K", "512", "1.96G"]
            .map(|text| amount(&Tres::Memory, text).unwrap());
        assert_eq!(memory, [4000, 64_000, 1 << 20, 2, 512, 2001]);
        assert_eq!(
            ["2K", "lots"].map(|text| amount(&Tres::Cpu, text)),
            [Some(2048), None]
        );
        let gpus = vec![("a100".into(), 4), (String::new(), 2), ("v100".into(), 1)];
        assert_eq!(
            gpus_in_gres("gpu:A100:4(S:0,1),gpu:2,nic:1,gpu:v100"),
            Some((gpus, true))
        );
    }
}
