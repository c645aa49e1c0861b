//! This module counts a node's generic resources, which Slurm calls GRES. These include GPUs of
//! several types, MIG slices and shards. Each node counts them in a small fixed array of slots.

/// A node counts its devices in at most this many slots.
pub const SLOTS: usize = 8;

/// A number for each slot of a node.
pub type SlotCounts = [u16; SLOTS];

/// One item of a list such as `gpu:a100:2,shard:8`, in lower case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gres {
    pub name: String,
    /// The device type. An empty string means any type.
    #[serde(default, rename = "type")]
    pub kind: String,
    pub count: u32,
}

impl Gres {
    pub const GPU: &str = "gpu";
    pub const SHARD: &str = "shard";

    pub fn is_gpu(&self) -> bool {
        self.name == Self::GPU
    }
}

/// A counter for the devices of one name and type. If the node has enough slots, each GPU with
/// shards gets a separate slot.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Slot {
    pub name: String,
    pub kind: String,
    /// Whether the slot counts shards.
    pub is_shared: bool,
    /// How much of the slot one device takes.
    pub unit: u16,
}

/// Returns the slots of a node with these resources, and the size of each. A node that only has
/// GPUs of one type needs no slots. Returns `None` if the resources do not fit in the slots.
pub fn slots_for(resources: &[Gres]) -> Option<(Vec<Slot>, SlotCounts)> {
    if resources
        .iter()
        .all(|gres| gres.is_gpu() && gres.kind == resources[0].kind)
    {
        return Some(Default::default());
    }
    let total = |name: &str| {
        resources
            .iter()
            .filter(|gres| gres.name == name)
            .map(|gres| gres.count)
            .sum::<u32>()
    };
    let shards_each = total(Gres::SHARD)
        .checked_div(total(Gres::GPU))
        .unwrap_or(0);
    let other_devices = resources
        .iter()
        .filter(|gres| !gres.is_gpu() && gres.name != Gres::SHARD)
        .count();
    let has_slot_per_gpu = total(Gres::GPU) as usize + other_devices <= SLOTS;
    let (mut slots, mut sizes) = (Vec::new(), SlotCounts::default());
    for Gres { name, kind, count } in resources
        .iter()
        .filter(|gres| gres.name != Gres::SHARD || shards_each == 0)
    {
        let is_shared = name == Gres::GPU && shards_each > 0;
        let unit = if is_shared {
            u16::try_from(shards_each).ok()?
        } else {
            1
        };
        let (copies, devices) = if is_shared && has_slot_per_gpu {
            (*count, 1)
        } else {
            (1, *count)
        };
        for _ in 0..copies {
            *sizes.get_mut(slots.len())? = u16::try_from(devices).ok()?.checked_mul(unit)?;
            slots.push(Slot {
                name: name.clone(),
                kind: kind.clone(),
                is_shared,
                unit,
            });
        }
    }
    Some((slots, sizes))
}

/// Returns how much of each slot a job takes, or `None` if the `free` counts cannot meet its
/// `needs`. The job takes `gpus` GPUs in total. It takes the first suitable devices, and gets all
/// its shards from one GPU.
pub fn take(slots: &[Slot], free: SlotCounts, needs: &[Gres], mut gpus: u32) -> Option<SlotCounts> {
    let mut left = free;
    for need in needs {
        let mut wanted = if need.is_gpu() {
            need.count.min(gpus)
        } else {
            need.count
        };
        gpus -= if need.is_gpu() { wanted } else { 0 };
        for (slot, left) in slots
            .iter()
            .zip(&mut left)
            .filter(|(slot, _)| need.kind.is_empty() || need.kind == slot.kind)
        {
            if slot.name == need.name {
                let devices = wanted.min((*left / slot.unit).into());
                (*left, wanted) = (*left - devices as u16 * slot.unit, wanted - devices);
            } else if slot.is_shared
                && need.name == Gres::SHARD
                && wanted <= slot.unit.min(*left).into()
            {
                *left -= std::mem::take(&mut wanted) as u16;
            }
        }
        if wanted > 0 {
            return None;
        }
    }
    Some(std::array::from_fn(|slot| free[slot] - left[slot]))
}
