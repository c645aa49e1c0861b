//! Parses Slurm's lists of resources: TRES lists such as `cpu=8,mem=62.50G,gres/gpu:a100=2`, and
//! GRES lists such as `gpu:a100:4`.

use crate::core::workload::site::{Gres, Tres};

pub fn entries(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .map(|entry| entry.split_once('=').unwrap_or((entry, "")))
}

/// Parses a number with an optional suffix from `K` to `P`. Returns the number, and the power of
/// 1024 that the suffix stands for.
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

/// Parses an amount of the resource. Memory is returned in megabytes.
pub fn amount(tres: &Tres, text: &str) -> Option<u64> {
    const LARGEST: f64 = 1e15;
    let (number, power) = scaled(text)?;
    let unit = 1024f64.powi(if *tres == Tres::Memory {
        power.unwrap_or(2) - 2
    } else {
        power.unwrap_or(0)
    });
    // Slurm rounds memory to two decimals. Take the smallest value that rounds to this one, so that
    // a job that fitted does not appear too large.
    let is_rounded = *tres == Tres::Memory && (number * 4.0).fract() != 0.0;
    let amount = if is_rounded {
        (number - 0.005) * unit
    } else {
        (number * unit).round()
    };
    Some(amount.min(LARGEST) as u64)
}

/// Parses the consumable resources in a GRES list such as `gpu:a100:4(S:0-1),gpu:2,nic:1`.
pub fn gres_in(list: &str) -> Option<Vec<Gres>> {
    let plain: String = list.split(['(', ')']).step_by(2).collect();
    let mut all = Vec::new();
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
        if let [name, kind @ ..] = &words[..]
            && !kind.contains(&"no_consume")
        {
            let gres = Gres {
                name: name.trim_start_matches("gres/").into(),
                kind: kind.concat(),
                count: count.unwrap_or(1).min(u64::from(u16::MAX) + 1) as u32,
            };
            if gres.is_gpu() && gres.count > u16::MAX.into() {
                return None;
            }
            all.push(gres);
        }
    }
    Some(all)
}

/// Returns the type and count of each GPU entry in a GRES list.
pub fn gpus_in_gres(list: &str) -> Vec<(String, u32)> {
    gres_in(list)
        .into_iter()
        .flatten()
        .filter(Gres::is_gpu)
        .map(|gres| (gres.kind, gres.count))
        .collect()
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
        assert_eq!(gpus_in_gres("gpu:A100:4(S:0,1),gpu:2,nic:1,gpu:v100"), gpus);
    }
}
