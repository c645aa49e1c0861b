//! The generic resources of a node, which Slurm calls GRES: GPUs of several types, MIG slices,
//! shards and any other that is counted.

/// A node counts its devices in at most this many slots.
pub const SLOTS: usize = 8;

/// A number for each slot of a node.
pub type SlotCounts = [u16; SLOTS];

/// One item of a list such as `gpu:a100:2,shard:8`, in lower case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gres {
    pub name: String,
    /// Empty for any.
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

/// The devices of one name and type. A GPU with shards has a slot to itself where there are enough.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Slot {
    pub name: String,
    pub kind: String,
    /// Set if it counts shards.
    pub is_shared: bool,
    /// How much of the slot one device takes.
    pub unit: u16,
}

/// The slots of a node with these resources, and their sizes. It needs none if it has only GPUs of
/// one type. `None` if they need more than there are.
pub fn slots_for(resources: &[Gres]) -> Option<(Vec<Slot>, SlotCounts)> {
    if resources
        .iter()
        .all(|own| own.is_gpu() && own.kind == resources[0].kind)
    {
        return Some(Default::default());
    }
    let total = |name: &str| {
        resources
            .iter()
            .filter(|own| own.name == name)
            .map(|own| own.count)
            .sum::<u32>()
    };
    let shards_each = total(Gres::SHARD)
        .checked_div(total(Gres::GPU))
        .unwrap_or(0);
    let are_apart = total(Gres::GPU) as usize
        + resources
            .iter()
            .filter(|own| !own.is_gpu() && own.name != Gres::SHARD)
            .count()
        <= SLOTS;
    let (mut slots, mut sizes) = (Vec::new(), SlotCounts::default());
    for Gres { name, kind, count } in resources
        .iter()
        .filter(|own| own.name != Gres::SHARD || shards_each == 0)
    {
        let is_shared = name == Gres::GPU && shards_each > 0;
        let unit = if is_shared {
            u16::try_from(shards_each).ok()?
        } else {
            1
        };
        let (copies, devices) = if is_shared && are_apart {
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

/// What a job takes of each slot, if the `free` counts can meet its `needs` with `gpus` GPUs in
/// all. It takes the first devices that suit, and all its shards from one GPU.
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
