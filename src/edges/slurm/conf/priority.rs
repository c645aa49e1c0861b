//! Reads the keys of `slurm.conf` that determine job priority.

use super::syntax::Setting;
use crate::core::error::Result;
use crate::core::spec::Priority;
use crate::core::workload::site::{Tres, Weights};
use crate::edges::slurm::tres::{entries, scaled};

/// Applies one setting. Keys that do not concern priority are ignored.
pub fn set(priority: &mut Priority, setting: &Setting) -> Result<()> {
    match setting.key.to_lowercase().as_str() {
        "prioritytype" => priority.basic = setting.plugin(&["basic", "multifactor"])? == "basic",
        "priorityweightage" => priority.weight_age = setting.number()?,
        "priorityweightfairshare" => priority.weight_fairshare = setting.number()?,
        "priorityweightjobsize" => priority.weight_size = setting.number()?,
        "priorityweightpartition" => priority.weight_partition = setting.number()?,
        "priorityweightqos" => priority.weight_qos = setting.number()?,
        "priorityweightassoc" => priority.weight_association = setting.number_or_off()?,
        "priorityweighttres" => priority.weight_resources = weights_in(setting)?,
        "prioritymaxage" => priority.max_age = setting.span()?,
        "prioritydecayhalflife" => priority.half_life = setting.span()?,
        "prioritycalcperiod" => priority.period = setting.span()?,
        "priorityfavorsmall"
            if !setting.is_yes()
                && !["no", "false", "0", "down"].contains(&setting.lower().as_str()) =>
        {
            return Err(setting.expects("YES or NO"));
        }
        "priorityfavorsmall" => priority.favor_small = setting.is_yes(),
        "fairsharedampeningfactor" => priority.dampening = setting.number()?,
        "accountingstoragetype" => priority.has_database = setting.lower().ends_with("slurmdbd"),
        "priorityflags" => set_flags(priority, &setting.words()),
        _ => {}
    }
    Ok(())
}

fn set_flags(priority: &mut Priority, flags: &[String]) {
    let has = |flag: &str| flags.iter().any(|word| word == flag);
    let is_raw = |factor: &str| has("no_normal_all") || has(&format!("no_normal_{factor}"));
    priority.classic = has("no_fair_tree");
    priority.size_relative_to_time = has("small_relative_to_time");
    priority.accrue_always = has("accrue_always");
    priority.bill_dearest = has("max_tres");
    priority.raw_partition = is_raw("part");
    priority.raw_qos = is_raw("qos");
    priority.raw_resources = is_raw("tres");
    priority.raw_association = is_raw("assoc");
}

/// Parses a list of TRES weights. A weight such as `Mem=0.25G` is per gigabyte. Weights for
/// resources that the simulator does not track are left out.
pub fn weights_in(list: &Setting) -> Result<Weights> {
    let mut weights = Weights::new();
    for (name, text) in entries(&list.value).filter(|_| !list.is_off()) {
        let (sign, size) = text
            .strip_prefix('-')
            .map_or((1.0, text), |size| (-1.0, size));
        let (size, power) =
            scaled(size).ok_or_else(|| list.expects("weights such as CPU=1.0,Mem=0.25G"))?;
        let Some(tres) = Tres::named(name) else {
            continue;
        };
        let power = if tres == Tres::Memory {
            power.unwrap_or(2) - 2
        } else {
            power.unwrap_or(0)
        };
        weights.push((tres, sign * size / 1024f64.powi(power)));
    }
    Ok(weights)
}
