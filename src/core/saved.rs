//! These serde helpers let a running policy save what it has learned. A service that restarts from
//! the saved state then behaves exactly as if it had never stopped.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::error::{Error, Result};

/// What one part of a policy has learned, as JSON that only that part reads.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Saved(Box<RawValue>);

impl Saved {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        let text = serde_json::value::to_raw_value(value);
        text.map(Self)
            .map_err(|error| Error::Unsuitable(format!("the state cannot be saved: {error}")))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.text())
            .map_err(|error| Error::Unsuitable(format!("the saved state cannot be read: {error}")))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }
}

/// Stores a map as a list of pairs, because JSON only allows strings as keys.
pub mod pairs {
    use super::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        map: impl IntoIterator<Item: Serialize>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'de, M, D: Deserializer<'de>>(from: D) -> Result<M, D::Error>
    where
        M: IntoIterator<Item: Deserialize<'de>> + FromIterator<M::Item>,
    {
        Vec::<M::Item>::deserialize(from).map(M::from_iter)
    }
}

/// Stores a slab together with the order in which it will reuse its vacant keys. That order matters
/// because keys can break ties.
pub mod slab {
    use ::slab::Slab;
    use serde::de::Error;

    use super::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Clone + Default + Serialize, S: Serializer>(
        slab: &Slab<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let mut filled = slab.clone();
        let vacant =
            Vec::from_iter((slab.len()..slab.capacity()).map(|_| filled.insert(T::default())));
        (Vec::from_iter(slab), vacant).serialize(to)
    }

    pub fn deserialize<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Slab<T>, D::Error> {
        let (entries, vacant) = <(Vec<(usize, T)>, Vec<usize>)>::deserialize(from)?;
        let size = entries.len() + vacant.len();
        let mut slab = Slab::with_capacity(size);
        for _ in 0..size {
            slab.insert(T::default());
        }
        let misplaced = || D::Error::custom("a key is out of place");
        for (key, value) in entries {
            *slab.get_mut(key).ok_or_else(misplaced)? = value;
        }
        for key in vacant.into_iter().rev() {
            slab.try_remove(key).ok_or_else(misplaced)?;
        }
        Ok(slab)
    }
}
